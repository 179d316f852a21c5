"""Find a change's renames, and rewrite the locked files that the change itself edits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from ohx.core.change import Change
from ohx.core.tree import SYMLINK
from ohx.formats.syntax.reader import language_of, parse, text
from ohx.suites.node.renames.modules import Modules
from ohx.suites.node.renames.pairs import Roots, renames
from ohx.suites.node.renames.rewrite import renamed_words
from ohx.suites.suite import Followed, Suite

if TYPE_CHECKING:
    from tree_sitter import Node

_LARGEST_FILE = 1024 * 1024


def follow(suite: Suite) -> Followed:
    """A test that the change left alone keeps the old names, so it fails as it does under the plain runner."""
    change = suite.change
    code = [
        path for path in change.paths if language_of(path) == suite.language and not _is_link(change, path)
    ]
    of_tests = [path for path in code if suite.is_test_side(path)]
    of_source = [path for path in code if path not in of_tests and path not in change.contract.locked]
    if not all(any(path in change.base_files for path in paths) for paths in (of_tests, of_source)):
        return Followed()
    source, tests = (_sides(change, paths) for paths in (of_source, of_tests))
    found = renames(source, tests)
    modules = Modules(change, source, found)
    files, told = {}, set[str]()
    for path, root in (each for each in tests[0].items() if each[0] in suite.baseline.locked):
        reached = modules.imported(path, root)
        names = {old.name: new for old, new in found.items() if not old.is_member}
        members = {old.name: new for old, new in found.items()}
        edits = list(renamed_words(root, reached, names, members))
        told.update(f"{text(node)} -> {new}" for node, new in edits)
        content = _edited(change.before(path) or b"", edits)
        content = _edited(content, modules.edits(path, parse(path, content)))
        if content != change.before(path):
            files[path] = content
    return Followed(files, tuple(sorted(told.union(modules.followed))))


def _is_link(change: Change, path: str) -> bool:
    return any(
        side[path].mode == SYMLINK for side in (change.base_files, change.candidate.files) if path in side
    )


def _sides(change: Change, paths: list[str]) -> tuple[Roots, Roots]:
    return _roots(change.before, paths), _roots(change.after, paths)


def _roots(read: Callable[[str], bytes | None], paths: Iterable[str]) -> Mapping[str, Node]:
    contents = {path: read(path) for path in paths}
    return {
        p: parse(p, each) for p, each in contents.items() if each is not None and len(each) <= _LARGEST_FILE
    }


def _edited(content: bytes, edits: Iterable[tuple[Node, str]]) -> bytes:
    for node, new in sorted(edits, key=lambda edit: -edit[0].start_byte):
        content = content[: node.start_byte] + new.encode() + content[node.end_byte :]
    return content
