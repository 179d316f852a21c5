"""Each row: the rule, a file, its locked text, a weakening, and an innocent look-alike."""

import pytest

from tests.support.settings_pairs import judge

PROJECT = {
    "pyproject.toml": "[tool.mypy]\n[tool.pyright]\n[tool.ruff]\nextend = 'base.toml'\n",
    "Makefile": "types:\n\tmypy --config-file ci/types.ini shop\n",
}
STATUS = "coverage:\n  status:\n    project:\n      default: {%s}\n"
ERROR = "shop/%s.py:0: error: Incompatible types  [assignment]\n"
PLAIN = "import typing\nfrom typing import no_type_check as raw\n%s\ndef f(%s):\n    pass\n"
COVERAGE, CHECKER, SUPPRESSION = "coverage-settings", "checker-settings", "suppression-added"
ROWS = [
    (COVERAGE, "codecov.yml", *(STATUS % f"target: {n}" for n in ("90%", "80%", "95"))),
    (COVERAGE, "codecov.yml", *(STATUS % f"threshold: {n}" for n in ("1%", "5%", "0.5%"))),
    (COVERAGE, ".codecov.yml", *(STATUS % text for text in ("", "informational: true", "target: auto"))),
    (COVERAGE, "codecov.yml", "comment: false", "coverage: {status: {patch: off}}", "comment: true"),
    (COVERAGE, ".github/codecov.yml", "{}", "ignore: [shop/prices.py]", "ignore: [tests, '**/*.md']"),
    (CHECKER, "sonar-project.properties", "", "sonar.exclusions=shop/**", "sonar.exclusions=docs/**"),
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
