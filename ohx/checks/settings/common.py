"""What the rules on configuration share."""

import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from msgspec import Struct

from ohx.core.findings import Finding
from ohx.core.paths import ancestors, is_below, join, name, parent, relative
from ohx.formats.text import line_of
from ohx.suites.pytest.change import PythonChange

Options = dict[str, Any]
Found = tuple[str | None, Options]


class Loosening(Struct, frozen=True):
    text: str  # before -> after
    hints: tuple[str, ...] = ()  # words that point at the line, the best first


def shown(value: object) -> str:
    if isinstance(value, set | frozenset):
        value = sorted(value)
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = " ".join(text.split())
    return "unset" if value is None or not text else f"`{text}`"


def changed(key: str, old: object, new: object, *hints: str, effect: str = "") -> Loosening:
    if isinstance(old, list) and isinstance(new, list) and len(old) > 5:
        # In a long list, the difference would be hard to find.
        old, new = ["...", *(a for a in old if a not in new)], ["...", *(b for b in new if b not in old)]
    text = f"{key} {shown(old)} -> {shown(new)}" + (f", which {effect}" if effect else "")
    return Loosening(text, (*hints, key, key.replace("_", "-")))


def blame(old: Options, new: Options, keys: Iterable[str], effect: str = "") -> Loosening:
    """Describe a loss by the first of these keys whose value changed."""
    key = next(key for key in keys if old.get(key) != new.get(key))
    return changed(key, old.get(key), new.get(key), effect=effect)


def some(paths: Collection[str]) -> str:
    return min(paths) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def report(change: PythonChange, rule: str, path: str, loss: Loosening, lead: str, remedy: str) -> Finding:
    contents = (change.after(path) or b"", change.before(path) or b"")
    places = (line_of(content, hint) for content in contents for hint in loss.hints if hint)
    line = next(filter(None, places), 1)
    message = f"{lead}: {loss.text}"
    return Finding(rule=rule, path=path, line=line, message=message, remedy=remedy, approvable=True)


def touched(change: PythonChange, names: Collection[str]) -> list[str]:
    """Changed files with these names in, above or below the project's folder."""
    folder = change.contract.terms.layout.folder
    named = (path for path in change.paths if name(path) in names)
    return [path for path in named if is_below(path, folder) or is_below(folder, parent(path))]


def argument_files(change: PythonChange) -> list[str]:
    """Changed files that pytest may be given as `@file`: each has a line that is an option or names such a file."""
    edited = (p for p in change.paths if p in change.base_files and not p.endswith((".py", ".md")))
    return [
        path
        for path in edited
        if any(re.search(rb"(?m)^(--?|@)\w", read(path) or b"") for read in (change.before, change.after))
    ]


class Files:
    """The candidate's files, relative to `folder`. A pattern is judged by the files that it covers."""

    def __init__(self, change: PythonChange, folder: str) -> None:
        self.change, self.folder = change, folder

    @cached_property
    def python(self) -> set[str]:
        paths = (path for path in self.change.candidate.files if path.endswith((".py", ".pyi")))
        return {relative(path, self.folder) for path in paths if is_below(path, self.folder)}

    @cached_property
    def _origins(self) -> dict[str, str]:
        """For a file that moved, where it was: as the renames say, or a deleted file with its content or name."""
        old, new = self.change.base_files, self.change.candidate.files
        gone = [path for path in self.change.paths if path not in new and is_below(path, self.folder)]
        known = {key: path for path in gone for key in (old[path].oid, name(path))}
        added = (path for path in self.change.added() if is_below(path, self.folder))
        renamed = self.change.followed.old_files
        pairs = ((p, renamed.get(p) or known.get(new[p].oid, known.get(name(p)))) for p in added)
        return {relative(path, self.folder): relative(was, self.folder) for path, was in pairs if was}

    def origin(self, path: str) -> str:
        return self._origins.get(path, path)

    def formerly(self, select: Callable[[set[str]], set[str]], files: set[str]) -> set[str]:
        """What locked patterns chose of these files, under the names that they had then."""
        chosen = select(set(map(self.origin, files)))
        return {path for path in files if self.origin(path) in chosen}

    def still(self, select: Callable[[set[str]], set[str]], files: set[str]) -> set[str]:
        """What locked patterns choose under both names: a move alone changes no setting."""
        return self.formerly(select, files) & select(files)

    def holding_code(self, files: set[str]) -> set[str]:
        """Without new packages' empty `__init__.py`."""
        markers = (path for path in files if name(path) == "__init__.py")
        new = (p for p in markers if join(self.folder, p) not in self.change.base_files)
        texts = {path: self.change.after(join(self.folder, path)) or b"" for path in new}
        return files - {path for path, text in texts.items() if not re.sub(rb"#.*", b"", text).strip()}

    @cached_property
    def collected(self) -> set[str]:
        """Files of locked tests, and new test modules beside them."""
        locked = {path for path in self.change.baseline.test_files() if path in self.change.candidate.files}
        folders = {parent(path) for path in locked}
        beside = {path for path in self.change.added() if parent(path) in folders and is_test_module(path)}
        return {relative(path, self.folder) for path in locked | beside if is_below(path, self.folder)}

    @cached_property
    def source(self) -> set[str]:
        paths = (path for path in self.python if not is_test(self.change, join(self.folder, path)))
        return {path for path in paths if not is_aside(path)}


def is_test_module(path: str) -> bool:
    return name(path).startswith("test_") or path.endswith("_test.py")


def is_test(change: PythonChange, path: str) -> bool:
    terms = change.contract.terms
    if change.is_named_source(path):
        return False
    in_folder = any(folder and is_below(path, folder) for folder in terms.layout.test_folders)
    return in_folder or is_test_module(path) or change.is_test_side(path)


def is_aside(path: str) -> bool:
    """Python that is neither the product nor its tests."""
    return path in ("setup.py", "noxfile.py") or path.startswith(("docs/", "doc/", "examples/"))


def covered(files: Iterable[str], patterns: Iterable[str], *, anywhere: bool = False) -> set[str]:
    """The files that a glob names, itself or by a folder. With `anywhere`, a bare name counts at any depth."""
    globs = {join(pattern.removeprefix("/")) for pattern in patterns}
    globs |= {glob.replace("**/", "") for glob in globs}

    def hit(path: str) -> bool:
        places = ancestors(path)
        places += [name(place) for place in places] if anywhere else []
        return any(fnmatchcase(place, glob) for glob in globs for place in places)

    return {path for path in files if hit(path)} if globs else set()


def searched(texts: Iterable[str], patterns: Iterable[str]) -> set[str]:
    """What these regular expressions find. One that could take very long is taken to find everything."""
    texts, found = set(texts), set()
    for pattern in patterns:
        if (
            re.search(r"\)[*+{]", pattern)
            or max(len(re.findall(r"[*+?{]", p)) for p in pattern.split("|")) > 6
        ):
            return texts
        try:
            expression = re.compile(pattern)
        except (re.error, RecursionError, OverflowError):
            return texts
        found |= {text for text in texts if expression.search(text[:200])}
    return found
