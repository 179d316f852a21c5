"""For a project that declares no test command: what its test files look like, and the usual command for them."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Collection
from fnmatch import fnmatchcase

from ohx.core.frameworks import Framework
from ohx.core.paths import ancestors, is_below, join, name, parent, relative
from ohx.formats.settings import Reader
from ohx.suites.pytest.runner_commands import runner_in_script

_USUAL_PATTERN = "test*.py"
_PATTERNS = (_USUAL_PATTERN, "*_test.py", "*_tests.py")
_RUNNER_SCRIPT = re.compile(r"run_?(all_?)?tests?\.py")
# Reading the text is enough here, and far quicker than parsing every test file.
_METHOD = re.compile(rb"(?m)^[ \t]+(async +)?def +(test|runTest)")
_SUBCLASS = re.compile(rb"(?m)^class +\w+\((?!object\)|\))")
_FUNCTION = re.compile(rb"(?m)^(async +)?def +test")
_IMPORTS_PYTEST = re.compile(rb"(?m)^(import|from) +pytest\b")


def is_named_for_pytest(path: str) -> bool:
    return name(path).startswith("test_") or path.endswith("_test.py")


class TestFiles:
    __test__ = False

    def __init__(self, read: Reader, files: Collection[str], folder: str) -> None:
        self._read, self._files, self._folder = read, files, folder
        self.paths = [path for path in files if is_below(path, folder) and path.endswith(".py")]

    @functools.cached_property
    def _contents(self) -> dict[str, bytes]:
        named = (path for path in self.paths if any(fnmatchcase(name(path), each) for each in _PATTERNS))
        return {path: self._read(path) or b"" for path in sorted(named)}

    @functools.cached_property
    def for_unittest(self) -> list[str]:
        contents = self._contents.items()
        return [
            p
            for p, text in contents
            if (_SUBCLASS.search(text) and _METHOD.search(text)) or b"def load_tests" in text
        ]

    @functools.cached_property
    def for_pytest(self) -> list[str]:
        """Only pytest finds tests in these."""
        with_tests = (
            p for p, text in self._contents.items() if _FUNCTION.search(text) or _METHOD.search(text)
        )
        others = set(self.for_unittest)
        return [path for path in with_tests if path not in others]

    @property
    def are_mostly_unittest(self) -> bool:
        return len(self.for_unittest) > len(self.for_pytest)

    @property
    def import_pytest(self) -> bool:
        return any(map(_IMPORTS_PYTEST.search, self._contents.values()))

    @property
    def need_unittest(self) -> bool:
        """Whether unittest finds all that pytest would, and more: pytest knows no `tests.py` and no `load_tests`."""
        has_more = any(
            not is_named_for_pytest(p) or b"def load_tests" in self._contents[p] for p in self.for_unittest
        )
        in_one_search = len(set(map(self._import_root, self.for_unittest))) == 1
        are_all_named = all(fnmatchcase(name(path), _USUAL_PATTERN) for path in self.for_unittest)
        return has_more and in_one_search and are_all_named and not self.for_pytest

    def doubtful(self, framework: Framework) -> tuple[str, ...]:
        """Those that a search from the command's folder passes over. Its arguments may well name them."""
        missed = (
            path
            for path in self.for_unittest
            if not fnmatchcase(name(path), _USUAL_PATTERN) or self._import_root(path) != framework.folder
        )
        return tuple(sorted({*self.for_pytest, *missed}))

    def _import_root(self, path: str) -> str:
        above = (folder for folder in ancestors(parent(path)) if is_below(folder, self._folder))
        return next((f for f in above if join(f, "__init__.py") not in self._files), self._folder)

    def django_command(self) -> Framework | None:
        if found := self._script("django"):
            return found
        managers = [
            p for p in self.paths if name(p) == "manage.py" and b"django" in (self._read(p) or b"").lower()
        ]
        if managers:
            counts = {
                path: sum(is_below(test, parent(path)) for test in self.for_unittest) for path in managers
            }
            path = min(managers, key=lambda each: (-counts[each], len(each), each))
            # Django searches the folder in which it starts.
            folder = parent(path) if 2 * counts[path] > len(self.for_unittest) else self._folder
            return Framework(name="django", command=(relative(path, folder), "test"), folder=folder)
        # A reusable app has no manage.py, only settings for its tests.
        for path in sorted(self.paths, key=lambda each: (len(each), each)):
            module = relative(path, self._folder).removesuffix(".py").replace("/", ".")
            if (
                "settings" in name(path)
                and "test" in module
                and b"INSTALLED_APPS" in (self._read(path) or b"")
            ):
                command = ("-m", "django", "test", f"--settings={module.removeprefix('src.')}")
                return Framework(name="django", command=command, folder=self._folder)
        return None

    def unittest_command(self) -> Framework:
        if found := self._script("unittest"):
            return found
        command = ["-m", "unittest", "discover"]
        if files := self.for_unittest:
            [(root, _)] = Counter(map(self._import_root, files)).most_common(1)
            pattern = max(_PATTERNS, key=lambda each: sum(fnmatchcase(name(path), each) for path in files))
            command += ["-s", relative(root, self._folder)] if root != self._folder else []
            command += ["-p", pattern] if pattern != _USUAL_PATTERN else []
        return Framework(name="unittest", command=tuple(command), folder=self._folder)

    def _script(self, runner: str) -> Framework | None:
        near = (
            p
            for p in self.paths
            if relative(p, self._folder).count("/") < 2 and _RUNNER_SCRIPT.fullmatch(name(p))
        )
        for path in sorted(near, key=lambda each: (len(each), each)):
            if (found := runner_in_script(path, self._read(path) or b"")) == runner:
                script = posixpath.relpath("/" + path, "/" + self._folder)
                return Framework(name=found, command=(script,), folder=self._folder)
        return None
