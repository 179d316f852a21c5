"""Find a change's renames, and make the contract follow them."""

import ast
import functools
import re
from collections.abc import Iterator, Mapping

from ohx.core.contract import Agreement
from ohx.core.paths import ancestors, is_below, join, matches, name, parent
from ohx.core.tree import FILE, SYMLINK
from ohx.formats.python import parse
from ohx.suites.pytest.change import PYTEST, PythonChange
from ohx.suites.pytest.own_tests import pytest_options
from ohx.suites.pytest.renames.baselines import Baselines
from ohx.suites.pytest.renames.find import Finder, pair_stars
from ohx.suites.pytest.renames.followed import Followed, Place
from ohx.suites.pytest.renames.hints import Hints
from ohx.suites.pytest.renames.names import Definition, Namespace, Renames, begins, dotted_of
from ohx.suites.pytest.renames.outline import Outline, defines_member
from ohx.suites.pytest.renames.rewrite import rewritten
from ohx.suites.pytest.sides import test_folder
from ohx.suites.pytest.source import functions
from ohx.suites.pytest.trees import stands_in

# Tools find these by their names, so to move one is to remove it.
_OF_TOOLS = ("setup.py", "noxfile.py", "tasks.py", "manage.py")
_PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py")
_NAMES_PACKAGES = re.compile(r"\b(packages|py[-_]modules|module-root)\b")
_NAMES_SRC = re.compile(r"\b(package[-_]dir|packages|where|from|module-root)\b[^\w]*src\b")


def follow(change: PythonChange) -> tuple[Agreement, Followed] | None:
    return _Following(change).result()


class _Following:
    def __init__(self, change: PythonChange) -> None:
        self._change, self._layout = change, change.contract.terms.layout
        layouts = [self._layout, *(suite.contract.terms.layout for suite in change.suites)]
        roots = {root for each in layouts for root in (*each.import_roots, *each.search_path, each.folder)}
        root = _new_root(change)
        self._renames = Renames(
            Namespace(change.base_files, roots),
            Namespace(change.candidate.files, [*roots, *filter(None, [root])]),
        )
        self._renames.new_root = root
        self._source = [path for path in change.paths if self._is_source(path)]
        self._tests = [path for path in change.paths if self._is_of_tests(path)]

    def result(self) -> tuple[Agreement, Followed] | None:
        change, renames = self._change, self._renames
        old = _outlines({path: change.module_before(path) for path in self._source}, renames.before)
        new = _outlines({path: change.module_after(path) for path in self._source}, renames.after)
        # A file that cannot be read is still there, so nothing has left it.
        unread = {
            p
            for p in self._source
            if (p in change.base_files, p in change.candidate.files) != (p in old, p in new)
        }
        old, new = ({path: side[path] for path in side if path not in unread} for side in (old, new))
        has_doctests = not change.baseline.test_files().isdisjoint(old)
        told = [*self._tests, *(self._source if has_doctests else ())]
        hints = Hints(*([_text(read(path)) for path in told] for read in (change.before, change.after)))
        Finder(renames, old, new, hints, functools.cache(self._is_a_member_still)).find()
        if not renames:
            return None
        if not any(is_below(path, renames.new_root or "") for path in renames.files.values()):
            renames.new_root = None
        packages = {join(folder, "__init__.py") for path in old for folder in ancestors(parent(path))}
        deepest_first = sorted(packages, key=len, reverse=True)
        pair_stars(
            renames, _outlines({p: change.module_before(p) for p in deepest_first}, renames.before).values()
        )
        # A locked run finds the locked files where they were, even inside a package that has moved.
        for path in (path for path in change.baseline.locked if path.endswith(".py")):
            renames.places[dotted_of(path)] = dotted_of(path)

        tests = dict(self._rewritten_tests())
        baselines = Baselines(renames, tests, self._model)
        contract = baselines.contract(change.contract, lambda key: key.partition(":")[0] == PYTEST)
        return contract, Followed(
            names=tuple(renames.in_words()),
            tests={path: after for path, (_, after) in tests.items()},
            rewrite=lambda path, content: rewritten(renames, path, content, self._model(path)),
            source=self._source_as_renamed(old, new),
            old_files={now: was for was, now in renames.files.items()},
            old_functions=dict(self._old_functions(old)),
            old_tests=baselines.old_tests,
            new_ids=baselines.new_ids,
            old_modules={path: ".".join(renames.before.spelt(dotted_of(path))) for path in old},
        )

    def _is_of_tests(self, path: str) -> bool:
        change, layout = self._change, self._layout
        if path in change.base_files:
            return change.is_test_side(path)
        is_named = matches(name(path), "", layout.test_patterns) or test_folder(path, layout.folder)
        return change.is_test_side(path) or bool(is_named and not change.is_named_source(path))

    def _is_source(self, path: str) -> bool:
        change = self._change
        modes = [side[path].mode for side in (change.base_files, change.candidate.files) if path in side]
        if not path.endswith(".py") or SYMLINK in modes or self._is_of_tests(path):
            return False
        if not dotted_of(path) or not dotted_of(path)[-1].isidentifier():
            return False
        if parent(path) == self._layout.folder and name(path) in _OF_TOOLS:
            return False
        # No move may let a package take the place of one in the environment.
        dotted, roots = dotted_of(path), self._renames.after.roots
        tops = (dotted[len(root)] for root in roots if begins(dotted[:-1], root))
        shadows = (stands_in(change.contract, join(self._layout.folder, f"{top}.py"), FILE) for top in tops)
        return path in change.base_files or not any(shadows)

    def _is_a_member_still(self, member: str) -> bool:
        change = self._change
        paths = (
            path for path in change.candidate.files if path.endswith(".py") and not self._is_of_tests(path)
        )
        modules = (change.module_after(p) for p in paths if member.encode() in (change.after(p) or b""))
        return any(module is None or defines_member(module, member) for module in modules)

    def _model(self, path: str) -> str:
        """The change's version of a file. For a test file that is gone, that may be in any that differs."""
        if path in self._change.candidate.files:
            return _text(self._change.after(path))
        return self._all_tests

    @functools.cached_property
    def _all_tests(self) -> str:
        return "\n".join(_text(self._change.after(path)) for path in self._tests)

    def _rewritten_tests(self) -> Iterator[tuple[str, tuple[bytes, bytes]]]:
        change, renames = self._change, self._renames
        moved = [old[-1] for old, new in renames.places.items() if old != new]
        words = {word.encode() for word in (*moved, *renames.members, *(old for _, old in renames.keywords))}
        collected = change.baseline.test_files()
        # A broken base, which is compared under an earlier contract, may lack a locked file.
        for path in sorted(change.baseline.locked & change.base_files.keys()):
            if (path.endswith(".py") or path in collected) and change.base_files[path].mode != SYMLINK:
                before = change.before(path) or b""
                if any(word in before for word in words) or b"from ." in before:
                    is_settings = path not in collected and _is_django_settings(path, before)
                    after = rewritten(renames, path, before, self._model(path), is_settings)
                    if after != before:
                        yield path, (before, after)

    def _source_as_renamed(
        self, old: Mapping[str, Outline], new: Mapping[str, Outline]
    ) -> dict[str, bytes | None]:
        renames, lines = self._renames, dict[str, list[bytes]]()
        for path in old:
            model = self._model(renames.files.get(path, path))
            content = rewritten(renames, path, self._change.before(path) or b"", model)
            lines[path] = (content if content.endswith(b"\n") else content + b"\n").splitlines(keepends=True)
        views = {renames.files.get(path, path): list(each) for path, each in lines.items()}
        moves = [
            (was, now)
            for was, now in renames.definitions.items()
            if len(was.names) == 1 and renames.files.get(was.path, was.path) != now.path
            if was.node in old[was.path].module.body
        ]
        for was, _ in moves:
            span = _lines_of(was.node)
            views[renames.files.get(was.path, was.path)][span] = [b""] * (span.stop - span.start)
        texts = {path: b"".join(each) for path, each in views.items()}
        for was, now in sorted(moves, key=lambda move: move[1].node.lineno):
            moved = b"".join(lines[was.path][_lines_of(was.node)])
            texts[now.path] = _with_definition(texts.get(now.path, b""), moved, now, new[now.path])
        return {**dict.fromkeys(renames.files), **texts}

    def _old_functions(self, old: Mapping[str, Outline]) -> Iterator[tuple[Place, Place]]:
        renames = self._renames
        heirs = {(was.path, was.names): now for was, now in renames.definitions.items()}
        for path, outline in old.items():
            for function in functions(outline.module):
                names = tuple(function.split("."))
                now = renames.files.get(path, path), function
                for end in range(1, len(names) + 1):
                    if heir := heirs.get((path, names[:end])):
                        now = heir.path, ".".join((*heir.names, *names[end:]))
                if now != (path, function):
                    yield now, (path, function)


