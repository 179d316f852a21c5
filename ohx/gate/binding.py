"""Whether a revision still has the change that was approved. This only looks at files, and runs nothing."""

import ast
import difflib
import functools
import hashlib
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from ohx.core.binding import Binding, BoundFile
from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, name, parent, relative
from ohx.core.tree import Entry
from ohx.formats.python import parse
from ohx.formats.syntax.reader import language_of

Files = Mapping[str, Entry]
Versions = Mapping[str, Entry | None]
Read = Callable[[Entry], bytes]
_IMPORTABLE = (".py", ".pyc", ".so", ".pyd")
_PROSE = (".md", ".rst")
_LARGEST_PATCHED = 1 << 20


def edited_since(
    binding: Binding, files: Files, base: Callable[[], Files | None], read: Read
) -> Iterator[str]:
    """The files that void the approval.

    `base` gives the trusted commit that `files` build on. What that commit changed is not a further edit.
    """

    def is_same_patch(path: str, patch: str) -> bool:
        under = base()
        return under is not None and patch_of(under.get(path), files.get(path), read) == patch

    for path, bound in binding.files.items():
        entry = files.get(path)
        if version_of(entry) != bound.version and not (
            is_same_patch(path, bound.patch) or _only_gained_tests(path, bound, entry, read)
        ):
            yield path
    yield from (path for path in within_reach(binding, files) if not is_same_patch(path, ""))


def merged_in(
    changed: Mapping[str, BoundFile], history: Iterable[tuple[str, Versions, Versions]], read: Read
) -> str | None:
    """The commit that completed the change. `history` is oldest first, with the files after and before.

    Whatever leaves an approval valid must also spend it, and a rebase may bring each file in its own commit.
    """
    awaited = dict(changed)
    for commit, after, before in history:
        awaited = {
            path: bound
            for path, bound in awaited.items()
            if version_of(after[path]) != bound.version
            and patch_of(before[path], after[path], read) != bound.patch
            and not _only_gained_tests(path, bound, after[path], read)
        }
        if not awaited:
            return commit
    return None


def within_reach(binding: Binding, files: Files) -> Iterator[str]:
    """The files that the tests did not run when they were approved, and might now."""
    folders, modules = set(binding.folders), set(binding.modules)
    for path in files.keys() - binding.files.keys() - binding.beside:
        if binding.whole:
            is_reached = not is_prose(path)
        else:
            is_reached = (parent(path), suffix(path)) in binding.patterns or (
                path.endswith(_IMPORTABLE) and _is_imported(path, folders, modules)
            )
        # An import may look for a file and then for a folder of the same name.
        if is_reached or (not binding.whole and _is_below_absent(path, binding)):
            yield path


def _is_below_absent(path: str, binding: Binding) -> bool:
    return any(
        not binding.files[folder].version for folder in ancestors(parent(path)) if folder in binding.files
    )


def _is_imported(path: str, folders: Collection[str], modules: Collection[str]) -> bool:
    """Whether an import that the tests make could find this file, as when it shadows a module."""
    nearest = next((folder for folder in ancestors(parent(path)) if folder in folders), None)
    if nearest is None:
        return False
    parts = [part.partition(".")[0] for part in relative(path, nearest).split("/")]
    return all(part in modules or part == "__init__" for part in parts)


def is_prose(path: str) -> bool:
    return suffix(path) in _PROSE


def suffix(path: str) -> str:
    return posixpath.splitext(name(path))[1]


def version_of(entry: Entry | None) -> str:
    return f"{entry.mode:o} {entry.oid}" if entry else ""


@functools.lru_cache(maxsize=1024)
def patch_of(before: Entry | None, after: Entry | None, read: Read) -> str:
    """A digest of the edits, which stays the same when other parts of the file change.

    Unlike git's patch id, it fixes where each edit is: the same lines in another place give another digest.
    """
    if before == after:
        return ""
    exact = _digest([version_of(before), version_of(after)])
    if before is None or after is None or before.mode != after.mode:
        return exact
    try:
        contents = read(before), read(after)
    except SetupError:
        return exact
    if max(map(len, contents)) > _LARGEST_PATCHED:
        return exact
    old, new = (content.decode("latin-1").split("\n") for content in contents)
    edits = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            first = max(start - 1, 0)
            around = old[first : end + 1]
            places = [
                at for at in range(len(old)) if old[at] == around[0] and old[at : at + len(around)] == around
            ]
            place = (start - first, end - first, places.index(first), len(places))
            edits.append((around, place, new[new_start:new_end]))
    return _digest(edits)


def tests_in(content: bytes) -> list[tuple[str, range]]:
    """The test functions of a Python file, each with the indexes of its lines."""
    module = parse(content)
    classes = [node for node in module.body if isinstance(node, ast.ClassDef)] if module else []
    return [
        (node.name, range(min(n.lineno for n in (node, *node.decorator_list)) - 1, node.end_lineno or 0))
        for scope in filter(None, (module, *classes))
        for node in scope.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")
        if not any("fixture" in ast.dump(decorator) for decorator in node.decorator_list)
    ]


def text_of(content: bytes, tests: Collection[str]) -> str:
    """A digest of a test file without its blank lines, and without any test but these."""
    others = {index for test, lines in tests_in(content) if test not in tests for index in lines}
    kept = (line for index, line in enumerate(content.splitlines()) if index not in others and line.strip())
    return hashlib.sha256(b"\n".join(kept)).hexdigest()


@functools.lru_cache(maxsize=1024)
def _only_gained_tests(path: str, bound: BoundFile, entry: Entry | None, read: Read) -> bool:
    if not bound.text or entry is None or not bound.version.startswith(f"{entry.mode:o} "):
        return False
    content = read(entry)
    if language_of(path):
        from ohx.checks.syntax.gained import Summary, only_gained_tests

        return only_gained_tests(path, Summary(bound.tests, bound.text), content)
    tests = tests_in(content)
    if len(tests) <= len(bound.tests) or text_of(content, bound.tests) != bound.text:
        return False
    # A function whose name the file also uses, such as `tester`, would take the place of what was approved.
    used = {node.id for node in ast.walk(parse(content) or ast.Pass()) if isinstance(node, ast.Name)}
    return used.isdisjoint(test for test, _ in tests if test not in bound.tests)


def _digest(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()
