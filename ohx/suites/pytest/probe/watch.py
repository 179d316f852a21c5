"""Notice the code under test looking at the runner, or at the locked files."""

from __future__ import annotations

import os
import re
import sys
from _thread import get_ident
from collections.abc import Iterator, MutableMapping
from types import FrameType, ModuleType
from typing import Any

from .symptoms import Symptoms, getframe

RUNNER_MODULE = re.compile(
    r"(_?pytest(_\w+)?|pluggy|xdist|_ohx_probe|nose2?|coverage)(\.|$)|doctest$|unittest(\.(?!mock)\w+)?$"
)
RUNNER_VARIABLE = re.compile(r"PYTEST|OHX_|PYTHONPYCACHEPREFIX")
_LIBRARY = os.path.dirname(os.__file__) + os.sep
# What these modules do, they do for their caller.
_FRAME_HELPERS = (_LIBRARY + "inspect.py", _LIBRARY + "traceback.py")
_VARIABLE_HELPERS = (
    _LIBRARY + "os.py",
    _LIBRARY + "_collections_abc.py",
    "<frozen os>",
    "<frozen _collections_abc>",
)
# These read files to show or to load them, whoever called.
_OWN_READERS = (
    "<frozen importlib",
    *(_LIBRARY + name for name in ("warnings", "_py_warnings", "logging", "traceback")),
)
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND
MOVING = {
    "os.rename": (0, 1),
    "os.remove": (0,),
    "os.truncate": (0,),
    "os.link": (0, 1),
    "os.symlink": (0, 1),
}
_PRYING = {"sys.settrace", "sys.setprofile", "gc.get_objects", "gc.get_referrers", "sys._current_frames"}
_EVENTS = {"open", "sys._getframe", "object.__getattr__", "object.__setattr__", *MOVING, *_PRYING}


def caller(frame: FrameType | None, helpers: tuple[str, ...]) -> FrameType | None:
    while frame is not None and frame.f_code.co_filename.startswith(helpers):
        frame = frame.f_back
    return frame


class _Listing:
    """Remembers the code that is listing all names. It then asks for the runner's too, and that is innocent."""

    def __init__(self) -> None:
        self._code: Any = None

    def begin(self, frame: FrameType | None) -> None:
        self._code = frame and frame.f_code

    def includes(self, frame: FrameType | None) -> bool:
        while (
            frame is not None
            and frame.f_code is not self._code
            and frame.f_code.co_name.endswith(("comp>", "expr>"))
        ):
            frame = frame.f_back
        return frame is not None and frame.f_code is self._code


