"""What one side's files say about a folder's packages, without anything that could start a program."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ohx.core.codec import encode
from ohx.core.paths import ancestors, is_below, join, name, parent
from ohx.environments.recipe import ProjectFiles
from ohx.formats.globs import covers
from ohx.formats.node_locks import LISTS, Lock, Package, is_archive, places_in, read_json, read_lock
from ohx.formats.text import Unreadable
from ohx.formats.yaml_text import parse_yaml

MANIFEST, MODULES, WORKSPACE = "package.json", "node_modules", "pnpm-workspace.yaml"
PNPM_LOCK = "pnpm-lock.yaml"
_LOCKS = (PNPM_LOCK, "npm-shrinkwrap.json", "package-lock.json")
_OTHER_LOCKS = ("yarn.lock", "bun.lock", "bun.lockb")
_FIELDS = (*LISTS, "peerDependenciesMeta", "dependenciesMeta", "overrides", "resolutions", "workspaces")
# Only settings that choose releases and lay them out. Others name programs, hooks and folders to write in.
_SETTINGS = (
    *("packages", "catalog", "catalogs", "overrides", "packageExtensions", "patchedDependencies"),
    *("ignoredOptionalDependencies", "autoInstallPeers", "excludeLinksFromLockfile", "legacyPeerDeps"),
    *("nodeLinker", "shamefullyHoist", "hoist", "hoistPattern", "publicHoistPattern", "dedupePeers"),
    *("linkWorkspacePackages", "injectWorkspacePackages", "peersSuffixMaxLength"),
)
_NPMRC = {re.sub("[A-Z]", lambda capital: "-" + capital[0].lower(), each) for each in _SETTINGS}


class Recipe(Struct, frozen=True, kw_only=True):
    """Paths are from the top of the repository."""

    root: str  # the folder of the workspace, or of the package if it is in none
    members: tuple[str, ...]  # the root too
    lockfile: str  # empty if there is none that ohx can install from
    inputs: dict[str, bytes]  # all that the installer is shown
    registries: dict[str, str]  # that .npmrc names, by its keys
    places: frozenset[Package]  # what the manifests take from elsewhere than a registry
    patches: tuple[str, ...]

    @property
    def digest(self) -> str:
        files = {path: hashlib.sha256(content).hexdigest() for path, content in sorted(self.inputs.items())}
        return hashlib.sha256(encode(files)).hexdigest()

    def lock(self) -> Lock:
        return read_lock(self.lockfile, self.inputs[self.lockfile]) if self.lockfile else Lock()


def read_recipe(folder: str, files: ProjectFiles) -> Recipe:
    home = next((each for each in ancestors(folder) if join(each, MANIFEST) in files.paths), folder)
    root, members = _workspace(home, files)
    has_lock = [path for each in _LOCKS if (path := join(root, each)) in files.paths]
    manifests = {member: _manifest(member, files, bool(has_lock) and member != root) for member in members}
    if not str(_document(join(root, MANIFEST), files).get("packageManager", "pnpm")).startswith("pnpm"):
        has_lock.sort(key=lambda path: name(path) == PNPM_LOCK)
    lockfile = next(iter(has_lock), "")
    workspace = _only(_document(join(root, WORKSPACE), files), _SETTINGS)
    npmrc = dict(_npmrc(files.read(join(root, ".npmrc")) or b""))

    inputs = {join(member, MANIFEST): encode(each) for member, each in manifests.items()}
    inputs[join(root, ".npmrc")] = "".join(f"{key}={value}\n" for key, value in npmrc.items()).encode()
    if workspace:
        import yaml

        inputs[join(root, WORKSPACE)] = yaml.safe_dump(_typed(workspace)).encode()
    settings = _table(manifests[root], "pnpm") | workspace
    patches = tuple(join(root, str(each)) for each in _table(settings, "patchedDependencies").values())
    places = frozenset(
        Package(package, address=local_address(member, place) or place)
        for member, each in (*manifests.items(), (root, settings))
        for field in (*LISTS, "overrides", "resolutions", "catalog", "catalogs")
        for package, place in places_in(_table(each, field))
    )
    local = sorted(each.address.removeprefix("file:") for each in places if each.address.startswith("file:"))
    for linked in (each for each in local if each not in members and join(each, MANIFEST) in files.paths):
        inputs[join(linked, MANIFEST)] = encode(_manifest(linked, files, is_linked=True))
    # By their endings, or naming .npmrc as a patch would show the installer all of it.
    whole = [*filter(is_archive, local), *(each for each in patches if each.endswith((".patch", ".diff")))]
    locks = [lockfile] if lockfile else [join(root, each) for each in _OTHER_LOCKS]
    inputs |= {p: content for p in (*locks, *whole) if (content := files.read(p)) is not None}
    return Recipe(
        root=root,
        members=members,
        lockfile=lockfile,
        inputs=inputs,
        registries={key: value.rstrip("/") for key, value in npmrc.items() if key.endswith("registry")},
        places=places,
        patches=patches,
    )


def local_address(folder: str, place: str) -> str | None:
    """`file:` and a path from the top, if the place is on this machine."""
    found = re.fullmatch(r"(?:file|link|workspace):(.*)|([./~].*|[^:]*\.(?:tgz|tar\.gz|tar))", place)
    if not found:
        return None
    path = found[1] or found[2] or ""
    return "file:" + (path if path.startswith(("/", "~")) else join(folder, path))


def _workspace(home: str, files: ProjectFiles) -> tuple[str, tuple[str, ...]]:
    packages = sorted(parent(p) for p in files.paths if name(p) == MANIFEST and MODULES not in p.split("/"))
    alone: tuple[str, tuple[str, ...]] = (home, (home,))
    for root in ancestors(home):
        listed = _document(join(root, WORKSPACE), files).get("packages")
        listed = listed or _document(join(root, MANIFEST), files).get("workspaces") or []
        listed = listed.get("packages") if isinstance(listed, dict) else listed
        globs = list(map(str, listed)) if isinstance(listed, list) else []
        members = [p for p in packages if p != root and is_below(p, root) and _is_listed(p, root, globs)]
        if home in members:
            return root, (root, *members)
        alone = (home, (home, *members)) if root == home else alone
        if any(join(root, each) in files.paths for each in (*_LOCKS, *_OTHER_LOCKS)):
            break
    return alone


def _is_listed(folder: str, root: str, globs: list[str]) -> bool:
    def matches(glob: str) -> bool:
        return covers(["/" + join(glob.lstrip("!"), MANIFEST)], root, join(folder, MANIFEST))

    found = [glob for glob in globs if matches(glob)]
    return bool(found) and not any(glob.startswith("!") for glob in found)


def _document(path: str, files: ProjectFiles) -> dict[str, Any]:
    content = files.read(path)
    return {} if content is None else (read_json if path.endswith(".json") else parse_yaml)(path, content)


def _manifest(folder: str, files: ProjectFiles, is_linked: bool) -> dict[str, Any]:
    document = _document(path := join(folder, MANIFEST), files)
    if any(not isinstance(document.get(field, {}), dict) for field in LISTS):
        raise Unreadable(path, "a list of dependencies is not an object")
    kept = _only(document, (*_FIELDS, "name", *(("version", "bin") if is_linked else ())))
    return kept | ({"pnpm": _only(_table(document, "pnpm"), _SETTINGS)} if "pnpm" in document else {})


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := document.get(key), dict) else {}


def _only(document: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: document[key] for key in keys if key in document}


def _typed(value: Any) -> Any:
    """Our reader of YAML leaves each scalar as text."""
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    return {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value


def _npmrc(content: bytes) -> Iterator[tuple[str, str]]:
    """A value that names a variable is left out, since it could send a secret away."""
    for line in content.decode(errors="replace").splitlines():
        key, _, value = (part.strip().strip("\"'") for part in line.partition("="))
        is_wanted = key.removesuffix("[]") in _NPMRC or re.fullmatch(r"(@[\w.-]+:)?registry", key)
        if is_wanted and "$" not in value:
            yield key, value
