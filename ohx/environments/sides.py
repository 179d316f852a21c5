"""Each side's environment. The change's is the base's, with the packages and the metadata that it changes."""

import hashlib
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.dependencies import Concern, Provision
from ohx.core.environment import Environment
from ohx.core.errors import Unbuildable, Untrusted
from ohx.environments import metadata
from ohx.environments.difference import needed_by
from ohx.environments.digests import digest_files, walk
from ohx.environments.distributions import Distribution, entry_points, installed
from ohx.environments.drift import Drifted, locked_layers
from ohx.environments.identity import is_left_out
from ohx.environments.installer import Installer
from ohx.environments.intrusions import RUNNER, Intrusion, intrusions
from ohx.environments.layers import Layer
from ohx.environments.recipe import Recipe
from ohx.environments.stack import Stack
from ohx.formats.dependencies.pins import Pin

_MOST_NAMED = 5  # of one package's intrusions


class Changed(Struct, frozen=True):
    whole: Stack  # as a fresh installation would be
    held: Stack  # with the runner and its plugins as locked, and nothing new that starts before the probe
    concerns: Sequence[Concern] = ()
    watched: Collection[str] = ()  # the packages that count as the change's code


def restored(
    environment: Environment,
    recipe: Recipe,
    installer: Installer,
    stat_cache: Path,
) -> Stack:
    """What has gone from the venv is fetched again, and must be the very files that were locked."""
    stack = Stack(environment, tuple(locked_layers(environment)))
    if not isinstance(environment, Drifted) or not environment.gone:
        return stack
    pins = {(pin.name, pin.version): pin for pin in recipe.listed if pin.files or pin.address}
    wanted = [(name, environment.packages[name]) for name in environment.gone]
    cause = f"The checker environment {environment.root} no longer has {', '.join(map(' '.join, wanted))}"
    remedy = "Put it back as it was. If the owner changed it, `ohx accept` locks the new one."
    try:
        layers = installer.all_unpacked(
            [pins.get(each) or Pin(name=each[0], version=each[1]) for each in wanted]
        )
    except Unbuildable as error:
        raise Untrusted("environment-changed", f"{cause}. {error.cause}", remedy) from error
    files = {name: path for layer in layers for name, path in walk("site0", str(layer.site), is_left_out)}
    name = hashlib.sha256(repr(wanted).encode()).hexdigest()
    found = {key.partition("/")[2]: digest for key, digest in digest_files(files, stat_cache / name).items()}
    expected = {key.partition("/")[2]: digest for key, digest in environment.lacking.items()}
    for path in sorted(expected):
        if found.get(path) != expected[path] and not path.endswith("/direct_url.json"):
            raise Untrusted("environment-changed", f"{cause}, and the index has another {path}.", remedy)
    return stack.over(layers)


def changed(
    base: Stack,
    layers: Sequence[Layer],
    lost: Collection[str],
    own_names: Collection[str],
    retired: Collection[str] = (),
) -> Changed:
    """Each of the `layers` is one release that the change gains. Of the `lost`, the locked tests keep the `retired`."""
    before = base.packages()
    gained = {layer: each for layer in layers for each in installed([str(layer.site)])}
    names = {each.name for each in gained.values()}
    fixed = {name for name, each in before.items() if name in RUNNER or _is_only_a_plugin(each)}
    # Without its runner, a change could not even show what else is wrong with it.
    version = base.locked.python_version
    whole = base.without(names | (set(lost) - needed_by(["pytest"], before, version))).over(layers)
    held = base.without((names - fixed) | (set(lost) - set(retired) - needed_by(fixed, before, version)))
    concerns = []
    for layer, package in gained.items():
        name, release = package.name, f"{package.name} {package.version}"
        if name in RUNNER:
            concerns.append(Concern("runner", name, f"The runner changes, to {release}"))
        others = [each for each in whole.layers if each is not layer]
        found = list(_intrusions(layer, before.get(name), others, own_names))
        for each in list({each.what: each for each in found}.values())[:_MOST_NAMED]:
            concerns.append(
                Concern(
                    "plugin" if each.kind == "plugin" else "start-up", name, f"{release} brings {each.what}"
                )
            )
        if name not in fixed:
            held = held.over(*_disarmed(layer, found))
    return Changed(whole, held, concerns, names - fixed)


def files_of(stack: Stack, names: Collection[str], provision: Provision) -> tuple[str, ...]:
    """The modules of these packages, as a run under this provision finds them."""
    site = Path(provision.environment.parts["site0"])
    packages = (each for name, each in stack.packages().items() if name in names)
    return tuple(
        str(site / path) for each in packages for path, _ in each.recorded_files() if path.endswith(".py")
    )


def _is_only_a_plugin(package: Distribution) -> bool:
    """A library that also has a plugin, as anyio has, is code that the project runs. It moves, and is watched."""
    modules = package.entry_points().get(metadata.PLUGINS, {}).values()
    needs_pytest = any(re.match(r"pytest\b(?!-)(?!.*\bextra\b)", line) for line in package.requires())
    return bool(modules) and (
        needs_pytest or package.name.startswith("pytest") or not any("." in each for each in modules)
    )


def _intrusions(
    layer: Layer, old: Distribution | None, others: Sequence[Layer], own_names: Collection[str]
) -> Iterator[Intrusion]:
    files = [name[1:] for name, _ in walk("", str(layer.site), lambda name: name == "/bin")]

    def is_as_before(path: str) -> bool:
        was = old.info.parent / path if old else None
        return was is not None and was.is_file() and was.read_bytes() == (layer.site / path).read_bytes()

    had = old.top_level_names() if old else set()
    taken = {*own_names, *sys.stdlib_module_names} - had
    plugins = old.entry_points().get(metadata.PLUGINS, {}) if old else {}
    return intrusions(layer.site, files, others, taken, is_as_before, plugins)


def _disarmed(layer: Layer, found: Sequence[Intrusion]) -> tuple[list[Layer], dict[str, bytes]]:
    """The package can still be imported, but nothing of it starts by itself or stands in for another."""
    made = {}
    for each in (each for each in found if each.kind == "plugin"):
        groups = entry_points((layer.site / each.path).parent)
        made[each.path] = metadata.entry_points_text(
            {k: v for k, v in groups.items() if k != metadata.PLUGINS}
        ).encode()
    return [replace(layer, left_out=frozenset(each.path for each in found))], made
