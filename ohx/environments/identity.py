"""The environment's identity: a digest of every file that a test run could load from it."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from ohx.core.environment import Environment
from ohx.core.errors import Untrusted
from ohx.environments.digests import digest_files, file_digest, walk
from ohx.environments.distributions import installed, sites

# Runs never read `__pycache__`: they have a bytecode folder of their own.
_LEFT_OUT = re.compile(
    r".*/__pycache__|scripts/(de)?[aA]ctivate[^/]*"
    r"|stdlib/(site-packages|dist-packages|test|idlelib|ensurepip|config-[^/]*)"
    r"|site\d+/[^/]*\.dist-info/(RECORD|INSTALLER|REQUESTED|uv_\w+\.json)"
)
_NAMED = 8


def is_left_out(name: str) -> bool:
    return _LEFT_OUT.fullmatch(name) is not None


def manifest(environment: Environment, cache: Path) -> dict[str, str]:
    """label/path -> digest. The project's own version is left out: a version bump reinstalls it."""
    own = [d for d in installed(sites(environment)) if d.name in environment.own_packages]
    versions = [spelling for d in own for spelling in (d.version, re.sub(r"\W", "_", d.version))]
    own_info = {d.info.name for d in own}
    files = {}
    for label, part in environment.parts.items():
        for name, path in walk(label, part, is_left_out):
            folder, _, file = name.partition("/")[2].partition("/")
            if folder in own_info and file != "entry_points.txt":
                continue
            own_file = folder in own_info or folder.startswith("__editable__")
            files[_without(name, versions) if own_file else name] = path
    # Scripts and editable installs spell out where the environment and the repository are.
    places = [environment.root]
    if environment.root_in_repository:
        places.append(environment.root.removesuffix("/" + environment.root_in_repository))

    def digester(name: str, path: str) -> str:
        editable = "/__editable__" in name
        if not (name.startswith("scripts/") or editable or name.endswith(".pth")):
            return file_digest(name, path)
        content = Path(path).read_bytes().decode("latin-1")
        spellings = [os.fsencode(place).decode("latin-1") for place in places]
        return hashlib.sha256(
            _without(content, spellings + (versions if editable else [])).encode("latin-1")
        ).hexdigest()

    cache_name = hashlib.sha256(os.fsencode("\0".join(places))).hexdigest()
    return digest_files(files, cache / cache_name, digester)


def confirm(
    locked: Environment,
    expected: Mapping[str, str],
    top: Path,
    cache: Path,
    drifted: Callable[[Environment, Mapping[str, str]], Environment | None],
) -> Environment:
    """The environment to run in, if it has the locked content: where it was, or moved with the repository.

    `drifted` is given any other content, and may know how runs can still get the locked one.
    """
    choices = [locked]
    if locked.root_in_repository and (here := str(top / locked.root_in_repository)) != locked.root:
        choices.append(moved(locked, here))
    refusal = Untrusted(
        "environment-changed",
        f"The checker environment {locked.root} is gone.",
        "Create it again with the same packages, or let the owner lock another with `ohx accept`.",
    )
    for choice in (choice for choice in choices if os.path.exists(choice.python)):
        found = manifest(choice, cache)
        versions = {(each.name, each.version) for each in installed(sites(choice))} if choice.own else set()
        if found == expected and all((each.name, each.version) in versions for each in choice.own):
            return choice
        if usable := drifted(choice, found):
            return usable
        refusal = Untrusted(
            "environment-changed",
            f"The checker environment {choice.root} changed after locking: "
            f"{_difference(choice, expected, found)}.",
            "Put it back as it was. If the owner changed it, `ohx accept` locks the new one.",
        )
    raise refusal


def package_changes(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    changes = {}
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old != new:
            words = f"{new} added" if old is None else f"{old} removed" if new is None else f"{old} -> {new}"
            changes[name] = f"{name} {words}"
    return changes


def _difference(environment: Environment, before: Mapping[str, str], after: Mapping[str, str]) -> str:
    present = [d for d in installed(sites(environment)) if d.name not in environment.own_packages]
    packages = package_changes(environment.packages, {d.name: d.version for d in present})
    names = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    if packages:
        # Their files are explained. Any other that was edited or added is still named.
        explained = {os.path.basename(p) if p.startswith("..") else p
                     for d in present if d.name in packages for p, _ in d.recorded_files()}  # fmt: skip
        names = [name for name in names if name in after and name.partition("/")[2] not in explained]
    words = list(packages.values())
    for name in names[:_NAMED]:
        state = "added" if name not in before else "removed" if name not in after else "edited"
        words.append(f"{name.partition('/')[2] or name} {state}")
    more = len(packages) + len(names) - _NAMED
    return ", ".join(words[:_NAMED]) + (f" and {more} more" if more > 0 else "")


def moved(environment: Environment, root: str) -> Environment:
    def move(path: str) -> str:
        inside = Path(path).is_relative_to(environment.root)
        return root + path[len(environment.root) :] if inside else path

    return replace(
        environment,
        root=root,
        python=move(environment.python),
        parts={label: move(path) for label, path in environment.parts.items()},
        readable=tuple(map(move, environment.readable)),
    )


def _without(text: str, spellings: Iterable[str]) -> str:
    for spelling in filter(None, spellings):
        text = text.replace(spelling, "*")
    return text
