"""Install releases. uv sees only wheels; a source archive is built in the sandbox."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urldefrag

from msgspec import Struct
from msgspec.structs import replace
from packaging.version import Version

from ohx.core.codec import decode, encode
from ohx.core.errors import BuildFailed, Unbuildable
from ohx.environments import sources
from ohx.environments.backend import Builder, is_plain
from ohx.environments.cache import Caches, cached, discard
from ohx.environments.digests import digest_files, walk
from ohx.environments.distributions import Distribution
from ohx.environments.indexes import Indexes, release_of
from ohx.environments.layers import Layer
from ohx.environments.recipe import ProjectFiles
from ohx.environments.resolver import Resolver
from ohx.environments.uv import complaint, run_uv
from ohx.environments.wheels import AT_ONCE, lacking_wheels, pin_of, pylock, source_archive
from ohx.formats.dependencies.needs import DependencyFiles, Need, named
from ohx.formats.dependencies.pins import Download, Pin, file_name, is_in_repository, is_remote
from ohx.formats.dependencies.requirements import read_lines
from ohx.sandbox.interface import Sandbox


class Machine(Struct, frozen=True):
    caches: Caches
    sandbox: Sandbox
    hidden: tuple[Path, ...]  # from every build


class Installer:
    """For one interpreter, which runs only in the sandbox."""

    def __init__(self, machine: Machine, python: Path, python_version: str, indexes: Indexes) -> None:
        self.indexes, self._caches, self._version = indexes, machine.caches, python_version
        self._python = str(python), python_version
        self.builder = Builder(machine.sandbox, python, python_version, machine.hidden, self._tools)

    def resolve(self, needs: Sequence[Need], installed: Sequence[Distribution] = ()) -> list[Pin]:
        """What is `installed` is kept where it fits, and is not fetched. The answer is cached, so it stays the same."""
        fetched = {
            need: self._wheel_at(Pin(name=need.name, address=need.address)) for need in needs if need.address
        }
        # By name, since uv would fetch whatever address a wheel asks for that was itself given by its address.
        pins = {need: pin_of(wheel) for need, wheel in fetched.items()}
        by_name = {
            need: replace(named(need.path, pin.name, f"=={pin.version}"), extras=need.extras)
            for need, pin in pins.items()
        }
        return self._resolve(
            [by_name.get(need, need) for need in needs], list(fetched.values()), installed, True
        )

    def install(self, pins: Iterable[Pin], *where: str) -> None:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            ready = {pin.name: pin for pin in pool.map(self._located, pins)}
        built: set[str] = set()
        with tempfile.TemporaryDirectory(prefix="ohx-uv-") as scratch:
            while ready:
                Path(scratch, "pylock.toml").write_text(pylock(ready.values()), encoding="utf-8")
                done = self._uv(["pip", "install", "--link-mode=copy", "-r", "pylock.toml", *where], scratch)
                if done.returncode == 0:
                    return
                name = next(iter(lacking_wheels(done)), "")
                if name not in ready or name in built or not (archive := source_archive(ready[name].files)):
                    raise Unbuildable(f"uv could not install the packages:\n{complaint(done)}")
                built.add(name)
                ready[name] = pin_of(self._built(archive, str(ready[name])))

    def unpacked(self, pin: Pin) -> Layer:
        """One release in a folder of its own, which is checked against what was first put there."""

        def digests(root: Path) -> bytes:
            files = dict(walk("", str(root / "site"), lambda _: False))
            return encode(digest_files(files, self._caches("stat") / root.name))

        def make(root: Path) -> None:
            self.install([pin], f"--target={root / 'site'}", f"--python-version={self._version}")
            (root / "site" / ".lock").unlink(missing_ok=True)
            # Cached bytecode goes by its source's time, which must differ between two releases.
            stamp = 1_000_000_000 + int(root.name[:7], 16)
            for _, path in walk("", str(root / "site"), lambda _: False):
                os.utime(path, (stamp, stamp))
            (root / "digests").write_bytes(digests(root))

        root = cached(self._caches("packages"), (pin, self._python), make)
        if (root / "digests").read_bytes() != digests(root):
            discard(root)
            cached(self._caches("packages"), (pin, self._python), make)
        return Layer(root / "site", root / "site" / "bin")

    def all_unpacked(self, pins: Sequence[Pin]) -> list[Layer]:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(self.unpacked, pins))

    def project(self, files: ProjectFiles, folder: str, version: str, *, whole: bool) -> Layer:
        """The project's own package as it would be installed, or else only its metadata."""

        def make(root: Path) -> None:
            hook = "build_wheel" if whole else "prepare_metadata_for_build_wheel"
            with self.builder.run("The project", files.write, folder, hook, version) as built:
                if wheel := built.wheel():
                    return self.install(
                        [pin_of(wheel)], f"--target={root / 'site'}", f"--python-version={self._version}"
                    )
                for name in ("METADATA", "entry_points.txt"):
                    for file in filter(is_plain, built.output.glob(f"*.dist-info/{name}")):
                        (root / "site" / file.parent.name).mkdir(parents=True, exist_ok=True)
                        shutil.copyfile(file, root / "site" / file.parent.name / name)

        root = cached(self._caches("projects"), (files.content, folder, version, whole, self._python), make)
        return Layer(root / "site", root / "site" / "bin")

    def _tools(self, requires: Sequence[str]) -> list[Layer]:
        needs = read_lines(DependencyFiles(lambda path: None, self._version), "A build", requires)
        return self.all_unpacked(self._resolve(needs, [], (), False)) if needs else []

    def _resolve(
        self,
        needs: Sequence[Need],
        wheels: Sequence[Path],
        installed: Sequence[Distribution],
        may_build: bool,
    ) -> list[Pin]:
        def make(root: Path) -> None:
            with tempfile.TemporaryDirectory(prefix="ohx-uv-") as scratch:
                build = self._built if may_build else None
                resolver = Resolver(
                    Path(scratch), self._uv, self._version, self.indexes, needs, [*wheels], build
                )
                (root / "pins").write_bytes(encode(resolver.resolve(installed)))

        held = [(each.name, each.version) for each in installed]
        asked = sorted((str(need), need.constraint) for need in needs)
        inputs = (asked, list(map(str, wheels)), held, self._python, self.indexes.for_uv())
        return decode((cached(self._caches("resolved"), inputs, make) / "pins").read_bytes(), list[Pin])

    def _located(self, pin: Pin) -> Pin:
        """With an address for each of its files."""
        if pin.address:
            return pin_of(self._wheel_at(pin))
        if not pin.version:
            raise Unbuildable(f"The lock gives {pin} neither a version nor an address.")
        if not pin.files or not all(file.url for file in pin.files):
            hashes = {file.sha256 for file in pin.files} - {""}
            listed = (
                file
                for index in ([pin.index] if pin.index else self.indexes.all())
                for file in self.indexes.files(index, pin.name)
            )
            files = (file for file in listed if release_of(file.name) == (pin.name, Version(pin.version)))
            by_name = {file.name: file.sha256 for file in pin.files}
            files = (replace(file, sha256=file.sha256 or by_name.get(file.name, "")) for file in files)
            pin = replace(pin, files=tuple(file for file in files if not hashes or file.sha256 in hashes))
        if any(file.name.endswith(".whl") for file in pin.files):
            return pin
        if archive := source_archive(pin.files):
            return pin_of(self._built(archive, str(pin)))
        raise Unbuildable(f"No index of the project has a file of {pin} that its hashes allow.")

    def _wheel_at(self, pin: Pin) -> Path:
        address = pin.address
        if is_in_repository(address):
            address = self.indexes.from_repository(address).as_uri()
        elif not is_remote(address) and not address.startswith(("git+", "file:")):
            address = Path(address).absolute().as_uri()
        file = Download(name=file_name(address), url=address, sha256=pin.files[0].sha256 if pin.files else "")
        if not file.name.endswith(".whl"):
            return self._built(file, pin.name or file.name)
        fetched = replace(file, url=urldefrag(address)[0])
        return (
            cached(self._caches("wheels"), file, lambda root: self.indexes.download(fetched, root))
            / file.name
        )

    def _built(self, archive: Download, name: str) -> Path:
        def make(root: Path) -> None:
            with tempfile.TemporaryDirectory(prefix="ohx-source-") as scratch:
                if archive.url.startswith("git+"):
                    packed = sources.archive_of_commit(archive.url, Path(scratch))
                else:
                    packed = self.indexes.download(
                        replace(archive, url=urldefrag(archive.url)[0]), Path(scratch)
                    )
                folder, version = sources.subdirectory(archive.url), name.partition(" ")[2] or "0"
                with self.builder.run(
                    name, lambda tree: sources.unpack(packed, tree), folder, "build_wheel", version
                ) as built:
                    if (wheel := built.wheel()) is None:
                        raise BuildFailed(f"Building {name} gave no wheel.")
                    shutil.copyfile(wheel, root / wheel.name)

        expected = release_of(archive.name)
        try:
            wheel = next(cached(self._caches("wheels"), (archive, self._python), make).glob("*.whl"))
        except BuildFailed as error:
            error.package = expected[0] if expected else ""
            raise
        # Or the source of one package could put another, such as the runner, in place.
        if expected and (release_of(wheel.name) or [""])[0] != expected[0]:
            raise BuildFailed(f"Building {name} gave {wheel.name}, which is another package.")
        return wheel

    def _uv(self, arguments: Sequence[str], folder: str) -> subprocess.CompletedProcess[str]:
        more, variables = self.indexes.for_uv()
        # The user's own cache is not used, because a venv's hard links can write into it.
        safe = ["--no-build", f"--cache-dir={self._caches('uv') / 'cache'}"]
        return run_uv([*arguments, *more, *safe], Path(folder), variables=variables)
