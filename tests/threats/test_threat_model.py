"""THREAT_MODEL.md may claim only what a test shows."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The columns after the threat and its explanation that must each name a test.
PROOFS = {"Prevented": 2, "Detected": 1, "Open": 0}


def faults(text, tests):
    found = [f"no test is called {name}" for name in re.findall(r"`(test_\w+)`", text) if name not in tests]
    for state, needed in PROOFS.items():
        section = text.partition(f"\n## {state}\n")[2].partition("\n## ")[0]
        rows = [
            line.strip("|").split("|") for line in section.splitlines() if re.match(r"\| (?!Threat \|)", line)
        ]
        found += [] if rows else [f"{state} has no rows"]
        for row in rows:
            if sum("`test_" in cell for cell in row[2 : 2 + needed]) < needed:
                found.append(f"a test is missing for{row[0]}")
    return found


@pytest.fixture(scope="module")
def tests():
    modules = (ast.parse(file.read_bytes()) for file in (ROOT / "tests").rglob("test_*.py"))
    return {node.name for module in modules for node in module.body if isinstance(node, ast.FunctionDef)}


def test_every_row_names_tests_that_exist(tests):
    assert faults((ROOT / "THREAT_MODEL.md").read_text(), tests) == []


@pytest.mark.parametrize("replacement", ["`test_absent`", "none"])
def test_a_missing_control_is_noticed(tests, replacement):
    text = re.sub(r"`test_control_\w+`", replacement, (ROOT / "THREAT_MODEL.md").read_text(), count=1)
    assert len(faults(text, tests)) == 1
