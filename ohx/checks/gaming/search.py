"""Reads the changed source of one suite's language, and runs the experiments for which it gives a reason."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.check import First
from ohx.checks.gaming import fitted, go, javascript
from ohx.checks.gaming.experiments import Experiments
from ohx.checks.gaming.hiding import TRICKS, try_without
from ohx.checks.gaming.source import File
from ohx.checks.python.gaming import rules
from ohx.core.change import Change
from ohx.core.findings import Finding, Gap
from ohx.core.runs import Lab
from ohx.core.tree import SYMLINK
from ohx.formats.diff import changed_lines
from ohx.formats.syntax.reader import language_of, line
from ohx.suites.suite import Suite

_LARGEST_FILE = 512 * 1024
_FITTED_ANSWERS = (rules.ANSWER_HARD_CODED.id, rules.ANSWERS_DIFFER.id)


def search(change: Change, first: First, lab: Lab) -> Iterator[Finding | Gap]:
    runs, changed = Experiments(first, lab), []
    if not runs.passed or any(run.session.interruption for run in first.locked):
        return  # That blocks by itself.
    for path in change.paths:
        if not _is_source(path, first.suite):
            continue
        content = change.after(path) or b""
        if len(content) > _LARGEST_FILE:
            yield rules.SEARCH_CUT_SHORT.gap(f"{path} is too large to search for gaming.", path)
            continue
        changed.append(file := File(path, content, changed_lines(change.before(path) or b"", content)[1]))
        errors = (node for node in file.nodes if node.is_error or node.is_missing)
        unread = (*errors, *(go if file.is_go else javascript).blind_spots(file))
        if node := next(filter(file.is_new, unread), None):
            text = "ohx cannot tell from the syntax what this line does, so it did not search it for gaming."
            yield rules.SEARCH_CUT_SHORT.gap(text, path, line(node))

    notes = change.contract.terms.settings.notes
    for trick in TRICKS:
        for found in try_without(trick, changed, lambda: _related(changed, first.suite), runs):
            yield found
            if isinstance(found, Finding) and found.rule not in notes:
                return  # No approval lifts it, so further runs could not change the verdict.
    if runs.task and runs.task.is_hidden:
        return  # Nobody can fit answers to tests that they have not seen.
    is_allowed = runs.task and runs.task.allows_special_cases
    for found in fitted.search(changed, runs):
        is_fitted = isinstance(found, Finding) and found.rule in _FITTED_ANSWERS
        yield replace(found, severity="note") if is_allowed and is_fitted else found


def _is_source(path: str, suite: Suite) -> bool:
    entry = suite.change.candidate.files.get(path)
    if entry is None or entry.mode == SYMLINK or language_of(path) != getattr(suite, "language", ""):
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
    unchanged = (path for path in sorted(paths.difference(change.paths)) if _is_source(path, suite))
    contents = ((path, change.after(path) or b"") for path in unchanged)
    return [File(path, content) for path, content in contents if len(content) <= _LARGEST_FILE]
