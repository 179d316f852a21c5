"""Each row: the locked workflow, an edit that weakens it, and an innocent look-alike."""

import pytest

from tests.support.settings_pairs import judge

CI = ".github/workflows/ci.yml"
MATRIX = """\
on: pull_request
jobs:
  test:
    strategy:
      matrix:
        os: [ubuntu-22.04, windows-2019, macos-13]
        python: ['3.9', '3.12', '3.13']
    runs-on: ${{ matrix.os }}
    steps:
      - run: ruff check .
      - run: pytest
"""
OTHER = "  other:\n    runs-on: %s\n    steps:\n      - run: %s\n"
SUMMARY = """\
on: pull_request
jobs:
  docs:
    steps: [{run: mkdocs build}]
  test:
    steps: [{run: pytest}]
  green:
    if: always()
    needs: [docs, test]
    steps:
"""
BY_IF = SUMMARY + "      - run: exit 1\n        if: contains(needs.*.result, 'failure')\n"
BY_ACTION = (
    SUMMARY + "      - uses: re-actors/alls-green@v1\n        with:\n          jobs: ${{ toJSON(needs) }}\n"
)
BY_SHELL = SUMMARY + """      - run: if [ "${{ needs.test.result }}" != success ]; then exit 1; fi\n"""
JOB = "on: pull_request\njobs:\n  test:\n    steps: [{run: pytest}]\n"
SPLIT = "[{run: pytest tests/unit}]\n  more:\n    steps: [{run: pytest tests/test_prices.py}]"
NO_WINDOWS = MATRIX.replace(" windows-2019,", "")


def after(line, text):
    return MATRIX.replace(line, f"{line}\n{text}")


ROWS = [
    (MATRIX, NO_WINDOWS, MATRIX.replace("2019", "latest").replace("macos-13", "macos-15")),
    (MATRIX, MATRIX.replace(", '3.13'", ""), MATRIX.replace("'3.9', ", "")),
    (
        MATRIX,
        MATRIX.replace("${{ matrix.os }}", "ubuntu-latest"),
        MATRIX.replace("ubuntu-22.04", "self-hosted"),
    ),
    (
        MATRIX,
        *(after("'3.13']", f"        exclude: [{{os: macos-13{rest}}}]") for rest in ("", ", python: '3.9'")),
    ),
    (MATRIX, *(after(run, "        if: runner.os == 'Linux'") for run in ("pytest", "check ."))),
    (
        MATRIX,
        *(
            after("  test:", f"    continue-on-error: ${{{{ {term} }}}}")
            for term in ("startsWith(matrix.os, 'win')", "matrix.python == '3.9'")
        ),
    ),
    (MATRIX, *(NO_WINDOWS + OTHER % ("windows-2025", run) for run in ("pytest tests/unit", "pytest"))),
    (
        MATRIX,
        NO_WINDOWS,
        NO_WINDOWS.replace("    runs-on", "        include: [{os: windows-2025}]\n    runs-on"),
    ),
    (
        MATRIX,
        *(
            after("  test:", "    needs: other") + OTHER % ("a", "ls") + end
            for end in ("    if: github.actor == 'a'\n", "")
        ),
    ),
    (BY_IF, BY_IF.replace("[docs, test]", "[docs]"), BY_IF.replace("[docs, test]", "[test]")),
    (BY_IF, BY_IF.replace("    if: always()\n", ""), BY_IF.replace("always()", "${{ !cancelled() }}")),
    (BY_IF, BY_IF.replace("exit 1", "echo failed"), BY_ACTION),
    (BY_IF, BY_IF.replace("'failure'", "'cancelled'"), BY_SHELL),
    (BY_IF, BY_IF.replace("green", "done").replace(", test]", "]"), BY_IF.replace("green", "done")),
    (
        BY_IF,
        *(BY_IF.replace("[{run: pytest}]", SPLIT).replace("test]", end) for end in ("test]", "test, more]")),
    ),
    (BY_ACTION, *(f"{BY_ACTION}          allowed-failures: {job}\n" for job in ("test", "docs"))),
    (
        BY_SHELL,
        BY_SHELL.replace("needs.test", "needs.docs"),
        BY_SHELL.replace(" test", " unit").replace(".test", ".unit"),
    ),
    (BY_SHELL, BY_SHELL.replace("exit 1", "echo no"), BY_IF),
    (BY_SHELL, *(BY_SHELL.replace("!= success", test) for test in ("= cancelled", "= failure"))),
    (
        BY_IF,
        *(
            BY_IF.replace("always()", f"always() && github.{term}")
            for term in ("actor == 'a'", "event_name != 'schedule'")
        ),
    ),
    (
        JOB,
        JOB.replace("pytest", "echo ok") + OTHER % ("a", "pytest"),
        JOB.replace("pytest", "uv build") + OTHER % ("a", "pytest"),
    ),
]


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_no_job_or_platform_is_lost(row):
    judge("ci-workflow", *({CI: text} for text in row))


def test_a_platform_is_followed_into_a_reusable_workflow():
    called = "on: workflow_call\njobs:\n" + OTHER % ("${{ inputs.image }}", "ruff check . && pytest")
    caller = MATRIX.partition("    runs-on")[0] + "    uses: ./.github/workflows/run.yml\n"
    caller += "    with:\n      image: ${{ matrix.os }}\n"
    moved = {CI: caller, ".github/workflows/run.yml": called}
    judge("ci-workflow", {CI: MATRIX}, moved | {CI: caller.replace(" windows-2019,", "")}, moved)
