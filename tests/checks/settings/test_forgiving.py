"""Each row: the rule, a file, its locked text, a weakening, and an innocent look-alike."""

import pytest

from tests.support.settings_pairs import change_of, findings, judge

PROJECT = {
    ".sonarcloud.properties": "",
    "pyproject.toml": "[tool.mypy]\n[tool.pyright]\n[tool.ruff]\nextend = 'base.toml'\n",
    "Makefile": "types:\n\tmypy --config-file ci/types.ini shop\n",
}
STATUS = "coverage:\n  status:\n    project:\n      default: {%s}\n"
ERROR = "shop/%s.py:0: error: Incompatible types  [assignment]\n"
PLAIN = "import typing\nfrom typing import no_type_check as raw\n%s\ndef f(%s):\n    pass\n"
SONAR = "sonar.issue.ignore.multicriteria={0}\nsonar.issue.ignore.multicriteria.{0}.resourceKey={1}\n"
CODEQL = ".github/codeql/codeql-config.yml"
COVERAGE, CHECKER, SUPPRESSION = "coverage-settings", "checker-settings", "suppression-added"
ROWS = [
    (COVERAGE, "codecov.yml", *(STATUS % f"target: {n}" for n in ("90%", "80%", "95"))),
    (COVERAGE, "codecov.yml", *(STATUS % f"threshold: {n}" for n in ("1%", "5%", "0.5%"))),
    (COVERAGE, ".codecov.yml", *(STATUS % text for text in ("", "informational: true", "target: auto"))),
    (COVERAGE, "codecov.yml", "comment: false", "coverage: {status: {patch: off}}", "comment: true"),
    (COVERAGE, ".github/codecov.yml", "{}", "ignore: [shop/prices.py]", "ignore: [tests, '**/*.md']"),
    (CHECKER, "sonar-project.properties", "", "sonar.exclusions=shop/**", "sonar.exclusions=docs/**"),
    (COVERAGE, "codecov.yml", *(STATUS % f"flags: [{each}]" for each in ("a, b", "a", "a, b, c"))),
    (
        CHECKER,
        "sonar-project.properties",
        *(SONAR.format(*each) for each in (("a", "x.py"), ("a", "**"), ("b", "x.py"))),
    ),
    (CHECKER, "sonar-project.properties", "", "sonar.issue.ignore.allfile=a", "sonar.projectVersion=2"),
    (
        CHECKER,
        "sonar-project.properties",
        "sonar.coverage.exclusions=shop/**",
        "sonar.exclusions=shop/**",
        "",
    ),
    (CHECKER, CODEQL, "{}", "query-filters: [exclude: {id: py/x}]", "queries: [uses: security-extended]"),
    (
        CHECKER,
        CODEQL,
        "{}",
        *(
            f"disable-default-queries: true\nqueries: [uses: {each}]"
            for each in ("./mine", "security-extended")
        ),
    ),
    (
        CHECKER,
        ".codeclimate.yml",
        "{}",
        *(f"checks: {{file-lines: {{enabled: {to}}}}}" for to in ("false", "true")),
    ),
    (CHECKER, ".pylintrc", "[DESIGN]", "[DESIGN]\nmax-args = 50", "[DESIGN]\nmax-args = 4"),
    (SUPPRESSION, "shop/cart.py", "x = 1\n", "x = 1  # NOSONAR\n", "x = 1  # skipcq\n"),
    (CHECKER, "mypy-baseline.txt", ERROR % "cart", ERROR % "cart" * 2, ERROR % "prices"),
    (CHECKER, ".basedpyright/baseline.json", '{"a": [{"code": "x"}]}', '{"a": [{"code": "y"}]}', "{}"),
    (CHECKER, ".gitignore", "", "prices.py\n", "build/\n*.pyc\n"),
    (CHECKER, "base.toml", *(f"select = {rules}" for rules in (["E", "F"], ["E"], ["E", "F", "B"]))),
    (CHECKER, "ci/types.ini", "[mypy]\nstrict = true", "[mypy]", "[mypy]\nstrict = true\npretty = true"),
    (CHECKER, ".pylintrc", *(f"[MESSAGES CONTROL]\ndisable = {codes}" for codes in ("C,R", "C,R,W", "R"))),
    (CHECKER, ".bandit", "[bandit]", "[bandit]\nskips = B602", "[bandit]\nexclude = tests"),
    (CHECKER, "ty.toml", "", *(f"[rules]\ninvalid-assignment = '{to}'" for to in ("ignore", "error"))),
    (SUPPRESSION, "shop/cart.py", *(PLAIN % (text, "") for text in ("", "@raw", "@typing.final"))),
    (
        SUPPRESSION,
        "shop/cart.py",
        PLAIN % ("@raw", ""),
        PLAIN % ("@raw", "") + "@typing.no_type_check\ndef g(): ...\n",
        PLAIN % ("@raw", "a, b, c, d, e, f, g"),
    ),
    (SUPPRESSION, "shop/cart.py", "", "if not TYPE_CHECKING:\n    x = 1\n", "if TYPE_CHECKING:\n    x = 1\n"),
]


@pytest.mark.parametrize("row", ROWS, ids=[row[1] for row in ROWS])
def test_a_checker_may_not_forgive_more(row):
    rule, path, before, weak, innocent = row
    judge(rule, PROJECT | {path: before}, {path: weak}, {path: innocent})


def test_another_action_may_run_the_same_hooks():
    workflow = "on: pull_request\njobs: {lint: {runs-on: ubuntu-latest, steps: [uses: %s@v1]}}"
    before, weak, innocent = (
        {".github/workflows/lint.yml": workflow % action}
        for action in ("pre-commit/action", "actions/checkout", "tox-dev/action-pre-commit-uv")
    )
    judge("ci-workflow", before, weak, innocent)


def test_naming_the_file_that_coverage_reads_anyway_is_free():
    makefile = "test:\n\tpytest --cov %s\n"
    before = {"Makefile": makefile % "", "setup.cfg": "[coverage:run]\nbranch = true"}
    weak, innocent = ({"Makefile": makefile % f"--cov-config {file}"} for file in ("lax.cfg", "setup.cfg"))
    judge("test-command", before, weak, innocent)


def test_dropping_the_name_of_a_coverage_file_is_free_only_if_it_is_missing():
    before, after = ({"Makefile": f"test:\n\tpytest --cov{more}\n"} for more in (" --cov-config ci.cfg", ""))
    assert findings(change_of(before, after)) == []
    judge("test-command", before | {"ci.cfg": "[coverage:report]\nfail_under = 90"}, after, before)


def test_a_coverage_report_is_a_check_only_with_a_floor():
    before, after = ({"Makefile": "test:\n\tpytest\n" + more} for more in ("\tcoverage report\n", ""))
    assert findings(change_of(before, after)) == []
    judge("test-command", before | {".coveragerc": "[report]\nfail_under = 90"}, after, before)