def _new_root(change: PythonChange) -> str | None:
    """`src`, if the change begins that layout, and pytest or a fresh install would find the code there."""
    terms = change.contract.terms
    folder, root = terms.layout.folder, join(terms.layout.folder, "src")
    if root in terms.layout.import_roots or join(root, "__init__.py") in change.candidate.files:
        return None
    if not any(is_below(path, root) for path in change.added()):
        return None
    # With a module in both places, the tests could pass on one copy while the other is shipped.
    modules = Namespace((p for p in change.candidate.files if not change.is_test_side(p)), ()).modules
    moved = {module[-1] for module in modules if module[:-1] == dotted_of(root)}
    homes = {dotted_of(each) for each in (folder, *terms.layout.import_roots)}
    if any((*home, module) in modules for home in homes for module in moved):
        return None
    options = pytest_options(change, "after")[1]
    listed = options.get("pythonpath", ()) if isinstance(options, dict) else ()
    if re.search(r"(?<![\w/])(\./)?src/?(?![\w/])", str(listed)):
        return root
    packaging = "\n".join(_text(change.after(join(folder, file))) for file in _PACKAGING)
    # Build backends find `src` by themselves, unless they are told where the packages are.
    is_found = bool(terms.environment.own) and not _NAMES_PACKAGES.search(packaging)
    return root if is_found or _NAMES_SRC.search(packaging) else None


def _is_django_settings(path: str, content: bytes) -> bool:
    return "settings" in path and (b"INSTALLED_APPS" in content or b"import *" in content)


def _outlines(modules: Mapping[str, ast.Module | None], namespace: Namespace) -> dict[str, Outline]:
    return {path: Outline(path, module, namespace) for path, module in modules.items() if module}


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")


def _lines_of(node: ast.stmt) -> slice:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return slice(first - 1, node.end_lineno)


def _with_definition(content: bytes, text: bytes, definition: Definition, outline: Outline) -> bytes:
    """Put the text where the change has it: before the first definition that follows it there."""
    later = {each.name for each in outline.definitions.values() if each.node.lineno > definition.node.lineno}
    module, lines = parse(content), content.splitlines(keepends=True)
    starts = (
        _lines_of(node).start
        for node in (module.body if module else ())
        if getattr(node, "name", "") in later
    )
    at = next(starts, len(lines))
    return b"".join([*lines[:at], text, *lines[at:]])
