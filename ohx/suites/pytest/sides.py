"""At locking, tell the tests' files, which are locked, from the source, which the tests judge."""

import ast
import re
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from ohx.core.paths import ancestors, is_below, matches, name, parent, relative
from ohx.core.results import Session
from ohx.formats import pytest_config
from ohx.formats.patterns import locks, unlocks
from ohx.formats.pyproject import declared_name, manifest_of
from ohx.formats.python import parse
from ohx.suites.pytest.imports import module_name, parts_imported_in
from ohx.suites.pytest.observations import Learned
from ohx.suites.suite import Locking

_TEST_FOLDER = re.compile(r"(.*[_-])?tests?|tests[_-].*|unittests?|test_?suite|specs?|t|e2e", re.IGNORECASE)
_DATA_FOLDER = re.compile(r"test_?data|golden|expected|_*snapshots_*|cassettes", re.IGNORECASE)
_HELPER = re.compile(r"help|support|fixture|util|common|check|assert|test|verif|expect", re.IGNORECASE)
_TEST_SETTINGS = re.compile(r"(^|_)(unit_?)?test(s|ing)?[_.]|^testsettings")
# Tests read these to check the project, not to learn what to expect.
_ABOUT_THE_PROJECT = re.compile(
    r"(readme|change|history|news|licen[cs]e|version|manifest|requirements|py\.typed).*|.*\.(lock|pyi)", re.I
)


class LockedSide(Struct, frozen=True):
    locked: frozenset[str]
    folders: tuple[str, ...]  # locked whole
    scripts: frozenset[str]  # Python files that a plugin runs whole
    in_doubt: frozenset[str]  # only a cautious reading of the patterns locks these


def find_test_side(
    locking: Locking,
    session: Session,
    facts: Learned,
    imported: Collection[str],
    inspections: Collection[str],
) -> LockedSide:
    files, folder, settings, read = locking.tracked, locking.layout.folder, locking.settings, locking.read
    imported = [path for path in imported if path in files and path.endswith(".py")]
    tests = [r for r in session.results if r.id not in inspections]
    modules = {r.file for r in tests if r.id not in facts.doctests or not r.file.endswith(".py")}
    by_plugins = modules - {r.file for r in tests if r.parent not in facts.kinds}
    # With --doctest-modules every source file is collected, so a failure there proves nothing.
    modules |= {
        r.file for r in session.collection if not facts.doctest_modules or _is_test_name(r.file, facts)
    }
    if facts.discovered:
        modules |= {path for path, count in facts.discovered.items() if _is_for_tests(path, count, read)}
    else:
        modules |= {path for path in imported if _is_test_name(path, facts) and _has_checks(read(path))}
    modules &= set(files)

    conftests = {path for path in files if name(path) == "conftest.py"}
    conftests = {path for path in conftests if is_below(path, folder) or is_below(folder, parent(path))}
    code = modules | conftests
    # Settings that only the tests use do what a conftest does.
    if facts.django_settings in files and _TEST_SETTINGS.search(name(facts.django_settings or "")):
        code.add(facts.django_settings or "")
    inspected = {r.file for r in session.results if r.id in inspections}
    folders = {found for path in modules if (found := test_folder(path, folder))}
    code |= {path for path in imported if any(is_below(path, found) for found in folders)}
    beside = {parent(path) for path in code if path != facts.django_settings}
    helpers, own_name = set(), _package_name(locking)
    for path in imported:
        stem = name(path).removesuffix(".py")
        if path in code or stem == "__init__":
            continue
        near = parent(path) in beside or _HELPER.search(_without(own_name, parent(path)))
        plugin = path in facts.plugin_files and stem in _named_plugins(conftests, read)
        if (
            plugin
            or path in facts.base_classes
            or (
                near
                and _HELPER.search(_without(own_name, relative(path, folder)))
                and _has_checks(read(path))
            )
        ):
            helpers.add(path)
    if helpers:
        # A module that the source imports is source, whatever it is called.
        product = _imported_names(read(path) for path in imported if path not in code)
        code |= {path for path in helpers if module_name(path) not in product}

    # An inspection reads its file, which does not make that the tests' data.
    reads = {
        path: [(reader, at_work) for reader, at_work in readers if at_work != path or path not in inspected]
        for path, readers in facts.reads.items()
        if path in files
    }
    data = {path for path, readers in reads.items() if readers and _is_test_data(path, readers, code)}
    assets = [found for found in facts.assets if not any(is_below(path, found) for path in modules)]
    data = {path for path in data if not any(is_below(path, found) for found in assets)}
    whole = {path for path in files if any(is_below(path, found) for found in folders)}

    def locked(cautious: bool) -> frozenset[str]:
        project = locking.layout.project_folder
        chosen = {path for path in files if locks(settings.lock, project, path, cautious)}
        guessed = {
            path for path in code | data | whole if not unlocks(settings.source, project, path, cautious)
        }
        return frozenset(guessed | (modules - by_plugins) | conftests | chosen)

    signed = locked(locking.layout.cautious_patterns)
    scripts = frozenset(path for path in by_plugins & signed if path.endswith(".py"))
    return LockedSide(signed, tuple(sorted(folders)), scripts, locked(True) - locked(False))


