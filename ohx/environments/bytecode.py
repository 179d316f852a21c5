"""Bytecode from the trusted baseline run. No `__pycache__`, and nothing from a candidate's run, is read."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ohx.core.codec import encode
from ohx.core.environment import Environment
from ohx.environments.digests import digest_files, walk

_KEPT = (".pyc", ".gz")  # The probe lays Hypothesis's tables of Unicode beside its bytecode.


def find_bytecode(cache: Path, stat_cache: Path, digest: str | None) -> Path | None:
    """The cached bytecode, if it is still what the contract names."""
    if digest is None or not (cache / digest).is_dir():
        return None
    return cache / digest if _digest(cache / digest, stat_cache / digest) == digest else None


def merged(cache: Path, digests: Sequence[str]) -> str | None:
    """One entry of the cache with what several baselines compiled."""
    if len(digests) < 2:
        return next(iter(digests), None)
    try:
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch) / "draft"
            for digest in reversed(digests):
                shutil.copytree(cache / digest, draft, dirs_exist_ok=True)
            digest = _digest(draft, Path(scratch) / "stat")
            if not (cache / digest).exists():
                draft.rename(cache / digest)
            return digest
    except OSError:
        return digests[0]


class RunBytecode:
    """The folder in which one run's Python looks for bytecode. It mirrors the paths of the sources."""

    def __init__(self, prefix: Path, environment: Environment, tree: Path, probe_label: str) -> None:
        self.prefix, self._tree = prefix, self._under(prefix, tree)
        parts = (*_outermost(environment), (probe_label, prefix.parent / "probe"))
        self._libraries = {label: self._under(prefix, part) for label, part in parts}

    @staticmethod
    def _under(prefix: Path, path: Path) -> Path:
        return prefix / os.fspath(path).lstrip("/")

    def offer(self, cached: Path, is_usable: Callable[[str], bool]) -> None:
        """`is_usable` says whether a source file of the tree is the baseline's."""
        for name, path in walk("", str(cached / "tree"), lambda _: False):
            folder, _, file = name[1:].rpartition("/")
            if file and is_usable(os.path.join(folder, file.partition(".")[0] + ".py")):
                (self._tree / folder).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, self._tree / folder / file)
        for label, link in self._libraries.items():
            if label and (cached / label).is_dir() and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(cached / label)

    def seed(self, warm: Path) -> None:
        """A baseline gets copies, since it adds to them."""
        for label, folder in self._libraries.items():
            if (warm / label).is_dir():
                shutil.copytree(warm / label, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)

    def keep(self, cache: Path) -> str | None:
        """Move what a trusted run compiled into the cache. Returns its digest, which is its name there."""
        try:
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                (draft := Path(scratch) / "draft").mkdir()
                for label, folder in (*self._libraries.items(), ("tree", self._tree)):
                    for source in _plain_files(self.prefix, folder):
                        target = draft / label / source.relative_to(folder)
                        target.parent.mkdir(parents=True, exist_ok=True)
                        shutil.copyfile(source, target)
                        source.unlink()
                for current, _, files in os.walk(draft):
                    # The sandbox may run as another user; the store around this folder stays private.
                    os.chmod(current, 0o755)
                    for file in files:
                        os.chmod(os.path.join(current, file), 0o644)
                digest = _digest(draft, Path(scratch) / "stat")
                if not (cache / digest).exists():
                    draft.rename(cache / digest)
                return digest
        except OSError:
            return None  # Without it runs are only slower.


def _outermost(environment: Environment) -> list[tuple[str, Path]]:
    folders = [(label, Path(path)) for label, path in environment.parts.items() if os.path.isdir(path)]
    return [
        (label, folder)
        for label, folder in folders
        if not any(other in folder.parents for _, other in folders)
    ]


def _plain_files(prefix: Path, top: Path) -> Iterable[Path]:
    """The run wrote this folder, so no link in it is followed."""
    if top.resolve() != prefix.parent.resolve() / top.relative_to(prefix.parent):
        return []
    paths = (Path(folder, file) for folder, _, files in os.walk(top) for file in files)
    return [path for path in paths if path.suffix in _KEPT and not path.is_symlink() and path.is_file()]


def _digest(folder: Path, stat_cache: Path) -> str:
    files = dict(walk("", str(folder), lambda _: False))
    return hashlib.sha256(encode(digest_files(files, stat_cache))).hexdigest()
