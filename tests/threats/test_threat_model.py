"""THREAT_MODEL.md may claim only what a test shows."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONTROL = "test_control_"
PAGE = """
## Prevented
| Threat | Protection | Test | Control |
|---|---|---|---|
| Theft | A lock | `test_lock`, `test_bolt` | `test_control_no_lock` |

## Detected
| Forgery | INVALID | `test_seal` |

## Open
| Fire | Paper burns | A copy |
"""


def names(text):
    return re.findall(r"`(test_\w+)`", text)


def rows(page, state):
    section = page.partition(f"\n## {state}\n")[2].partition("\n## ")[0]
    lines = re.findall(r"(?m)^\| (?!Threat \|)(.*) \|$", section)
    return [line.split(" | ") for line in lines]


def faults(page, tests):
    """A control is known by its name, so no test can stand as its own control."""
    yield from (f"no test is called {name}" for name in names(page) if name not in tests)
    yield from (
        f"{state} has no rows" for state in ("Prevented", "Detected", "Open") if not rows(page, state)
    )
    for threat, _, cell, *_ in rows(page, "Prevented") + rows(page, "Detected"):
        if not names(cell) or any(name.startswith(CONTROL) for name in names(cell)):
            yield f"{threat} needs a test"
    for threat, _, _, cell in rows(page, "Prevented"):
        if not names(cell) or not all(name.startswith(CONTROL) for name in names(cell)):
            yield f"{threat} needs a separate control"


def test_every_row_names_tests_that_exist_and_every_prevention_a_control():
    modules = (ast.parse(file.read_bytes()) for file in (ROOT / "tests").rglob("test_*.py"))
    tests = {node.name for module in modules for node in module.body if isinstance(node, ast.FunctionDef)}
    assert list(faults((ROOT / "THREAT_MODEL.md").read_text(), tests)) == []


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("`test_bolt`", "`test_absent`", "no test is called test_absent"),
        ("`test_control_no_lock`", "none", "Theft needs a separate control"),
        ("`test_control_no_lock`", "`test_lock`", "Theft needs a separate control"),
        ("`test_control_no_lock`", "`test_seal`", "Theft needs a separate control"),
        ("`test_bolt`", "`test_control_no_lock`", "Theft needs a test"),
        ("`test_seal`", "none", "Forgery needs a test"),
        ("## Open", "## Unsolved", "Open has no rows"),
    ],
)
def test_a_row_that_shows_less_than_it_claims_is_noticed(old, new, fault):
    assert list(faults(PAGE.replace(old, new), names(PAGE))) == [fault]
