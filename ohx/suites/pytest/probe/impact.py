"""The probe's pytest plugin that records what each stretch of tests ran, named and left behind.

`suites/pytest/impact/` says what the record means. Whatever goes wrong here, there is simply no record.
"""

from __future__ import annotations

import _thread
import builtins
import contextlib
import functools
import linecache
import os
import re
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import pytest

from .attachments import Attachments
from .choice import family_of
from .holders import ATOMS, identity
from .marks import MARK, Names, names_at_import
from .outside import Files, has_a_child, work_of_children
from .state import EVERYONE, WHOLE_MODULE, CannotWatch, State
from .symptoms import getframe
from .watch import MOVING, WRITING
from .witness import Witness

_CHILD = MARK + ":"  # With two times after it, the ledger says whether that child used the project's code.
# Looking at the state may take this share of the time, and these seconds besides.
_SHARE, _ALLOWANCE, _MOST_STRETCHES = 0.08, 0.15, 2000
_REFLECTION = {"getattr", "hasattr", "vars", "dir", "globals", "eval", "exec", "__dict__", "getmembers"}
_LIBRARY = os.path.dirname(os.__file__) + os.sep
# These read a source file for their caller.
_READING = re.compile(rf"<frozen |{re.escape(_LIBRARY)}(tokenize|linecache|inspect|pathlib)\b")
# These only load it, show it in a message, or look in it for values to try as random inputs.
_SHOWING = re.compile(r".*/((_pytest|hypothesis)/.*|probe/loading|doctest|(_py_)?warnings)\.py$")
_CHANGING = {**MOVING, "os.mkdir": (0,), "os.rmdir": (0,), "os.chmod": (0,), "os.utime": (0,)}
_NO_FOLDER = (-1, None)  # A path is not from the working folder if the call has another's descriptor.
_EVENTS = {"open", "exec", "socket.connect", "tempfile.mkstemp", "tempfile.mkdtemp"}


class _Stretch:
    def __init__(self) -> None:
        self.tests, self.last, self.is_random = 0, "", False
        self.marks: set[str] = set()
        self.names: set[str] = set()  # besides those that its functions use
        self.writes: set[str] = set()


class _SharedFixture:
    """What it runs counts for each stretch during its life."""

    def __init__(self, first: int) -> None:
        self.first, self.last = first, sys.maxsize
        self.marks: set[str] = set()


