"""Have uv choose releases for some requirements, as pip would, though uv may build nothing."""

import re
import subprocess
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ohx.core.errors import PythonTooOld, Unbuildable
from ohx.environments.distributions import Distribution
from ohx.environments.indexes import Indexes, release_of
from ohx.environments.metadata import info_folder
from ohx.environments.uv import complaint
from ohx.environments.wheels import AT_ONCE, lacking_wheels, pin_of, pylock, source_archive
from ohx.formats.dependencies.needs import Need
from ohx.formats.dependencies.pins import Download, Pin, from_pylock
from ohx.formats.text import parse_toml
from ohx.formats.uv_lock import MAX_LOCK_BYTES


class Resolver(Struct):
    scratch: Path
    uv: Callable[[Sequence[str], str], subprocess.CompletedProcess[str]]
    python_version: str
    indexes: Indexes
    needs: Sequence[Need]
    wheels: list[Path]  # that no index has: those of requirements with an address, and those built so far
    build: Callable[[Download, str], Path] | None  # None if only wheels will do

    def resolve(self, installed: Sequence[Distribution]) -> list[Pin]:
        """What is `installed` is kept where it fits, and comes back with no files."""
        (self.scratch / "held").mkdir()
        for each in installed:
            _write_stand_in(self.scratch / "held", each)
        held = {(each.name, Version(each.version)) for each in installed}
        pins, tried = self._compile(), set[Pin]()
        # To do without a source archive, uv would silently go back to an old release.
        while self.build and (
            old := self._outdated([p for p in pins if _release(p) not in held and p not in tried])
        ):
            tried.update(old)
            for pin in old:
                with suppress(Unbuildable):
                    self._compile(f"{pin.name}>{pin.version}")
            pins = self._compile()
        local = {_release(pin_of(wheel)): pin_of(wheel) for wheel in self.wheels}
        local |= {release: Pin(name=release[0], version=str(release[1])) for release in held - local.keys()}
        return [
            local.get(_release(pin)) or (pin_of(Path(pin.address)) if pin.address else pin) for pin in pins
        ]

    def _compile(self, *more_limits: str) -> list[Pin]:
        scratch = self.scratch
        lines = [_line(need) for need in self.needs if not need.constraint]
        limits = [_line(need) for need in self.needs if need.constraint and (need.versions or need.source)]
        (scratch / "wanted.in").write_text("\n".join(lines), encoding="utf-8")
        (scratch / "limits.in").write_text("\n".join([*limits, *more_limits]), encoding="utf-8")
        arguments = [
            "pip",
            "compile",
            "wanted.in",
            "-c",
            "limits.in",
            f"--python-version={self.python_version}",
        ]
        arguments += ["--find-links=held", "--output-file=pylock.toml", "--no-sources"]
        while True:
            # uv keeps the versions that its output file has.
            kept = map(pin_of, sorted((scratch / "held").iterdir()))
            (scratch / "pylock.toml").write_text(pylock(kept), encoding="utf-8")
            done = self.uv(
                [*arguments, *(f"--find-links={wheel.parent}" for wheel in self.wheels)], str(scratch)
            )
            if done.returncode == 0:
                lock = parse_toml("pylock.toml", (scratch / "pylock.toml").read_bytes(), MAX_LOCK_BYTES)
                return [pin for pin, _ in from_pylock(lock, str(scratch))]
            wheel = next((each for each in self._built_for(done) if each not in self.wheels), None)
            if wheel is None:
                raise _unresolved(done)
            self.wheels.append(wheel)

    def _outdated(self, pins: Sequence[Pin]) -> list[Pin]:
        def has_a_later_release(pin: Pin) -> bool:
            if any(need.name == pin.name and need.exact for need in self.needs):
                return False
            return any(version > Version(pin.version) for version in self._releases(pin.name, ""))

        with ThreadPoolExecutor(AT_ONCE) as pool:
            return [
                pin for pin, is_old in zip(pins, pool.map(has_a_later_release, pins), strict=True) if is_old
            ]

    def _releases(self, name: str, said: str) -> dict[Version, list[Download]]:
        """Those that the requirements allow. Only uv knows what other packages allow, and says so as it gives up."""
        allowed = SpecifierSet(",".join(str(n.versions) for n in self.needs if n.name == name and n.versions))
        if wanted := re.search(rf"depends on {re.escape(name)}((?:[<>=!~]=?[\w.*+!]*[\w*],?)+)", said):
            allowed &= wanted[1].rstrip(",")
        found: dict[Version, list[Download]] = {}
        for file in (file for index in self.indexes.all() for file in self.indexes.files(index, name)):
            if release := release_of(file.name):
                found.setdefault(release[1], []).append(file)
        return {version: found[version] for version in allowed.filter(found)}

    def _built_for(self, done: subprocess.CompletedProcess[str]) -> Iterator[Path]:
        """uv also names packages of which only old releases lack a wheel, so those come last."""
        if self.build is None:
            return
        releases = {name: self._releases(name, done.stderr) for name in lacking_wheels(done)}
        newest = [(name, max(found), found[max(found)]) for name, found in releases.items() if found]
        for name, version, files in sorted(newest, key=lambda each: len(each[2]) > 1):
            if archive := source_archive(files):
                yield self.build(archive, f"{name} {version}")


def _unresolved(done: subprocess.CompletedProcess[str]) -> Unbuildable:
    cause = f"uv could not resolve the dependencies:\n{complaint(done)}"
    if wanted := re.search(r"does not satisfy Python(>=[\d.]*\d)", done.stderr):
        error = PythonTooOld(cause)
        error.wanted = wanted[1]
        return error
    return Unbuildable(cause)


def _release(pin: Pin) -> tuple[str, Version]:
    return pin.name, Version(pin.version)


def _line(need: Need) -> str:
    """Anything but a plain requirement could be read by uv as an option, a path or an address."""
    with suppress(InvalidRequirement):
        if (
            not need.source
            and not Requirement(str(need)).url
            and re.fullmatch(r"[\w\[\],.<>=!~*+-]+", str(need))
        ):
            return str(need)
    raise Unbuildable(f"{need.path} asks for `{need}`, which ohx cannot install.")


def _write_stand_in(folder: Path, installed: Distribution) -> None:
    """A wheel of the metadata alone, so that the resolver needs neither an index nor a build for this release."""
    info = info_folder(installed.name, installed.version)
    lines = ["Metadata-Version: 2.1", f"Name: {installed.name}", f"Version: {installed.version}"]
    lines += ["Requires-Dist: " + re.sub(r"@\s*\S+", "", line) for line in installed.requires()]
    with zipfile.ZipFile(folder / f"{info.removesuffix('.dist-info')}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", "\n".join([*lines, ""]))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