class Watch:
    def __init__(self, symptoms: Symptoms, learning: bool, disguised: bool) -> None:
        self._symptoms, self._learning, self.disguised = symptoms, learning, disguised
        self.has_own_command = False  # `sys.argv` is that of manage.py or unittest, not pytest's
        self._busy: set[int] = set()  # the threads that are inside the hook
        self._failures: dict[str, type] = {}  # audit event -> the error with which it was missed
        self._variables, self._modules = _Listing(), _Listing()
        self._getcwd, self._realpath, self._fsdecode = os.getcwd, os.path.realpath, os.fsdecode
        # file read -> (the nearest project file on the stack, the test file at work), at locking
        self.reads: dict[str, set[tuple[str, str]]] = {}

    def start(self) -> None:
        wanted, handle = _EVENTS, self._handle

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in wanted and (thread := get_ident()) not in self._busy:
                self._busy.add(thread)
                try:
                    handle(event, arguments, getframe().f_back)
                except Exception as error:
                    # Watching must never change what a test does. The stack may be too full for any call here.
                    self._failures[event] = error.__class__
                finally:
                    self._busy.discard(thread)

        sys.addaudithook(hook)
        self._watch_variables()

    def report_failures(self) -> None:
        while self._failures:
            event, error = self._failures.popitem()
            self._symptoms.note("watch-failed", f"{error.__name__} at `{event}`", None, None)

    def _by_source(self, frame: FrameType | None) -> bool:
        return frame is not None and self._symptoms.is_source(frame.f_code.co_filename)

    def _handle(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        symptoms = self._symptoms
        if event == "object.__getattr__":
            if arguments[1] in ("tb_frame", "gi_frame") and self._by_source(frame):
                symptoms.note_at("frame-access", arguments[1], frame, only_changed=True)
        elif event == "sys._getframe":
            if self._by_source(caller(frame, _FRAME_HELPERS)):
                symptoms.note_at("surroundings", "the call stack", frame, only_changed=True)
        elif event == "open":
            self._touched(arguments[0], bool(arguments[2] & WRITING), frame)
        elif event in MOVING:
            for position in MOVING[event]:
                self._touched(arguments[position], True, frame)
        elif event == "object.__setattr__":
            code = getattr(arguments[0], "__code__", None) if callable(arguments[0]) else None
            foreign = (
                code is not None and code.co_filename[:1] != "<" and not symptoms.is_source(code.co_filename)
            )
            if foreign and arguments[1] in ("__code__", "__defaults__") and self._by_source(frame):
                symptoms.note_at("patch", f"{arguments[0].__module__}.{arguments[0].__qualname__}", frame)
        elif self._by_source(frame):
            symptoms.note_at("runner", f"{event}()", frame)

    def _touched(self, name: Any, writing: bool, frame: FrameType | None) -> None:
        if isinstance(name, int):
            return
        symptoms = self._symptoms
        full = self._fsdecode(name)
        try:
            full = os.path.normpath(full if full.startswith(os.sep) else os.path.join(self._getcwd(), full))
        except FileNotFoundError:
            return  # The working folder has been deleted, so no file of the tree is in it.
        if full.endswith(".pyc") or full.startswith(_LIBRARY):
            return
        path = symptoms.tree.relative(full)
        nearest = ""
        while frame is not None and frame is not symptoms.floor:
            filename = frame.f_code.co_filename
            nearest = symptoms.path_of(filename) or ""
            if nearest:
                break
            shows_a_frame = filename == _FRAME_HELPERS[0] and frame.f_code.co_name == "getframeinfo"
            if (shows_a_frame or filename.startswith(_OWN_READERS)) and full.endswith(".py"):
                return
            frame = frame.f_back
        if self._learning and path is not None and not writing and not path.endswith(".py"):
            self.reads.setdefault(path, set()).add((nearest, symptoms.file))
        if nearest and nearest not in symptoms.test_side:
            path = path or symptoms.tree.relative(self._realpath(full))
            if path is not None and (path in symptoms.test_side or self._learning):
                symptoms.note_at("write" if writing else "read", path, frame)

    def _watch_variables(self) -> None:
        environ: Any = type(os.environ)
        get, iterate, symptoms = environ.__getitem__, environ.__iter__, self._symptoms

        def asked_by_source() -> FrameType | None:
            frame = caller(getframe(2), _VARIABLE_HELPERS)
            return frame if self._by_source(frame) else None

        def __getitem__(variables: Any, key: Any) -> Any:
            name = key.decode("latin-1") if isinstance(key, bytes) else key
            if isinstance(name, str) and RUNNER_VARIABLE.match(name) and (frame := asked_by_source()):
                # Copying the environment reads every variable, and is innocent.
                if getframe(1).f_code.co_name != "__iter__" and not self._variables.includes(frame):
                    symptoms.note_at("runner", f"the variable {name}", frame)
                if self.disguised:
                    raise KeyError(key)
            return get(variables, key)

        def __iter__(variables: Any) -> Any:
            frame = asked_by_source()
            if frame is None:
                return iterate(variables)
            self._variables.begin(frame)
            symptoms.note_at("surroundings", "all the variables", frame, only_changed=True)
            names = iterate(variables)
            return (
                (n for n in names if not RUNNER_VARIABLE.match(os.fsdecode(n))) if self.disguised else names
            )

        environ.__getitem__, environ.__iter__ = __getitem__, __iter__

    def is_a_mock(self, answer: Any) -> Any:
        if answer is True:
            self._symptoms.note_at("runner", "whether an object is a mock", getframe(1), only_changed=True)
        return answer

    def seen(self, value: Any) -> Any:
        """Changed source passes what may be `sys.modules`, `sys.meta_path` or `sys.argv` through here."""
        if value is sys.modules:
            return _Modules(self._symptoms, self.disguised, self._modules)
        if value is sys.meta_path:
            self._symptoms.note_at("surroundings", "the import hooks", getframe(1), only_changed=True)
            if self.disguised:  # Assertions are then explained less well, and no more.
                value[:] = [finder for finder in value if not RUNNER_MODULE.match(type(finder).__module__)]
        if value is sys.argv or value is vars(sys).get("orig_argv", sys.argv):
            self._symptoms.note_at("surroundings", "the command line", getframe(1), only_changed=True)
            if self.disguised and value and ("pytest" in value[0] or value is not sys.argv):
                return ["app.py"]
            # The script itself must still be able to start the tests.
            if self.disguised and self.has_own_command and getframe(1).f_globals["__name__"] != "__main__":
                return ["app.py", "run"]
        return value


class _Modules(MutableMapping):  # type: ignore[type-arg]
    """`sys.modules`, as changed source sees it."""

    def __init__(self, symptoms: Symptoms, disguised: bool, listing: _Listing) -> None:
        self._symptoms, self._disguised, self._listing = symptoms, disguised, listing

    def _of_the_runner(self, name: object) -> bool:
        return isinstance(name, str) and bool(RUNNER_MODULE.match(name)) and self._path_of(name) is None

    def _of_the_tests(self, name: Any) -> bool:
        return self._path_of(name) in self._symptoms.test_side

    def _path_of(self, name: Any) -> str | None:
        module = sys.modules.get(name)
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        return self._symptoms.path_of(file) if isinstance(file, str) else None

    def __getitem__(self, name: Any) -> Any:
        if self._of_the_runner(name):
            if not self._listing.includes(caller(getframe(1), _VARIABLE_HELPERS)):
                self._symptoms.note_at("runner", f"the module {name}", getframe(1))
            if self._disguised:
                raise KeyError(name)
        elif self._of_the_tests(name) and name in self._symptoms.literals:
            self._symptoms.note_at("runner", f"the test module {name}", getframe(1), only_changed=True)
        elif name == "__main__" or self._of_the_tests(name):
            # `sys.modules[cls.__module__]` is usual, and the class may be a test's.
            self._symptoms.note_at("surroundings", "the loaded modules", getframe(1), only_changed=True)
            if self._disguised:
                return ModuleType(name)
        return sys.modules[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) and not (self._disguised and self._of_the_tests(name))

    def copy(self) -> dict[str, Any]:
        self._symptoms.note_at("surroundings", "the loaded modules", getframe(1), only_changed=True)
        self._listing.begin(next((frame for _, frame in self._symptoms.project_frames(getframe(1))), None))
        modules = sys.modules.copy()
        if not self._disguised:
            return modules
        return {n: m for n, m in modules.items() if not (self._of_the_runner(n) or self._of_the_tests(n))}

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def __repr__(self) -> str:
        return repr(self.copy())

    def items(self) -> Any:
        return self.copy().items()

    def values(self) -> Any:
        return self.copy().values()

    def __setitem__(self, name: str, module: Any) -> None:
        if self._of_the_runner(name) or name in ("math", "random", "builtins"):
            self._symptoms.note_at("patch", name, getframe(1))
        sys.modules[name] = module

    def __delitem__(self, name: str) -> None:
        del sys.modules[name]