def likely_test_side(files: Collection[str], folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Guess before the baseline has run. Return the tests' files, and the modules whose checks may need counting."""
    in_folders = {path for path in files if test_folder(path, folder)}
    named = {path for path in files if matches(name(path), "", ("conftest.py", "test_*.py", "*_test.py"))}
    helpers = {path for path in files if re.search(r"help|support|test_?util|assert", name(path))}
    modules = (path for path in in_folders | named | helpers if path.endswith(".py"))
    return tuple(sorted(in_folders | named)), tuple(sorted(modules))


def imported_by_name(imported: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """Return the modules that the project's own code imports. pytest may import others only to collect from them."""
    names = _imported_names(map(read, imported))
    return {path for path in imported if module_name(path) in names}


def _package_name(locking: Locking) -> str:
    """The project's name, as a package would spell it."""
    manifest = manifest_of(locking.read_if_tracked, locking.layout.project_folder)
    return re.sub(r"\W", "_", declared_name(manifest)).lower()


def _without(own_name: str, path: str) -> str:
    """A project may be called `date_utils`, and that says nothing of what its modules are for."""
    return "/".join(part for part in path.split("/") if part.lower() != own_name)


def _is_test_name(path: str, facts: Learned) -> bool:
    return matches(name(path), "", facts.patterns)


def _is_for_tests(path: str, tests: int, read: Callable[[str], bytes]) -> bool:
    """For a file that unittest's loader imported. Its pattern also fits source, such as `testing.py`."""
    if name(path) == "__init__.py":
        return False
    if tests:
        return True  # The command may leave them all out, by their tags.
    # Django's `startapp` leaves a `tests.py` with only an import, which a later change fills.
    module = parse(read(path)) if name(path) == "tests.py" else None
    return module is not None and all(
        isinstance(s, ast.Import | ast.ImportFrom | ast.Expr) for s in module.body
    )


def test_folder(path: str, project: str) -> str | None:
    """Return the outermost folder above a test module that is named like a folder of tests."""
    for folder in reversed(ancestors(parent(path))):
        if is_below(project, folder):
            continue
        # `testing` is also a usual name for source, as in numpy.testing.
        if _TEST_FOLDER.fullmatch(name(folder)) or (name(folder) == "testing" and parent(folder) == project):
            return folder
    return None


def _is_test_data(path: str, readers: list[tuple[str, str]], code: Collection[str]) -> bool:
    if name(path) in (*pytest_config.NAMES, "ohx.toml") or _ABOUT_THE_PROJECT.fullmatch(name(path)):
        return False
    if any(_DATA_FOLDER.fullmatch(part) for part in parent(path).split("/")):
        return True
    # What the source reads too is the source's own data.
    return all(reader in code or not reader for reader, _ in readers) and not path.startswith(".")


def _has_checks(content: bytes) -> bool:
    """A file that cannot be parsed may have checks, and locking it is the safe mistake."""
    module = parse(content)
    return module is None or any(
        isinstance(node, ast.Assert)
        or (isinstance(node, ast.Name) and node.id in ("pytest", "unittest"))
        or (isinstance(node, ast.Attribute) and re.match(r"assert[A-Z]", node.attr))
        for node in ast.walk(module)
    )


def _named_plugins(conftests: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """The list may be put together in any way, so every text in a conftest that sets it counts."""
    contents = (content for content in map(read, conftests) if b"pytest_plugins" in content)
    nodes = (node for module in filter(None, map(parse, contents)) for node in ast.walk(module))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {word for text in texts for word in re.findall(r"\w+", text)}


def _imported_names(sources: Iterable[bytes]) -> set[str]:
    return {part for module in filter(None, map(parse, sources)) for part in parts_imported_in(module)}
