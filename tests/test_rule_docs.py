"""The manual has one whole entry for each rule that a report can show, and none for any other."""

import ast
import re
from pathlib import Path

import pytest

from ohx.checks.registry import CHECKS
from ohx.core import rules
from ohx.core.findings import Rule

ROOT = Path(__file__).parents[1]
# No edit of a few lines trips these, so their entries describe a situation instead.
WITHOUT_A_DIFF = {
    "baseline-outdated",
    "branch-behind",
    "check-not-applied",
    "hidden-missing",
    "hidden-not-run",
    "lent-absent",
    "lent-unchecked",
    "lock-pattern",
    "more-findings",
    "mutation-summary",
    "no-evidence",
    "no-sandbox",
    "results-missing",
    "search-cut-short",
    "sentinel-not-run",
    "service-not-started",
    "set-up-hint",
    "suite-not-run",
    "test-flaky",
    "test-not-watched",
    "test-quarantined",
}
DECLARED = [
    *(rule for rule in vars(rules).values() if isinstance(rule, Rule)),
    *(rule for check in CHECKS for rule in check.rules),
]


def spelt_ids(source):
    """Some rules belong to no listed check, and some findings are made without a `Rule`."""
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        if ast.unparse(call.func) in ("Rule", "Finding", "Gap"):
            named = [keyword.value for keyword in call.keywords if keyword.arg in ("id", "rule", "kind")]
            yield from (each.value for each in (*call.args[:1], *named) if isinstance(each, ast.Constant))


def entries_in(text):
    """An entry's heading is a bare id, and it ends at the next heading. A `#` line in a diff is no heading."""
    return re.findall(r"(?ms)^### ([a-z][a-z0-9-]*)\n(.*?)(?=^##|\Z)", text)


ENTRIES = [
    (rule, page.name, text)
    for page in sorted(ROOT.glob("docs/rules*.md"))
    for rule, text in entries_in(page.read_text())
]


def test_each_rule_has_exactly_one_entry_and_no_entry_is_left_over():
    sources = (path.read_text() for path in ROOT.glob("ohx/**/*.py"))
    spelt = {
        rule for text in sources if re.search(r"\b(Rule|Finding|Gap)\(", text) for rule in spelt_ids(text)
    }
    assert sorted(rule for rule, _, _ in ENTRIES) == sorted(spelt | {rule.id for rule in DECLARED})
    assert WITHOUT_A_DIFF.issubset(spelt)


@pytest.mark.parametrize(("rule", "page", "text"), ENTRIES, ids=[rule for rule, _, _ in ENTRIES])
def test_an_entry_is_whole_and_in_the_index(rule, page, text):
    parts = re.findall(r"(?m)^\*\*(\w+):\*\* |^```(diff)$", text)
    example = "When" if rule in WITHOUT_A_DIFF else "diff"
    assert ["".join(part) for part in parts] == ["Verdict", example, "Do", "Free"]
    assert example == "When" or re.search(r"(?ms)^```diff\n# .*^[-+].*^```$", text)
    assert f"[`{rule}`]({page}#{rule})" in (ROOT / "docs/rules.md").read_text()


def test_an_entry_gives_the_verdict_that_its_rule_declares():
    texts = {rule: text for rule, _, text in ENTRIES}
    words = {"invalid": "INVALID", "note": "A (note|gap)", "block": "(A gap. It is )?BLOCKED"}
    for rule in (rule for rule in DECLARED if rule is not rules.MORE_FINDINGS):
        assert re.search(rf"\*\*Verdict:\*\* {words[rule.severity]}", texts[rule.id]), rule.id
        assert not rule.approvable or "owner can approve" in " ".join(texts[rule.id].split()), rule.id


def test_an_id_is_found_however_it_is_spelt():
    source = "Rule('a', 'note'), Finding(rule='b'), Gap(kind='c'), Finding(rule=other.code), Other('d')"
    assert list(spelt_ids(source)) == ["a", "b", "c"]


def test_only_a_bare_id_heads_an_entry():
    text = "### a-rule\n```diff\n# file.py\n```\n### By syntax\nprose\n## Part\n### b\nlast"
    assert entries_in(text) == [("a-rule", "```diff\n# file.py\n```\n"), ("b", "last")]
