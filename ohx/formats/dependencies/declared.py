"""What the tests of a project with no lock file need: its requirements files, its manifests and tox's settings."""

import re
from collections.abc import Callable, Collection, Sequence

from ohx.core.paths import is_below, join, relative
from ohx.core.settings import Settings
from ohx.formats.dependencies.kinds import UNNAMED, kind_of
from ohx.formats.dependencies.manifests import tox_needs
from ohx.formats.dependencies.needs import MAIN, DependencyFiles, Groups, Need
from ohx.formats.settings import Reader
from ohx.formats.tox import NAMES as TOX_FILES
from ohx.formats.tox import Tox, parse_tox
from ohx.formats.values import truth

# Where a project has lists of both kinds, those for development are large and add nothing that tests need.
FOR_TESTS, FOR_DEVELOPMENT = (
    ("test", "tests", "testing"),
    ("dev", "devel", "develop", "development", "local", "ci"),
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_SELECTION = re.compile(r"\.\[(.+)\]|(?:extras|dependency_groups) = (.+)")
# A file, and the name of a list in it.
ListName = tuple[str, str]


class Declared:
    """All the lists of dependencies at the top of one project."""

    def __init__(
        self, files: DependencyFiles, paths: Collection[str], folder: str, settings: Settings
    ) -> None:
        self._files, self._folder, self._settings = files, folder, settings
        self._named = [join(folder, path) for path in settings.requirements or ()]
        self._requirements = self._named or sorted(filter(self._is_requirements, paths))
        self._requirements = [p for p in self._requirements if not self._is_compiled(p, paths)]
        self.lists: dict[ListName, list[Need]] = {}
        for path in (*(join(folder, name) for name in _MANIFESTS), *self._requirements):
            self.lists |= {(path, group): needs for group, needs in self._read(path).items()}
        # A manifest's reader joins all of tox's environments, which may exclude each other.
        self.lists = {name: needs for name, needs in self.lists.items() if name[1].split()[:1] != ["tox"]}
        if found := tox_environment(files.read, folder, files.python_version):
            self.lists[found[0].path, "tox"] = tox_needs(files, *found)

    def for_tests(self) -> list[ListName]:
        main = [name for name in self.lists if name[0] not in self._requirements and name[1] == MAIN]
        if self._settings.groups is not None or self._settings.requirements is not None:
            return [
                *main,
                *self._called(*self._settings.groups or (), *self._settings.extras),
                *((p, MAIN) for p in self._named),
            ]
        plain = [(path, MAIN) for path in self._requirements if not self._words(path) - {"base", "common"}]
        chosen = [
            *self._called(*FOR_TESTS, "tests_require"),
            *self._files_for(FOR_TESTS),
            *self._called("tox"),
        ]
        if not any(need.name == "pytest" for need in self.needs(chosen)):
            chosen += [*self._called(*FOR_DEVELOPMENT), *self._files_for(FOR_DEVELOPMENT)]
        return list(dict.fromkeys([*main, *plain, *chosen, *self._called(*self._settings.extras)]))

    def installed(self, has: Callable[[Need], bool]) -> list[ListName]:
        """The lists that an environment was evidently made from."""
        packages = {
            name: [n for n in needs if n.name and not n.constraint] for name, needs in self.lists.items()
        }
        return [name for name, needs in packages.items() if needs and all(map(has, needs))]

    def needs(self, names: Sequence[ListName]) -> list[Need]:
        """A list may ask for the project's extras or groups, which then take its line's place."""
        included, found = list(names), []
        for name in included:
            for need in self.lists.get(name, ()):
                if asked := not need.name and _SELECTION.fullmatch(need.source):
                    included += [each for each in self._called(asked[1] or asked[2]) if each not in included]
                else:
                    found.append(need)
        return found

    def _read(self, path: str) -> Groups:
        found = kind_of(path)
        return (UNNAMED if found is None or path in self._named else found[0]).read(self._files, path)

    def _is_requirements(self, path: str) -> bool:
        found = kind_of(path) if path.endswith((".txt", ".in")) and is_below(path, self._folder) else None
        return found is not None and relative(found[1].rstrip("/"), self._folder) in ("", ".", *FOR_TESTS)

    def _is_compiled(self, path: str, paths: Collection[str]) -> bool:
        """The file that is compiled from it has the exact versions."""
        return path.endswith(".in") and path not in self._named and path.removesuffix(".in") + ".txt" in paths

    def _words(self, path: str) -> set[str]:
        return set(re.findall(r"[a-z0-9]+", relative(path, self._folder).lower())) - {
            "requirements",
            "txt",
            "in",
        }

    def _files_for(self, purposes: Collection[str]) -> list[ListName]:
        """Not `requirements-test-py39.txt` and its like, which exclude each other."""
        return [(p, MAIN) for p in self._requirements if self._words(p) and self._words(p) <= set(purposes)]

    def _called(self, *groups: str) -> list[ListName]:
        wanted = {re.sub(r"[-_.]+", "-", group).lower() for group in groups}
        return [name for name in self.lists if name[1].replace("_", "-").lower() in wanted]


def tox_installs_a_copy(read: Reader, folder: str, python_version: str) -> bool:
    if (found := tox_environment(read, folder, python_version)) is None:
        return False
    tox, env = found
    switches = (
        each for key in ("skip_install", "usedevelop", "use_develop") for each in tox.setting(env, key)
    )
    is_off = any(map(truth, switches)) or truth(tox.sections.get("tox", {}).get("skipsdist"))
    return not is_off and set(tox.setting(env, "package")) <= {"sdist", "wheel"} and bool(tox.steps(env))


def tox_environment(read: Reader, folder: str, python_version: str) -> tuple[Tox, str] | None:
    """tox's settings, and the last of its environments that is for this Python, or else for any."""
    for path in (join(folder, name) for name in TOX_FILES):
        if (content := read(path)) is not None and (tox := parse_tox(path, content)):
            python = "".join(python_version.split(".")[:2])
            factors = {env: env.replace(".", "").split("-") for env in tox.default}
            ours = [env for env in factors if {f"py{python}", python} & set(factors[env])]
            others = [env for env in factors if any(re.fullmatch(r"(py)?\d+", each) for each in factors[env])]
            return tox, (ours or others or ["py"])[-1]
    return None
