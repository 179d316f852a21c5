"""Run an earlier version of the tests on some source."""

from collections.abc import Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.commands import Command, Place
from ohx.core.results import Session
from ohx.core.runs import Lab, Purpose, Request, Selection, Tests
from ohx.core.tree import Entry, LockedFile, MadeFile, Revision, Source
from ohx.gate.task_runs import git_id
from ohx.suites.runners import locked_suites
from ohx.suites.suite import Suite

Copies = Mapping[str, LockedFile | MadeFile | None]


def with_files(change: Change, put_back: Collection[str], copies: Copies) -> "Replay":
    """The change with some paths as they were locked, and then with the copies laid over it."""
    files, sources = dict(change.candidate.files), dict[Entry, Source]()
    for path, file in {**{path: change.base_files.get(path) for path in put_back}, **copies}.items():
        if file is None:
            files.pop(path, None)
            continue
        files[path] = Entry(file.mode, git_id(file.content) if isinstance(file, MadeFile) else file.oid)
        sources[files[path]] = file
    return Replay(change, Revision(None, "", "", files), sources)


class Replay:
    def __init__(self, today: Change, tree: Revision, sources: Mapping[Entry, Source] = {}) -> None:
        """`sources` has the contents that git may lack, such as a draft's."""
        self._sources = sources
        self._change = Change(today.contract, tree, lambda source: today.read(self.found(source)))
        self._change.dependencies = today.dependencies

    def found(self, source: Source) -> Source:
        return self._sources.get(source, source) if isinstance(source, Entry) else source

    def run(self, lab: Lab, name: str, selection: Selection) -> Session:
        """`name` is a suite's, which may have had no tests at that time."""
        suite = next((each for each in locked_suites(self._change) if each.name == name), None)
        if suite is None:
            return Session(())
        request = Request(_Program(suite, self), Purpose.EXPERIMENT, tests=Tests.OWN, selection=selection)
        return lab.run([request])[0].session


class _Program(Struct, frozen=True):
    suite: Suite
    replay: Replay

    def command(self, request: Request, place: Place) -> Command:
        command = self.suite.command(request, place)
        return replace(command, tree={path: self.replay.found(file) for path, file in command.tree.items()})
