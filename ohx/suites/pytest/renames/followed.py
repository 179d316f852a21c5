"""What following a change's renames gave, and how to ask the base, which still has the old names."""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.results import Result, TestId
from ohx.suites.pytest.observations import Call, TrialCall
from ohx.suites.pytest.plan import Instruments, Invocation

# A function, by its file and its name there.
Place = tuple[str, str]


class Followed(Struct, frozen=True, kw_only=True):
    names: tuple[str, ...] = ()  # each rename, in words
    tests: Mapping[str, bytes] = {}  # the locked files that were rewritten
    rewrite: Callable[[str, bytes], bytes] | None = None  # does the same to another file, given its path
    # The locked source as if only the renames had been made, so that moved code is not new code. It never runs.
    source: Mapping[str, bytes | None] = {}
    old_files: Mapping[str, str] = {}  # by the new path
    old_functions: Mapping[Place, Place] = {}  # by the new place
    old_tests: Mapping[str, Result] = {}  # by the new id
    new_ids: Mapping[TestId, TestId] = {}
    old_modules: Mapping[str, str] = {}  # the name by which each source file that differs was imported

    def at_locking(self, path: str, function: str) -> Place:
        return self.old_functions.get((path, function), (path, function))

    def invocation_at_locking(self, invocation: Invocation) -> Invocation:
        """The base runs as it was locked, so it is asked for everything by the old names."""
        files, tests = invocation.files, invocation.tests
        old = [self.old_tests[test] for test in tests or () if test in self.old_tests]
        if files is not None:
            files = tuple(dict.fromkeys((*(self.old_files.get(p, p) for p in files), *(t.file for t in old))))
        if tests is not None:
            tests = tuple(self.old_tests[test].id if test in self.old_tests else test for test in tests)
        return replace(invocation, files=files, tests=tests)

    def instruments_at_locking(self, instruments: Instruments) -> Instruments:
        changed, recorded = dict(instruments.changed), dict[str, tuple[str, ...]]()
        for path in self.old_files.keys() & changed.keys():
            changed[self.old_files[path]] = changed.pop(path)
        for path, functions in instruments.recorded.items():
            for old_path, function in (self.at_locking(path, each) for each in functions):
                recorded[old_path] = (*recorded.get(old_path, ()), function)
                changed.setdefault(old_path, ())
        if variation := instruments.variation:
            efforts = {
                self.old_tests[t].id if t in self.old_tests else t: e for t, e in variation.tests.items()
            }
            variation = replace(variation, tests=efforts)
        return replace(instruments, changed=changed, recorded=recorded, variation=variation)

    def call_at_locking(self, call: Call) -> Call:
        path, function = self.at_locking(call.path, call.function)
        module = call.module if path == call.path else self.old_modules[path]
        return replace(call, path=path, module=module, function=function)

    def call_as_renamed(self, call: TrialCall) -> TrialCall:
        for (path, function), old in self.old_functions.items():
            if old == (call.path, call.function):
                return replace(call, path=path, function=function)
        return call
