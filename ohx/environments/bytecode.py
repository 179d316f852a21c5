"""Bytecode from the trusted baseline run. No `__pycache__`, and nothing from a candidate's run, is read."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from ohx.core.codec import encode
from ohx.core.environment import Environment
from ohx.environments.digests import digest_files, walk
from ohx.suites.pytest import probe_files


def _under(prefix: Path, path: str | Path) -> Path:
    return prefix / os.fspath(path).lstrip("/")


def _outermost(environment: Environment) -> list[tuple[str, Path]]:
    folders = [(label, Path(path)) for label, path in environment.parts.items() if os.path.isdir(path)]
    return [
        (label, folder)
        for label, folder in folders
        if not any(other in folder.parents for _, other in folders)
    ]


class Bytecode:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def find(cls, cache: Path, stat_cache: Path, digest: str | None) -> "Bytecode | None":
        """The cached bytecode, if it is still what the contract names."""
        if digest is None or not (cache / digest).is_dir():
            return None
        return cls(cache / digest) if _digest(cache / digest, stat_cache / digest) == digest else None

    def offer(
        self, prefix: Path, environment: Environment, tree: Path, usable: Callable[[str], bool]
    ) -> None:
        """Fill a run's bytecode folder. `usable` says whether a source file is the baseline's."""
        for name, path in walk("", str(self.folder / "tree"), lambda _: False):
            folder, _, file = name[1:].rpartition("/")
            if file and usable(os.path.join(folder, file.partition(".")[0] + ".py")):
                (target := _under(prefix, tree) / folder).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target / file)
        for label, part in (*_outermost(environment), (probe_files.label(), prefix.parent / "probe")):
            if (self.folder / label).is_dir() and not (link := _under(prefix, part)).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.folder / label)


def seed(prefix: Path, environment: Environment, warm: Path) -> None:
    """Start a baseline run from bytecode that a run without any project's code compiled."""
    for label, part in (*_outermost(environment), (probe_files.label(), prefix.parent / "probe")):
        if (warm / label).is_dir():
            shutil.copytree(
                warm / label, _under(prefix, part), copy_function=shutil.copyfile, dirs_exist_ok=True
            )


def keep(prefix: Path, environment: Environment, tree: Path, cache: Path) -> str | None:
    """Move what a trusted run compiled into the cache. Returns its digest, which is its name there."""
    places = [*_outermost(environment), ("tree", tree), (probe_files.label(), prefix.parent / "probe")]
    try:
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (draft := Path(scratch) / "draft").mkdir()
            for label, place in places:
                for source in _plain_files(prefix, _under(prefix, place)):
                    target = draft / label / source.relative_to(_under(prefix, place))
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, target)
                    source.unlink()
            for folder, _, files in os.walk(draft):
                # The sandbox may run as another user; the store around this folder stays private.
                os.chmod(folder, 0o755)
                for file in files:
                    os.chmod(os.path.join(folder, file), 0o644)
            digest = _digest(draft, Path(scratch) / "stat")
            if not (cache / digest).exists():
                draft.rename(cache / digest)
            return digest
    except OSError:
        return None  # Without it runs are only slower.


def _plain_files(prefix: Path, top: Path) -> Iterable[Path]:
    """The run wrote this folder, so no link in it is followed."""
    if top.resolve() != prefix.parent.resolve() / top.relative_to(prefix.parent):
        return []
    paths = (Path(folder, file) for folder, _, files in os.walk(top) for file in files)
    return [path for path in paths if path.suffix == ".pyc" and not path.is_symlink() and path.is_file()]


def _digest(folder: Path, stat_cache: Path) -> str:
    files = dict(walk("", str(folder), lambda _: False))
    return hashlib.sha256(encode(digest_files(files, stat_cache))).hexdigest()
