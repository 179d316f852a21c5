"""Run a package's build backend in the sandbox. What it requires is fetched beforehand, as wheels."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement

from ohx.core.errors import BuildFailed, SetupError
from ohx.environments.interpreter import needed_paths
from ohx.environments.layers import Layer, layout, write_venv
from ohx.formats.text import parse_toml, table
from ohx.formats.values import listed
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Limits, Sandbox

_SCRIPT = Path(__file__).parent / "hooks.py"
_LEGACY = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}
_LIMITS = Limits(seconds=1800, silent_seconds=1800)
# The tree has no tags, so each of the usual plugins is told the version.
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


class Products(Struct, frozen=True):
    """These last as long as the `with` block. The build wrote them, so they may hold links."""

    output: Path
    tree: Path

    def wheel(self) -> Path | None:
        return next((file for file in sorted(self.output.glob("*.whl")) if is_plain(file)), None)


class Builder(Struct, frozen=True):
    sandbox: Sandbox
    python: Path
    python_version: str
    hidden: tuple[Path, ...]
    tools: Callable[[Sequence[str]], Sequence[Layer]]  # installs what a backend requires

    @contextmanager
    def run(
        self, name: str, write: Callable[[Path], object], folder: str, hook: str, version: str = ""
    ) -> Iterator[Products]:
        """`write` fills the tree, in whose `folder` the package lies. `name` is for messages."""
        with run_folder() as scratch:
            write_to = scratch / "tree"
            write_to.mkdir()
            write(write_to)
            system = _LEGACY | _build_system(name, write_to / folder)
            requires = _from_an_index(name, listed(system["requires"]))
            variables = dict.fromkeys(_VERSION_VARIABLES, version) if version else {}
            kind = "editable" if hook == "build_editable" else "wheel"
            self._call(name, scratch, folder, system, f"get_requires_for_build_{kind}", requires, variables)
            requires += _from_an_index(name, _further(scratch / "output" / "requires.json"))
            self._call(name, scratch, folder, system, hook, requires, variables)
            yield Products(scratch / "output", write_to)

    def _call(
        self,
        name: str,
        scratch: Path,
        folder: str,
        system: Mapping[str, Any],
        hook: str,
        requires: Sequence[str],
        variables: Mapping[str, str],
    ) -> None:
        layers = self.tools(requires)
        with run_folder() as tools:
            venv = tools / "venv"
            write_venv(venv, layout(venv, self.python, self.python_version, layers))
            shutil.copyfile(_SCRIPT, script := tools / _SCRIPT.name)
            (output := scratch / "output").mkdir(exist_ok=True)
            paths = map(str, listed(system.get("backend-path")))
            job = Job(
                (
                    str(venv / "bin" / "python"),
                    "-I",
                    "-B",
                    str(script),
                    str(system["build-backend"]),
                    hook,
                    str(output),
                    *paths,
                ),
                scratch,
                scratch / "tree",
                scratch.parent / "repository",
                cwd=folder,
                variables={"PATH": f"{venv / 'bin'}:/usr/local/bin:/usr/bin:/bin", **variables},
                readable=(tools, *needed_paths(self.python), *(layer.site for layer in layers)),
                hidden=self.hidden,
                limits=_LIMITS,
                ledger=False,
            )
            outcome = self.sandbox.run(job, lambda line: True)
        if outcome.status != 0 or output.is_symlink() or (scratch / "tree").is_symlink():
            said = "\n".join(outcome.output.decode(errors="replace").strip().splitlines()[-8:])
            raise BuildFailed(f"{name} does not build in the sandbox:\n{said or outcome.ending}")


def is_plain(file: Path) -> bool:
    """A link could make ohx read a file that the build may not."""
    return file.is_file() and not file.is_symlink() and not file.parent.is_symlink()


def _build_system(name: str, folder: Path) -> dict[str, Any]:
    manifest = folder / "pyproject.toml"
    try:
        content = manifest.read_bytes() if is_plain(manifest) else b""
        return table(parse_toml(manifest.name, content), "build-system") or {}
    except SetupError as error:
        raise BuildFailed(f"{name} does not build: {error.cause}") from error


def _further(file: Path) -> list[str]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[str]) if is_plain(file) else []
    except msgspec.DecodeError:
        return []


def _from_an_index(name: str, lines: Sequence[object]) -> list[str]:
    """A package may not have ohx fetch from an address of its choice, or pass an option to uv."""
    try:
        requirements = [Requirement(str(line)) for line in lines]
    except InvalidRequirement as error:
        raise BuildFailed(f"{name} has a build requirement that is not valid: {error}") from error
    for each in (each for each in requirements if each.url):
        raise BuildFailed(f"To be built, {name} wants {each.name} from an address, and not from an index.")
    return list(map(str, requirements))
