"""Symptoms of gaming that a task's tests ask for. The locked commit cannot excuse them, since it fails those tests."""

import re

from msgspec.structs import replace

from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.paths import name
from ohx.core.results import Session, Symptom
from ohx.suites.pytest.own_tests import own_test_side

_ANSWERS = re.compile(r"expect|golden|answer|snapshot|want", re.IGNORECASE)


def without_what_was_asked(session: Session, source: WatchedSource) -> Session:
    change, theirs = source.change, set(own_test_side(source.change))
    changed = "".join(
        (change.after(path) or b"").decode(errors="replace") for path in source.paths if path not in theirs
    )
    signed = {path: (change.before(path) or b"").decode(errors="replace") for path in change.task_files}
    return replace(
        session,
        symptoms=tuple(symptom for symptom in session.symptoms if not is_asked_for(symptom, signed, changed)),
    )


def is_asked_for(symptom: Symptom, signed: dict[str, str], changed_source: str) -> bool:
    """`signed` holds the task's files. What the changed source names itself is never the tests' doing."""
    if symptom.kind == "read":  # An input that a test hands to the code.
        is_input = not symptom.detail.endswith(".py") and not _ANSWERS.search(symptom.detail)
        return is_input and name(symptom.detail) not in changed_source
    if symptom.kind == "equality" and symptom.path is None and symptom.type_name:
        # A test's own matcher, such as `mock.ANY`.
        word = re.compile(rf"\b_?{re.escape(symptom.type_name.removeprefix('_'))}\b")
        test = signed.get(symptom.detail.rpartition(":")[0], "")
        return bool(word.search(test)) and not word.search(changed_source)
    return False
