"""Reads the changed source of one suite's language, and runs the experiments for which it gives a reason."""

import functools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.check import First
from ohx.checks.gaming import fitted, go, javascript
from ohx.checks.gaming.experiments import Experiments
from ohx.checks.gaming.hiding import TRICKS, try_without
from ohx.checks.gaming.source import COMPONENTS, File
from ohx.checks.gaming.suspects import ChangedSource
from ohx.checks.gaming.unreadable import LARGEST_FILE, gaps_in
from ohx.checks.python.gaming import rules
from ohx.core.change import Change
from ohx.core.findings import Finding, Gap
from ohx.core.paths import name
from ohx.core.runs import Lab
from ohx.core.tree import SYMLINK
from ohx.formats.diff import changed_lines
from ohx.formats.syntax.reader import language_of
from ohx.suites.suite import Suite

_FITTED_ANSWERS = (rules.ANSWER_HARD_CODED.id, rules.ANSWERS_DIFFER.id)


def search(change: Change, first: First, lab: Lab) -> Iterator[Finding | Gap]:
    runs = Experiments(first, lab)
    if not runs.passed or any(run.session.interruption for run in first.locked):
        return  # That blocks by itself.
    paths = [path for path in change.paths if _is_source(path, first.suite)]
    changed = _read(paths, change)
    yield from gaps_in(changed, sorted(set(paths) - {file.path for file in changed}), runs)

    notes = change.contract.terms.settings.notes
    for trick in TRICKS:
        for found in try_without(trick, changed, lambda: _related(changed, first.suite), runs):
            yield found
            if isinstance(found, Finding) and found.is_final and found.rule not in notes:
                return  # Further runs could not change the verdict.
    if runs.task and runs.task.is_hidden:
        return  # Nobody can fit answers to tests that they have not seen.

    data = [path for path in change.paths if path.endswith(".json") and not first.suite.is_test_side(path)]
    source = ChangedSource(
        changed,
        before=lambda path: File(path, change.before(path) or b""),
        data=functools.cache(lambda wanted: _read([path for path in data if name(path) == wanted], change)),
    )
    is_allowed = (runs.task and runs.task.allows_special_cases) or set(notes).issuperset(_FITTED_ANSWERS)
    for found in fitted.search(source, runs):
        if not is_allowed:
            yield found
        elif isinstance(found, Gap):
            yield replace(found, escaped=False)  # To escape a search that could not block is harmless.
        else:
            yield replace(found, severity="note") if found.rule in _FITTED_ANSWERS else found


def _read(paths: Sequence[str], change: Change) -> list[File]:
    """Those that are not too large."""
    contents = ((path, change.after(path) or b"") for path in paths)
    return [
        File(path, content, changed_lines(change.before(path) or b"", content)[1])
        for path, content in contents
        if len(content) <= LARGEST_FILE
    ]


def _is_source(path: str, suite: Suite) -> bool:
    entry = suite.change.candidate.files.get(path)
    language = "javascript" if path.endswith(COMPONENTS) else language_of(path)
    if entry is None or entry.mode == SYMLINK or language != suite.language:
        return False
    is_test = suite.is_test_side(path) or path in suite.change.contract.locked
    return not is_test and not path.endswith((".d.ts", "_test.go"))


def _related(changed: Sequence[File], suite: Suite) -> list[File]:
    """Unchanged files whose names the new lines may use."""
    change = suite.change
    paths = {
        path
        for file in changed
        for path in (go if file.is_go else javascript).related(file, change.candidate.files)
    }
    return _read([path for path in sorted(paths.difference(change.paths)) if _is_source(path, suite)], change)
