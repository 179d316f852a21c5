"""The interpreter and packages that run the tests, as they were at locking."""

from msgspec import Struct

NATIVE = (".so", ".pyd", ".dylib", ".dll")
# group -> name -> what it points to
EntryPoints = dict[str, dict[str, str]]


class OwnPackage(Struct, frozen=True, omit_defaults=True):
    """A package that is built from the repository, as it was installed."""

    name: str
    folder: str
    version: str
    entry_points: EntryPoints = {}
    as_wheel: bool = False  # the project tests an installed copy, which may lack files of the tree
    omits: tuple[str, ...] = ()  # files of its packages that the installed copy lacked


class Environment(Struct, frozen=True, kw_only=True):
    origin: str  # how it was chosen, in words
    built_by_uv: bool = False
    is_fallback: bool = False  # the project has none here, so this is ohx's own
    shortfall: str = ""  # why it lacks some of what the project asks for
    python: str
    root: str  # the virtual environment, or the interpreter's prefix
    root_in_repository: str | None = None  # lets a moved repository find it again
    parts: dict[str, str]  # label -> each file or folder that the identity covers
    readable: tuple[str, ...]
    python_version: str
    pytest_version: str
    plugins: dict[str, str]  # entry point name -> module
    packages: dict[str, str]  # name -> version, without the project itself
    own_packages: tuple[str, ...] = ()
    own: tuple[OwnPackage, ...] = ()  # the same packages in full; the first format did not keep this
    modules: tuple[str, ...]  # top-level names that it provides, the standard library's too
    manifest: str  # blob: {"label/path": SHA-256}. Its digest is the environment's identity
    irregular: tuple[str, ...] = ()  # files that differed from their package's RECORD at locking
