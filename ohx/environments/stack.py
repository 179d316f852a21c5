"""The locked environment, with packages taken out and others laid over it."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from ohx.core.dependencies import Provision
from ohx.core.environment import Environment, OwnPackage
from ohx.environments import metadata
from ohx.environments.cache import cached, discard
from ohx.environments.distributions import Distribution, installed
from ohx.environments.layers import Layer, is_as_planned, layout, site_folder, write_venv
from ohx.environments.own import script_names


class Stack(Struct, frozen=True):
    locked: Environment
    layers: tuple[Layer, ...]
    made: Mapping[str, bytes] = {}

    def packages(self) -> dict[str, Distribution]:
        found: dict[str, Distribution] = {}
        for layer in reversed(self.layers):
            there = installed([str(layer.site)])
            found |= {each.name: each for each in there if each.info.name not in layer.left_out}
        return found

    def without(self, names: Collection[str]) -> "Stack":
        def cut(layer: Layer) -> Layer:
            there = [each for each in installed([str(layer.site)]) if each.info.name not in layer.left_out]
            going = [each for each in there if each.name in names]
            if not going:
                return layer
            paths = {path for each in going for path, _ in each.recorded_files()}
            # Old namespace packages each have a copy of one `__init__.py`.
            paths -= {path for each in there if each not in going for path, _ in each.recorded_files()}
            scripts = {Path(path).name for path in paths if re.match(r"(\.\./)*bin/[^/]+$", path)}
            inside = {path for path in paths if not path.startswith("..")} | {
                each.info.name for each in going
            }
            return replace(
                layer, left_out=layer.left_out | inside, scripts_left_out=layer.scripts_left_out | scripts
            )

        return replace(self, layers=tuple(map(cut, self.layers)))

    def over(self, layers: Sequence[Layer], made: Mapping[str, bytes] = {}) -> "Stack":
        return replace(self, layers=(*layers, *self.layers), made={**self.made, **made})

    def with_metadata(self, own: OwnPackage, locked: OwnPackage) -> "Stack":
        """The project's modules stay as they were installed, since runs import them from the tree."""
        infos = [
            each for layer in self.layers for each in installed([str(layer.site)]) if each.name == own.name
        ]
        text = infos[0].metadata() if infos else metadata.declared_metadata(own.name, own.version, {})
        text = re.sub(r"(?m)^Version: .*", f"Version: {own.version}", text, count=1)
        info = metadata.info_folder(own.name, own.version)
        made = {
            f"{info}/METADATA": text.encode(),
            f"{info}/entry_points.txt": metadata.entry_points_text(own.entry_points).encode(),
        }
        made |= {f"../bin/{name}": body for name, body in metadata.scripts(own.entry_points)}
        layers = (
            replace(
                layer,
                left_out=layer.left_out | {each.info.name for each in infos},
                scripts_left_out=layer.scripts_left_out | script_names(locked),
            )
            for layer in self.layers
        )
        return Stack(self.locked, tuple(layers), {**self.made, **made})

    def provision(self, cache: Path, hidden: Sequence[str]) -> Provision:
        locked = self.locked
        python, version = Path(locked.parts["python"]), locked.python_version

        def make(root: Path) -> None:
            write_venv(root, layout(root, python, version, self.layers, self.made))

        layers = [(str(each.site), each.left_out, each.scripts_left_out) for each in self.layers]
        inputs = (locked.manifest, locked.root, layers, self.made)
        root = cached(cache, inputs, make)
        if not is_as_planned(root, layout(root, python, version, self.layers, self.made)):
            discard(root)
            cached(cache, inputs, make)
        parts = {label: path for label, path in locked.parts.items() if not label.startswith("site")}
        elsewhere = (str(layer.site) for layer in self.layers if str(layer.site) not in locked.parts.values())
        environment = replace(
            Environment(**{key: asdict(locked)[key] for key in Environment.__struct_fields__}),
            python=str(root / "bin" / "python"),
            root=str(root),
            parts=parts | {"site0": str(root / site_folder(version))},
            readable=(*locked.readable, str(root), *elsewhere),
            packages={n: each.version for n, each in self.packages().items() if n not in locked.own_packages},
        )
        return Provision(environment, hidden=tuple(hidden))
