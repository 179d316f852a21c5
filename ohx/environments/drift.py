"""A developer's venv moves on after locking. Runs can still get exactly the locked packages, and nothing else."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec.structs import asdict

from ohx.core.codec import encode
from ohx.core.environment import Environment
from ohx.core.paths import ancestors
from ohx.environments.distributions import Distribution, installed, sites
from ohx.environments.intrusions import intrusions
from ohx.environments.layers import Layer


class Drifted(Environment, frozen=True, kw_only=True):
    """An environment in which whole packages have come, gone or been replaced since locking."""

    state: str  # a digest of what is there now
    strangers: tuple[str, ...]  # the manifest's names of the files that runs must not see
    lacking: dict[str, str]  # the manifest's entries that must be fetched again
    gone: tuple[str, ...]  # the locked packages that hold those
    extra: tuple[str, ...]  # the packages that were not there at locking


def drift(
    locked: Environment,
    expected: Mapping[str, str],
    found: Mapping[str, str],
    own_names: Collection[str],
    follows_a_change: bool,
) -> Drifted | None:
    """None unless installers explain every difference. One that `follows_a_change` of dependencies may be larger."""
    present = installed(sites(locked))
    own = [each for each in present if each.name in locked.own_packages]
    intact = [each for each in present if locked.packages.get(each.name) == each.version]
    new = [each for each in present if each not in own and each not in intact]
    gone = locked.packages.keys() - {each.name for each in intact}
    if not follows_a_change and (gone or any(_intrudes(locked, each, own_names) for each in new)):
        return None
    differing = {name for name in expected.keys() | found.keys() if expected.get(name) != found.get(name)}
    # A RECORD can be forged, but what it names is only ever left out of the runs.
    of_new, of_intact = ({name for each in group for name in _names(locked, each)} for group in (new, intact))
    of_own = {name for name in differing if locked.own and _is_own(locked, name, own, own_names)}
    if any(name in of_intact or (name in found and name not in of_new) for name in differing - of_own):
        return None
    strangers = (of_new - of_intact | of_own) & found.keys()
    lacking = {name: expected[name] for name in expected.keys() & (differing | strangers) - of_own}
    if (lacking and not gone) or not all(name.startswith(("site", "scripts/")) for name in lacking):
        return None
    return Drifted(
        **asdict(locked),
        state=hashlib.sha256(encode([found, [(each.name, each.version) for each in own]])).hexdigest(),
        strangers=tuple(sorted(strangers)),
        lacking={name: digest for name, digest in lacking.items() if name.startswith("site")},
        gone=tuple(sorted(gone)),
        extra=tuple(each.name for each in new if each.name not in locked.packages),
    )


def locked_layers(environment: Environment) -> list[Layer]:
    """The environment's folders, less all that was not there at locking."""
    strangers = environment.strangers if isinstance(environment, Drifted) else ()
    scripts = Path(environment.python).parent
    # The system's own programs are on every run's path already.
    has_scripts = "scripts" in environment.parts or not scripts.is_relative_to("/usr")
    layers = []
    for label, site in environment.parts.items():
        if label.startswith("site"):
            files = frozenset(_below(label, strangers))
            # The identity leaves out RECORD and its like, which alone would still pass for a package.
            infos = {top for path in files if (top := path.partition("/")[0]).endswith(".dist-info")}
            kept = {
                each.info.name
                for each in installed([site])
                if environment.packages.get(each.name) == each.version
            }
            left_out = files | (infos - kept)
            layers.append(
                Layer(
                    Path(site),
                    scripts if has_scripts else None,
                    left_out,
                    frozenset(_below("scripts", strangers)),
                )
            )
    return layers


def hidden_paths(environment: Environment, expected: Mapping[str, str]) -> list[str]:
    """The outermost paths that hold only strangers. Nobody vouches for those, so a run may not read them either."""
    if not isinstance(environment, Drifted):
        return []
    kept = {above for name in expected.keys() - set(environment.strangers) for above in ancestors(name)}
    outermost = {next(a for a in ancestors(name)[-3::-1] if a not in kept) for name in environment.strangers}
    return [
        os.path.join(environment.parts[label], rest)
        for label, _, rest in (n.partition("/") for n in sorted(outermost))
    ]


def _below(label: str, names: Collection[str]) -> Iterator[str]:
    return (name.partition("/")[2] for name in names if name.startswith(f"{label}/"))


def _names(environment: Environment, package: Distribution) -> Iterator[str]:
    """Its files, as the manifest names them."""
    label = next(label for label, path in environment.parts.items() if path == str(package.info.parent))
    for path, _ in package.recorded_files():
        if not path.startswith(".."):
            yield f"{label}/{path}"
        elif os.path.dirname(os.path.normpath(package.info.parent / path)) == environment.parts.get(
            "scripts"
        ):
            yield f"scripts/{os.path.basename(path)}"


def _is_own(
    environment: Environment, name: str, own: Collection[Distribution], own_names: Collection[str]
) -> bool:
    """Reinstalling the project rewrites these. Runs take its code from the tree, and its metadata from the contract."""
    label, _, path = name.partition("/")
    top = path.partition("/")[0]
    if label == "scripts":
        groups = [*(each.entry_points for each in environment.own), *(each.entry_points() for each in own)]
        return any(path in group.get("console_scripts", ()) for group in groups)
    is_metadata = any(top == each.info.name.replace(each.version, "*") for each in own)
    return label.startswith("site") and (is_metadata or top.removesuffix(".py") in own_names)


def _intrudes(environment: Environment, package: Distribution, own_names: Collection[str]) -> bool:
    """A file that takes the place of a locked one shows as a difference of its own."""
    files = [path for path, _ in package.recorded_files() if not path.startswith("..")]
    others = [Layer(Path(site), left_out=frozenset(files)) for site in sites(environment)]
    return any(intrusions(package.info.parent, files, others, own_names))