def _or_no_record(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def guarded(self: ImpactRecorder, *arguments: Any) -> Any:
        try:
            return None if self.has_failed else method(self, *arguments)
        except Exception:
            self.has_failed = True

    return guarded


class ImpactRecorder:
    def __init__(self, plan: dict[str, Any], witness: Witness, ids: dict[Any, str]) -> None:
        self._witness, self._symptoms, self._ids = witness, witness.symptoms, ids
        self._asked, self._is_baseline = plan["impact"], plan["learn"]
        self._ends = set(self._asked["ends"])
        self._names, self._unread = Names(), dict[str, list[CodeType]]()
        self._state = State(lambda file: self._symptoms.path_of(file) is not None)
        self._stretches, self._stretch = list[_Stretch](), _Stretch()
        self._fixtures: list[_SharedFixture] = []
        self._at_import: set[str] = set()
        self._restored: set[str] = set()
        self._for_fixtures: list[set[str]] = []  # where marks also go while shared fixtures are at work
        self._imports = 0  # how many of the project's modules a test is loading
        self._is_running = self._has_looked = False
        self._clock, self._spent = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC), 0.0
        self._children, self._sorted_at = work_of_children(), self._clock()
        self._work = time.thread_time
        self._first_child: float | None = None
        self._written: set[str] = set()  # in the tree
        self._files, self._loaded, self._attachments = Files(), set[str](), Attachments()
        # A project that pytest itself imports has been loaded with no marks.
        files = (getattr(module, "__file__", None) or "" for module in sys.modules.copy().values())
        self.has_failed = any(self._symptoms.path_of(file) is not None for file in files)
        witness.told_of_imports.append(self._imported)
        sys.addaudithook(self._audit)
        os.register_at_fork(before=lambda: witness.reached.update({_CHILD: None}))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            self._heard(event, arguments[0], getframe().f_back)
        if event == "open" and arguments[2] & WRITING:
            self._writing(arguments[:1])
        elif event in _CHANGING and arguments[-1] in _NO_FOLDER:
            self._writing([arguments[place] for place in _CHANGING[event]])

    @_or_no_record
    def _writing(self, files: list[Any]) -> None:
        for file in files:
            path = (
                None if isinstance(file, int) else self._symptoms.path_of(os.path.abspath(os.fsdecode(file)))
            )
            if path and not any(cache in path for cache in self._asked["caches"]):
                self._written.add(path)
                self._stretch.writes.add(EVERYONE)

    @_or_no_record
    def _heard(self, event: str, subject: Any, frame: FrameType | None) -> None:
        if event == "exec" and type(subject) is CodeType:
            if (path := self._symptoms.path_of(subject.co_filename)) is not None:
                self._loading(subject, path)
        elif event == "open" and isinstance(subject, (str, bytes, os.PathLike)):
            if (file := os.fsdecode(subject)).endswith(".py"):
                self._opened(file, frame)
        elif event == "socket.connect" and self._first_child is not None:
            # An earlier child may have left a server behind.
            self._witness.reached[f"{_CHILD}{self._first_child} {self._sorted_at}"] = None
        elif event.startswith("tempfile."):
            self._files.made_by_tempfile.add(subject)

    def _loading(self, code: CodeType, path: str) -> None:
        self._loaded.add(path)
        if self._is_baseline or path in self._symptoms.changed:
            self._names.read(code, path)
        else:
            self._unread.setdefault(path, []).append(code)
        if self._is_running:
            self._witness.reached[f"{MARK}{path}:"] = None
            self._stretch.names.update(names_at_import(code))
            self._sort_marks()
            self._imports += 1
            self._state.watch_modules(list(sys.modules.values()), self._names.of_any)

    @_or_no_record
    def _imported(self, module: Any) -> None:
        if self._is_running and module is not None:
            self._state.watch_modules([module])
            if self._imports and self._symptoms.path_of(getattr(module, "__file__", None) or "") is not None:
                self._sort_marks()
                self._imports -= 1

    def _opened(self, file: str, frame: FrameType | None) -> None:
        """Code that reads a source file as text depends on all of it."""
        if (path := self._symptoms.path_of(os.path.abspath(file))) is not None:
            while frame is not None and _READING.match(frame.f_code.co_filename):
                frame = frame.f_back
            if frame is None or not _SHOWING.match(frame.f_code.co_filename):
                self._witness.reached[f"{MARK}{path}:"] = None

    def _sort_marks(self) -> None:
        """Credit what has run since the last call to whatever is at work."""
        marks, self._witness.reached = self._witness.reached, {}
        before, self._children = self._children, work_of_children()
        since, self._sorted_at = self._sorted_at, self._clock()
        if before != self._children or has_a_child():
            marks[f"{_CHILD}{since} {self._sorted_at}"] = None
            self._first_child = self._first_child or since
        is_importing = self._imports or not self._is_running
        for table in (self._stretch.marks, *self._for_fixtures, *[self._at_import] * bool(is_importing)):
            table.update(marks)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self._attachments.watch_session(session)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: Any) -> None:
        self._begin(session)

    @_or_no_record
    def _begin(self, session: Any) -> None:
        if self._is_running:
            raise CannotWatch("The project's command runs several suites.")
        self._sort_marks()
        self._is_running, self._stretch = True, _Stretch()
        self._state.watch_modules(list(sys.modules.values()), [*self._names.of_any, *self._asked["packages"]])
        self._state.watch_globals(pytest)  # Tests keep values there for each other.
        self._state.watch(pair for item in session.items for pair in _given_to(item))
        self._state.watch(self._attachments.changed())
        self._process, self._modules = self._settings(), sys.modules.copy()
        self._files.have_changed(names_may_be_kept=True)
        self._forget_source_lines()
        self._started = self._clock()

    def _settings(self) -> object:
        return (
            dict(self._witness.residue.process()),
            list(sys.argv),
            list(map(identity, sys.meta_path)),
            # `Attachments` watches `_`, which each doctest changes.
            {name: identity(value) for name, value in vars(builtins).copy().items() if name != "_"},
        )

    def _look(self) -> set[str]:
        """The names of the state that has changed since the last look."""
        started, writes = self._work(), self._state.changes()
        self._state.watch(attached := self._attachments.changed())
        writes.update(name for _, name in attached)
        process, self._process = self._process, self._settings()
        modules, self._modules = self._modules, sys.modules.copy()
        is_replaced = any(self._modules.get(name) is not module for name, module in modules.items())
        is_faked = any(
            not issubclass(type(self._modules[name]), type(sys))
            for name in self._modules.keys() - modules.keys()
        )
        kept = bool(writes or self._stretch.writes or self._for_fixtures)
        if self._files.have_changed(kept) or process != self._process or is_replaced or is_faked:
            writes.add(EVERYONE)
        self._has_looked, self._spent = True, self._spent + self._work() - started
        return writes

    def _forget_source_lines(self) -> None:
        """The next stretch that wants a file's text must then open it."""
        for file in [file for file in linecache.cache if self._symptoms.path_of(file) is not None]:
            del linecache.cache[file]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        self._has_looked = False
        if fixturedef.scope == "function":
            yield
            return
        is_pytests = getattr(fixturedef.func, "__module__", "").startswith("_pytest.")
        with self._shared(fixturedef, is_pytests):
            outcome = yield
        if outcome.excinfo is None and not is_pytests:
            self._set_up(fixturedef.argname, outcome.get_result())

    def _set_up_group(self, group: Any) -> None:
        """A package, or one of unittest's classes and modules, is set up without a fixture."""
        with self._shared(group, is_pytests=True):
            type(group).setup(group)

    @contextlib.contextmanager
    def _shared(self, owner: Any, is_pytests: bool) -> Iterator[None]:
        self._fixtures.append(fixture := _SharedFixture(len(self._stretches)))
        # Finalizers run in reverse, so these two enclose the fixture's own.
        owner.addfinalizer(functools.partial(self._torn_down, fixture, is_pytests))
        self._enter(fixture)
        try:
            yield
        finally:
            self._leave()
            owner.addfinalizer(functools.partial(self._tearing_down, fixture))

    @_or_no_record
    def _enter(self, fixture: _SharedFixture) -> None:
        self._sort_marks()
        self._for_fixtures.append(fixture.marks)

    @_or_no_record
    def _leave(self) -> None:
        self._sort_marks()
        self._for_fixtures.pop()

    @_or_no_record
    def _set_up(self, name: str, value: Any) -> None:
        self._state.watch([(value, name)])
        self._stretch.writes.add(name)
        self._stretch.writes |= self._look()  # What the first test then writes in its folders is a change.

    @_or_no_record
    def _tearing_down(self, fixture: _SharedFixture) -> None:
        """With fewer tests the teardown comes sooner, and could clear away what a spared test would have met."""
        if not self._has_looked:
            self._stretch.writes |= self._look()
        self._enter(fixture)

    @_or_no_record
    def _torn_down(self, fixture: _SharedFixture, is_pytests: bool) -> None:
        self._leave()
        fixture.last = len(self._stretches)
        if fixture.marks or not is_pytests:
            (self._stretch.writes if self._is_baseline else self._restored).update(self._look())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._has_looked = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Generator[None, Any, None]:
        self._has_looked = False
        for group in item.listchain()[:-1]:
            if type(group).setup is not pytest.Collector.setup:
                group.setup = functools.partial(self._set_up_group, group)
        yield
        self._finished(item, nextitem)

    @_or_no_record
    def _finished(self, item: Any, following: Any) -> None:
        self._sort_marks()
        self._imports = 0  # An import that failed was never reported as ended.
        stretch, test = self._stretch, self._ids[item]
        stretch.tests, stretch.last = stretch.tests + 1, test
        stretch.names.update(getattr(item, "fixturenames", ()), (name for _, name in _given_to(item)))
        if examples := getattr(getattr(item, "dtest", None), "examples", ()):
            stretch.names.update(re.findall(r"\w+", " ".join(example.source for example in examples)))
        stretch.is_random |= bool(getattr(getattr(item, "_obj", None), "is_hypothesis_test", False))
        if self._ends_here(test, following):
            if not self._has_looked:
                stretch.writes |= self._look()
            if following is not None and _is_busy():
                stretch.writes.add(EVERYONE)
            self._stretches.append(stretch)
            self._stretch = _Stretch()
            self._forget_source_lines()

    def _ends_here(self, test: str, following: Any) -> bool:
        if not self._is_baseline:
            return test in self._ends
        if following is None:
            return True
        if family_of(test) == family_of(self._ids[following]) or _is_busy():
            return False
        seconds = self._clock() - self._started
        has_room = len(self._stretches) < _MOST_STRETCHES + seconds
        return has_room and (self._has_looked or self._spent < _ALLOWANCE + _SHARE * seconds)

    @_or_no_record
    def record(self) -> dict[str, Any]:
        for fixture in self._fixtures:
            for stretch in self._stretches[fixture.first : min(fixture.last, len(self._stretches)) + 1]:
                stretch.marks |= fixture.marks
        unreadable = self._state.unreadable()
        shared = unreadable.union(self._asked["state"], *(stretch.writes for stretch in self._stretches))
        places: dict[str, int] = {}

        def in_bits(marks: Iterable[str]) -> str:
            source = (mark[1:] for mark in marks if _file_of(mark) not in self._symptoms.test_side)
            return f"{sum(1 << places.setdefault(mark, len(places)) for mark in source):x}"

        stretches = []
        for stretch in self._stretches:
            if stretch.is_random:  # Other inputs may reach other functions.
                stretch.marks |= {f"{MARK}{_file_of(mark)}:" for mark in stretch.marks}
            reads = self._reads(stretch, shared)
            writes = stretch.writes | (reads & unreadable)
            stretches.append(
                [stretch.tests, stretch.last, in_bits(stretch.marks), sorted(reads), sorted(writes)]
            )
        return {
            "stretches": stretches,
            "at_import": in_bits(self._at_import),
            "functions": list(places),
            "files": sorted(self._loaded),
            "unmarked": sorted(name for name in self._names.unmarked if not name.endswith(">")),
            "packages": sorted(self._state.packages),
            "written": sorted(self._written),
            "restored": sorted(self._restored),
        }

    def _reads(self, stretch: _Stretch, shared: set[str]) -> set[str]:
        files = set(map(_file_of, stretch.marks))
        for path in files.intersection(self._unread):
            for code in self._unread.pop(path):
                self._names.read(code, path)
        used = (self._names.of_mark.get(mark, ()) for mark in stretch.marks)
        names = stretch.names.union([EVERYONE], self._names.of_unmarked, *used)
        reads = shared & names
        if not names.isdisjoint(_REFLECTION):
            if "globals" in names or "eval" in names:
                names.update(part for path in files for part in path.removesuffix(".py").split("/")[-2:])
            reads.update(name for name in shared if name.removesuffix(WHOLE_MODULE) in names)
        if "__subclasses__" in names:  # It finds the classes of any module that a test has loaded.
            reads.update(name for name in shared if name.endswith(WHOLE_MODULE))
        return reads


def _given_to(item: Any) -> list[tuple[Any, str]]:
    """The objects that a test gets from its decorators and defaults, under names that no code spells."""
    given = list(getattr(getattr(item, "callspec", None), "params", {}).items())
    for mark in item.iter_markers():
        if mark.name != "parametrize":
            given += [(mark.name, value) for value in (*mark.args, *mark.kwargs.values())]
    function = getattr(item, "_obj", None)
    given += [(patch.attribute, patch.new) for patch in getattr(function, "patchings", ())]
    given += [("default", value) for value in getattr(function, "__defaults__", None) or ()]
    given += (getattr(function, "__kwdefaults__", None) or {}).items()
    return [(value, f"given {name}") for name, value in given if identity(type(value)) not in ATOMS]


def _file_of(mark: str) -> str:
    return mark[1:].rpartition(":")[0]


def _is_busy() -> bool:
    """A thread or a child goes on working during later tests."""
    return bool(_thread._count()) or has_a_child()
