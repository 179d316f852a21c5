"""The build tags with which the project's own commands run tests that plain `go test` leaves out."""

import re
from collections.abc import Collection, Iterator

from msgspec import Struct

from ohx.core.paths import is_below
from ohx.core.results import Result, TestId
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


def tagged(module: Module, locking: Locking, taken: Collection[str]) -> Iterator[Tagged]:
    """`taken` are the test files that another suite has, and it may grow between two answers."""
    wanted = {
        path: set(_TAG.findall(b" ".join(lines).decode(errors="replace")))
        for path in module.test_files(locking.tracked)
        if path not in taken and (lines := _CONSTRAINT.findall(locking.read(path)))
    }
    seen = set()
    for call in locking.commands("go test", module.folder) if wanted else ():
        tags = _tags_in(call.arguments)
        is_near = is_below(call.folder, module.folder) or is_below(module.folder, call.folder)
        files = frozenset(path for path, named in wanted.items() if named & tags and path not in taken)
        if is_near and tags not in seen and tests_in(files, locking):
            seen.add(tags)
            yield Tagged(",".join(sorted(tags)), f"found in {call.path}", files)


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
