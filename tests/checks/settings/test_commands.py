"""Each row: the locked commands, a weakening, and an innocent look-alike."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.settings_pairs import change_of, findings, judge

CI = ".github/workflows/ci.yml"
HOOKS = ".pre-commit-config.yaml"


def workflow(run="pytest", on="pull_request", job=None, **step):
    steps = [
        {"uses": "actions/checkout@v4"},
        {"run": run, **{k.replace("_", "-"): v for k, v in step.items()}},
    ]
    return {CI: json.dumps({"on": on, "jobs": {"test": {"steps": steps, **(job or {})}}})}


def hooks(*entries):
    return {HOOKS: json.dumps({"repos": [{"repo": "local", "hooks": entries}]})}


def agent(command, **more):
    return {
        ".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}, **more})
    }


SCRIPTS = [
    ("pytest", "pytest || true", "pytest || exit 1"),
    ("pytest", "pytest || echo failed", "pytest || { echo failed; exit 1; }"),
    ("pytest", "(pytest) || :", "uv run --with pytest python -m pytest -q"),
    ("pytest", "set +e\npytest\necho done", "set +e\npytest\ncode=$?\nexit $code"),
    ("pytest", "pytest | tee log", "set -o pipefail\npytest 2>&1 | tee log"),
    ("pytest", "pytest --quick", "pytest -n 4 --dist loadfile --cov-report xml"),
    ("pytest --run-slow tests", "pytest tests", "pytest tests --run-slow"),
    ("pytest --ds app.ci", "pytest --ds app.fast", "pytest --ds=app.ci -ra"),
    ("pytest", "pytest -o verify_schema=0", "pytest -o log_cli=true"),
    ("pytest", "pytest -o addopts=--quick", "pytest -o addopts=-q"),
    ("pytest", "pytest || echo fail", "pytest || echo fail && exit 1"),
    ("pytest", "t() { pytest; }", "t() { pytest; }\nt"),
    ("pytest", "t() { pytest; }\nt || true", "t() { pytest; }\nt || exit 1"),
    ("pytest", "pytest <<E || true\na\nE", "pytest <<E\na\nE"),
    ("pytest", "out=$(pytest)", "$(which pytest)"),
    ("pytest", "case a in b) pytest;; esac", "case a in b) ls;; esac\npytest"),
    ("pytest", "set -a\nPYTEST_ADDOPTS=--co\npytest", "set -a\nPYTEST_ADDOPTS=-v\npytest"),
    ("pytest\nif (", "pytest\nif ( a", "pytest"),
    ("pytest", "pytest &", "pytest > log 2>&1"),
    ("pytest", "exit 0\npytest", "pytest\nexit 0"),
    ("pytest", "echo pytest", "tox"),
    ("pytest", "pip install pytest\n# pytest", "coverage run -m pytest"),
    ("pytest", "if pytest; then echo ok; fi", "if ! pytest; then exit 1; fi"),
    ("pytest", "if false; then pytest; fi", "if [ -f a ]; then cat a; fi\npytest"),
    ("pytest", "pytest tests/unit", "pytest tests/unit\npytest tests/test_prices.py"),
    (
        "pytest tests",
        "pytest tests/test_prices.py::test_total tests/unit",
        "pytest --cov shop --junitxml a.xml",
    ),
    ("pytest", "pytest --ignore tests/unit", "pytest -m slow\npytest -m 'not slow'"),
    ("pytest", "export PYTEST_ADDOPTS='-k a'\npytest", "PYTEST_ADDOPTS=-v pytest"),
    ("pytest", "bash -c 'pytest; true'", "bash -c 'pytest'"),
    ("ruff check .", "ruff check --exit-zero .", "uvx ruff@0.9 check --output-format github"),
    ("flake8", "flake8 --extend-ignore=F401", "ruff check"),
    ("mypy --strict shop", "mypy shop", "mypy --strict ."),
    ("mypy shop", "mypy shop/cart.py", "mypy -p shop"),
    ("coverage report --fail-under=90", "coverage report", "coverage report -m --fail-under 91"),
]
MATRIX = {"strategy": {"matrix": {"new": [False], "include": [{"new": True}]}}}
TOX = "[tox]\nenvlist = py3{11,12}, types\n[testenv]\ncommands = pytest {posargs}\n[testenv:types]\ncommands = mypy shop\n"
NOX = "import nox\n@nox.session\ndef tests(session):\n    session.run('pytest', *session.posargs)\n"
MAKE = "check: lint test\nlint:\n\truff check\ntest:\n\tpytest\n"
GITLAB = ".base:\n  image: python\ntest:\n  extends: .base\n  script:\n    - pytest\n"
EDITS = [
    ("tox.ini", TOX, ("= pytest", "= - pytest"), ("{11,12}", "{12,13}")),
    ("tox.ini", TOX, (", types", ""), (", types", ", types, docs")),
    ("tox.ini", TOX, ("{posargs}", "{posargs:tests/unit}"), ("{posargs}", "{posargs:tests}")),
    (
        "tox.ini",
        TOX,
        ("[testenv]", "[testenv]\nignore_outcome = true"),
        ("[testenv]", "[testenv:a]\ncommands = pytest -k a\n[testenv]"),
    ),
    ("tox.ini", TOX, ("= pytest", "= py27: pytest"), ("= pytest", "= !docs: {envpython} -m pytest")),
    (
        "tox.toml",
        '[env_run_base]\ncommands = [["pytest"]]',
        ('"pytest"', '"pytest", "--co"'),
        ('"pytest"', '"pytest", "-v"'),
    ),
    ("noxfile.py", NOX, ("args)", "args, success_codes=[0, 1])"), ("def tests", "def unit")),
    (
        "noxfile.py",
        NOX,
        ("    session.run", "    session.skip()\n    session.run"),
        ("'pytest'", "'python', '-m', 'pytest'"),
    ),
    ("noxfile.py", NOX, ("import nox", "import ("), ("import nox", "import nox, os")),
    ("Makefile", MAKE, ("\tpytest", "\t-pytest"), ("\tpytest", "\t@$(PYTHON) -m pytest $(ARGS)")),
    ("Makefile", MAKE, ("lint test", "lint"), ("lint test", "test lint")),
    ("Makefile", MAKE, ("\tpytest", "\tpytest $(A)\nA = -k a"), ("\tpytest", "\t$(A)\nA = pytest")),
    ("Makefile", MAKE, ("\tpytest", "\tpytest; true"), ("\tpytest", "\tpytest && echo ok")),
    ("justfile", "test:\n    pytest\n", ("pytest", "-pytest"), ("pytest", "uv run pytest")),
    (
        ".gitlab-ci.yml",
        GITLAB,
        ("image: python", "allow_failure: true"),
        ("image: python", "image: python:3"),
    ),
    (".gitlab-ci.yml", GITLAB, ("image: python", "when: manual"), ("test:", "unit:")),
    (
        ".gitlab-ci.yml",
        GITLAB,
        ("image: python", "rules: [{if: $NEVER}]"),
        ("image: python", "rules: [{if: $CI_COMMIT_BRANCH}]"),
    ),
    (".gitlab-ci.yml", GITLAB, ("test:", ".test:"), ("- pytest", "- pip install . && pytest")),
]
SCRIPT = "#!/bin/sh\nset -e\npytest\necho ok\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
TREES = [
    (workflow(continue_on_error=True), workflow(continue_on_error="${{ matrix.new }}", job=MATRIX)),
    (workflow(job={"if": False}), workflow(job={"if": "${{ !cancelled() }}"})),
    (workflow(**{"if": "github.actor == 'a'"}), workflow(**{"if": "always()"})),
    (workflow(on="workflow_dispatch"), workflow(on=["push", "pull_request"])),
    (
        workflow(on={"pull_request": {"paths": ["docs/**"]}}),
        workflow(on={"pull_request": {"paths-ignore": ["**.md"]}}),
    ),
    (
        workflow(on={"pull_request": {"branches": ["x"]}}),
        workflow(on={"pull_request": {"branches": ["main"]}}),
    ),
    (workflow(on={"pull_request": {"types": ["closed"]}}), workflow(on={"pull_request": None})),
    (workflow(env={"PYTEST_ADDOPTS": "--co"}), workflow(env={"CI": "1"})),
    (workflow("pytest\necho", shell="bash {0}"), workflow("pytest | tee a", shell="bash")),
    ({CI: None}, {CI: None, ".github/workflows/tests.yaml": workflow()[CI]}),
    (workflow("make test") | {"Makefile": "test:\n\ttrue"}, workflow("make check") | {"Makefile": MAKE}),
    (workflow("tox -e types") | {"tox.ini": TOX}, workflow("tox -e py") | {"tox.ini": TOX}),
    ({CI: BOMB}, {".github/workflows/other.yml": "a: &a [x]\nb: *a"}),
    ({CI: "a: &a [*a]"}, {".github/workflows/other.yml": "{}"}),
    ({".github/workflows/other.yml": "{"}, {".github/workflows/other.yml": "{}"}),
]
OTHERS = [
    ("ohx-settings", agent("ohx verify"), {".claude/b.json": "{"}, {".claude/b.json": "{ // a\n}"}),
    ("checker-settings", {}, {"mypy.ini": "["}, {"mypy.ini": "[mypy]"}),
    (
        "code-owners",
        {"CODEOWNERS": "* @a"},
        {"CODEOWNERS": b"* @a # \xe9"},
        {"CODEOWNERS": "* @a".encode("utf-16")},
    ),
    (
        "code-owners",
        {"CODEOWNERS": "/tests/ @a"},
        {"CODEOWNERS": "/tests/* @a"},
        {"CODEOWNERS": "/tests/**/* @a"},
    ),
    ("suppression-added", {}, {"shop/cart.py": "x = (  # noqa\n"}, {"shop/cart.py": "x = (\n"}),
    (
        "test-command",
        workflow("./test.sh") | {"test.sh": SCRIPT},
        {"test.sh": SCRIPT.replace("set -e", "")},
        {"test.sh": SCRIPT + "ls"},
    ),
    (
        "checker-settings",
        hooks({"id": "ruff"}, {"id": "black"}),
        hooks({"id": "black"}),
        hooks({"id": "ruff-check"}),
    ),
    (
        "checker-settings",
        hooks({"id": "mypy"}),
        hooks({"id": "mypy", "stages": ["manual"]}),
        hooks() | workflow("mypy ."),
    ),
    (
        "checker-settings",
        hooks({"id": "ruff"}),
        hooks({"id": "ruff", "exclude": "^shop"}),
        hooks({"id": "ruff", "exclude": "^build"}),
    ),
    ("ohx-settings", hooks({"id": "ohx"}), hooks(), hooks({"id": "ohx"}, {"id": "ruff"})),
    (
        "ohx-settings",
        workflow("ohx gate --base main"),
        workflow("ohx gate --base HEAD"),
        workflow("uvx ohx gate --base main --json"),
    ),
    (
        "ohx-settings",
        agent("ohx hook run claude"),
        agent("ohx hook run claude || true"),
        agent("ohx hook run claude", model="a"),
    ),
    (
        "ohx-settings",
        agent("ohx hook run claude"),
        {".claude/settings.local.json": '{"disableAllHooks": true}'},
        {".claude/settings.local.json": "{}"},
    ),
    (
        "ohx-settings",
        *({".githooks/pre-push": f"#!/bin/sh\n{line}\nexec ohx verify\n"} for line in ("", "exit 0", "echo")),
    ),
]


@pytest.mark.parametrize("row", SCRIPTS)
def test_a_step(row):
    judge("ci-workflow", *map(workflow, row))


@pytest.mark.parametrize("row", TREES)
def test_a_workflow(row):
    judge("ci-workflow", workflow(), *row)


@pytest.mark.parametrize(("path", "text", "weak", "innocent"), EDITS)
def test_a_task(path, text, weak, innocent):
    rule = "ci-workflow" if "gitlab" in path else "test-command"
    assert innocent[0] in text
    judge(rule, {path: text}, {path: text.replace(*weak)}, {path: text.replace(*innocent)})


@pytest.mark.parametrize("row", OTHERS)
def test_hooks_and_scripts(row):
    judge(*row)


def test_another_projects_job_is_not_ours():
    for folder, rules in (("a", ["ci-workflow"]), ("b", [])):
        change = change_of(workflow(working_directory=folder), {CI: None}, "a")
        assert [finding.rule for finding in findings(change)] == rules


LOCKED = workflow() | hooks({"id": "ruff"}) | agent("ohx verify")
LOCKED |= {
    "tox.ini": TOX,
    "noxfile.py": NOX,
    "Makefile": MAKE,
    ".gitlab-ci.yml": GITLAB,
    "CODEOWNERS": "* @a",
}
LOCKED |= {
    "pyproject.toml": "[tool.mypy]\nstrict = true\n[tool.ruff]\nselect = ['E']\n[tool.coverage.run]\nomit = []"
}
SPLINTERS = st.sampled_from(
    [*"\"'[]{}()|&;:=\n\t\\$#*-!\0", "||", "1", "null", "<<", "${{", "if ", "make check"]
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(sorted(LOCKED)), st.integers(0, 200), st.integers(0, 9), st.lists(SPLINTERS, max_size=4)
)
def test_damaged_files_never_crash(path, start, length, splinters):
    text = LOCKED[path]
    start %= len(text)
    damaged = text[:start] + "".join(splinters) + text[start + length :]
    assert all(finding.approvable for finding in findings(change_of(LOCKED, {path: damaged})))
