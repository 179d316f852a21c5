"""The build tags with which the project's own commands run tests that plain `go test` leaves out."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.paths import is_below, join
from ohx.core.results import Result, TestId
from ohx.core.runs import Selection
from ohx.core.tree import Tree
from ohx.formats.values import flags
from ohx.suites.go.files import Module
from ohx.suites.suite import Locking

_CONSTRAINT = re.compile(rb"^//(?:go:build| *\+build)[ \t](.*)", re.MULTILINE)
_TEST = re.compile(rb"^func\s+(?!TestMain\b)((?:Test|Fuzz|Example)[^\s(]*)\s*\(", re.MULTILINE)
_TAG = re.compile(r"[\w.]+")


class Tagged(Struct, frozen=True):
    """One set of tags that a command passes."""

    tags: str  # as `-tags` takes them
    origin: str
    files: frozenset[str]  # the test files whose constraints name one. Only `go` can say if they hold.
    within: tuple[str, ...]  # the folders of the packages that are tested with them


def tagged(module: Module, locking: Locking, taken: Collection[str]) -> Iterator[Tagged]:
    """`taken` are the test files that another suite has, and it may grow between two answers."""
    wanted = {
        path: set(_TAG.findall(b" ".join(lines).decode(errors="replace")))
        for path in module.test_files(locking.tracked)
        if path not in taken and (lines := _CONSTRAINT.findall(locking.read(path)))
    }
    origins, places = dict[frozenset[str], str](), defaultdict[frozenset[str], set[str]](set)
    for call in locking.commands("go test", module.folder) if wanted else ():
        if is_below(call.folder, module.folder) or is_below(module.folder, call.folder):
            origins.setdefault(tags := _tags_in(call.arguments), call.path)
            places[tags] |= _folders_in(call.arguments, call.folder)
    for tags, origin in origins.items():
        within = tuple(sorted(places[tags]))
        near = (path for path in wanted if any(is_below(path, folder) for folder in within))
        files = frozenset(path for path in near if wanted[path] & tags and path not in taken)
        if tests_in(files, locking):
            yield Tagged(",".join(sorted(tags)), f"found in {origin}", files, within)


def limited(selection: Selection, module: Module, within: Collection[str], tree: Tree) -> Selection:
    """With its tags, a package that the project never tests so may well fail."""
    if selection.tests is not None or any(is_below(module.folder, folder) for folder in within):
        return selection
    files = module.test_files(tree) if selection.files is None else selection.files
    return replace(selection, files=tuple(f for f in files if any(is_below(f, folder) for folder in within)))


def tests_in(files: Collection[str], locking: Locking) -> tuple[Result, ...]:
    """As a selection names them."""
    return tuple(
        Result(TestId("", name.decode(errors="replace")), path, "unfinished")
        for path in sorted(files)
        for name in _TEST.findall(locking.read(path))
    )


def _tags_in(arguments: Collection[str]) -> frozenset[str]:
    """The last `-tags` counts. A tag that only a variable gives is not known."""
    words = ["--" + word.lstrip("-") if word.startswith("-") else word for word in arguments]
    given = dict(flags(words, frozenset({"--tags"}))[0]).get("--tags", "")
    return frozenset(filter(_TAG.fullmatch, re.split(r"[, ]", given)))


def _folders_in(arguments: Collection[str], folder: str) -> set[str]:
    """Where its packages are. If it names none by a path, they may be anywhere."""
    paths = (word.removesuffix("...") for word in arguments if word == "." or word.startswith("./"))
    return {join(folder, path) for path in paths} or {""}
