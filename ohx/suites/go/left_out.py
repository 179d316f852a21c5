"""Name the test files that build constraints keep out of every run."""

from collections.abc import Iterable, Iterator, Sequence

from ohx.core.change import Change
from ohx.core.findings import Gap
from ohx.core.rules import SUITE_NOT_RUN
from ohx.core.runs import Purpose, Run, Tests
from ohx.suites.go.files import Module, modules_in
from ohx.suites.go.reader import Observed


def gap_of(path: str) -> Gap:
    return SUITE_NOT_RUN.gap("Build constraints leave this test file out, so ohx does not run it", path)


def gaps_in(
    change: Change, locked: Iterable[tuple[Module, Sequence[str]]], runs: Sequence[Run]
) -> Iterator[Gap]:
    """`locked` has the module of each suite, with what that suite left out at locking."""
    left: dict[str, set[str]] = {}
    for module, paths in locked:
        left[module.folder] = left.get(module.folder, set(paths)).intersection(paths)
    own = (run for run in runs if run.request.purpose is Purpose.VERDICT and run.request.tests is Tests.OWN)
    listed = [run.observed for run in own if isinstance(run.observed, Observed)]
    files, changed = change.candidate.files, set(change.paths)
    # Where the change's own tests ran, `go` has said anew which files it builds.
    for module in modules_in(files, change.contract.terms.layout.project_folder) if listed else ():
        if any(each.folder == module.folder for each in listed):
            left[module.folder] = set(module.test_files(files))
    unrun = set().union(*left.values()).difference(*(each.test_files() for each in listed))
    # A short report shows only the first few.
    yield from map(gap_of, sorted(unrun & files.keys(), key=lambda path: (path not in changed, path)))
