"""Go's module files: `go.mod`, `go.work`, `go.sum` and `vendor/modules.txt`."""

import re
from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from ohx.core.paths import ancestors, join, parent

Reader = Callable[[str], bytes | None]
# Go's build cache misses an edit of one of these if cgo includes it from another folder.
C_FILES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".c", ".cc", ".cpp", ".cxx")
_WORD = re.compile(r'//.*|"(?:[^"\\]|\\.)*"|`[^`]*`|[()\[\]{},]|(?:(?!//)[^\s()\[\]{},])+')


class Target(Struct, frozen=True):
    """A module at a version, or a folder."""

    path: str
    version: str = ""

    def __str__(self) -> str:
        return f"{self.path} {self.version}".strip()


class ModuleFile(Struct, frozen=True):
    """A `go.mod` or a `go.work`. Its folders are given from the top of the repository."""

    name: str
    requires: dict[str, str]  # module -> version
    replaces: dict[Target, Target]  # one with no version on the right is a folder
    uses: tuple[str, ...]
    language: tuple[int, ...]  # the major and minor version of Go in which its code is read


def read_module_file(read: Reader, path: str) -> ModuleFile:
    """What is malformed is passed over, since `go` refuses such a file."""
    lines = _directives((read(path) or b"").decode(errors="replace"))
    replaces = {}
    for words in lines["replace"]:
        arrow = words.index("=>") if "=>" in words else 0
        if arrow in (1, 2) and len(words) - arrow in (2, 3):
            new = Target(*words[arrow + 1 :])
            replaces[Target(*words[:arrow])] = new if new.version else Target(join(parent(path), new.path))
    return ModuleFile(
        name=next((words[0] for words in lines["module"]), ""),
        requires={words[0]: words[1] for words in lines["require"] if len(words) == 2},
        replaces=replaces,
        uses=tuple(join(parent(path), words[0]) for words in lines["use"]),
        language=tuple(map(int, re.findall(r"\d{1,9}", next((w[0] for w in lines["go"]), "1.16"))[:2])),
    )


def workspace_of(read: Reader, folder: str) -> str | None:
    """The nearest `go.work`, if it uses the module in this folder."""
    paths = (join(above, "go.work") for above in ancestors(folder))
    nearest = next((path for path in paths if read(path) is not None), None)
    return nearest if nearest and folder in read_module_file(read, nearest).uses else None


def is_outside(folder: str) -> bool:
    return folder.startswith(("/", "../")) or folder == ".."


def read_sums(content: bytes) -> dict[Target, set[str]]:
    """The hash of a module's `go.mod` is under its version with `/go.mod`."""
    sums = defaultdict(set)
    for words in map(str.split, content.decode(errors="replace").splitlines()):
        if len(words) == 3:
            sums[Target(words[0], words[1])].add(words[2])
    return dict(sums)


def read_vendored(read: Reader, vendor: str) -> dict[str, Target]:
    """Each module of a vendor folder -> what it says that it is a copy of."""
    found: dict[str, Target] = {}
    for line in (read(join(vendor, "modules.txt")) or b"").decode(errors="replace").splitlines():
        match line.split():
            case ["#", module, *_, "=>", folder]:
                found.setdefault(module, Target(join(parent(vendor), folder)))
            case ["#", module, *_, "=>", other, version]:
                found.setdefault(module, Target(other, version))
            case ["#", module, version]:
                found.setdefault(module, Target(module, version))
    return found


def _directives(text: str) -> dict[str, list[list[str]]]:
    found: dict[str, list[list[str]]] = defaultdict(list)
    block = None
    for line in text.split("\n"):
        words = [_unquoted(word) for word in _WORD.findall(line) if not word.startswith("//")]
        if words == [")"]:
            block = None
        elif block and words:
            found[block].append(words)
        elif words[1:] == ["("]:
            block = words[0]
        elif len(words) > 1 and words[1] != "(":
            found[words[0]].append(words[1:])
    return found


def _unquoted(word: str) -> str:
    if len(word) < 2 or word[0] not in '"`':
        return word
    try:
        return word[1:-1].encode().decode("unicode_escape") if "\\" in word else word[1:-1]
    except UnicodeDecodeError:
        return word
