"""Which files declare dependencies, and the reader for each."""

import re
from collections.abc import Callable, Collection

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.formats.dependencies import conda, locks, manifests
from ohx.formats.dependencies.needs import MAIN, UNREADABLE, DependencyFiles, Groups, Need
from ohx.formats.dependencies.requirements import read_file
from ohx.formats.dependencies.setup_py import noxfile, setup_py


class Kind(Struct, frozen=True):
    names: str  # a pattern for the end of a path
    reader: Callable[[DependencyFiles, str, bytes], Groups]
    usual: bool = True  # its tool reads a file of this name without being told to

    def read(self, files: DependencyFiles, path: str) -> Groups:
        """A file that cannot be read is compared by its bytes."""
        if (content := files.read(path)) is None:
            return {}
        try:
            return self.reader(files, path, content)
        # The readers take a file's shape on trust, so a wrong shape arrives as one of these.
        except (SetupError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
            digests = " ".join(files.digest(read) for read in sorted(files.asked))
            return {MAIN: [Need(path=path, name=UNREADABLE, index=digests)]}


def _requirements(files: DependencyFiles, path: str, content: bytes) -> Groups:
    return {MAIN: read_file(files, path)}


_WORD = r"([^/]*[-_.])?(requirements?|reqs|constraints?)([-_.][^/]*)?"
_KINDS = (
    Kind(r"uv\.lock", locks.uv),
    Kind(r"(poetry|pdm)\.lock|pylock\.toml", locks.toml),
    Kind(r"pylock\.[^/]+\.toml|pdm[-.][^/]+\.lock", locks.toml, usual=False),
    Kind(r"Pipfile\.lock", locks.pipenv),
    Kind(r"pixi\.lock|([^/]+\.)?conda-lock\.ya?ml", conda.lock),
    Kind(r"pyproject\.toml", manifests.pyproject),
    Kind(r"setup\.cfg", manifests.setup_cfg),
    Kind(r"setup\.py", setup_py),
    Kind(r"(hatch|uv)\.toml", manifests.tool_file),
    Kind(r"noxfile\.py", noxfile),
    Kind(r"Pipfile", manifests.pipfile),
    Kind(r"tox\.(ini|toml)", manifests.tox),
    Kind(r"\.python-version", manifests.python_version),
    Kind(r"pixi\.toml", conda.pixi),
    Kind(r"environment\.ya?ml", conda.environment),
    Kind(r"([^/]*[-_.])?(environment|env|conda)([-_.][^/]*)?\.ya?ml", conda.environment, usual=False),
    Kind(r"requirements\.(txt|in|lock)|conda-[^/]+\.lock", _requirements),
    Kind(rf"({_WORD}(/.+)?|requirements[^/]*)\.(txt|in|lock|pip)", _requirements, usual=False),
)
UNNAMED = Kind(r".+\.(txt|in|pip)", _requirements, usual=False)  # known only by what it holds
_ANY = re.compile(
    "(?:^|/)(?:" + "|".join(f"(?P<kind{n}>{kind.names})" for n, kind in enumerate(_KINDS)) + ")$"
)


def holds_requirements(files: DependencyFiles, path: str, installed: Collection[str]) -> bool:
    """Whether every line is a requirement, and they are about the installed packages, unlike a list of words."""
    if not re.search(rb"[=~>]=|[<>] ?\d|pytest", (files.read(path) or b"").replace(b"\0", b"")):
        return False
    needs = [need for need in UNNAMED.read(files, path).get(MAIN, []) if need.name]
    if not all(re.fullmatch(r"[a-z0-9-]+", need.name) for need in needs):
        return False
    names = {need.name for need in needs}
    limited = any(need.versions and need.name in installed for need in needs)
    return limited or ("pytest" in names and all(name in installed for name in names))


def may_name_dependencies(path: str) -> bool:
    """A requirements file can include one of any name, or name an archive in the repository."""
    return kind_of(path) is not None or path.endswith((".txt", ".in", ".pip", ".whl", ".tar.gz"))


def kind_of(path: str) -> tuple[Kind, str] | None:
    """The kind, and the folder that the file is about: for `a/requirements/dev.txt` that is `a`."""
    found = _ANY.search(path)
    if found is None or found.lastgroup is None:
        return None
    return _KINDS[int(found.lastgroup.removeprefix("kind"))], path[: found.start()]
