"""Fetch the source of a package that has no wheel, without running any of it."""

import io
import os
import shutil
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, urldefrag, urlsplit

from ohx.core.errors import Unbuildable
from ohx.formats.dependencies.pins import without_password

_LARGEST = 4 * 1024**3
_YEAR_2000 = 946_684_800


def subdirectory(address: str) -> str:
    inner = os.path.normpath(parse_qs(urldefrag(address)[1]).get("subdirectory", ["."])[0])
    if inner.startswith(("/", "..")):
        raise Unbuildable(f"{without_password(address)} names a folder outside its archive.")
    return inner


def unpack(archive: Path, tree: Path) -> None:
    """The archive's one top folder becomes the tree."""
    inner = tree.with_name("archive")
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _require_room(archive, sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(inner)
        else:
            with tarfile.open(archive) as packed:
                # Links are left out, so that nothing can be written through one.
                members = [
                    m
                    for m in packed
                    if m.isfile() and not m.name.startswith("/") and ".." not in m.name.split("/")
                ]
                _require_room(archive, sum(member.size for member in members))
                for member in members:
                    (file := inner / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with packed.extractfile(member) or io.BytesIO() as content, file.open("wb") as saved:
                        shutil.copyfileobj(content, saved)
                    file.chmod(0o755 if member.mode & 0o100 else 0o644)
                    # Generated files must stay newer than their sources, and a wheel holds no time before 1980.
                    os.utime(file, (0, min(max(member.mtime, _YEAR_2000), time.time())))
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise Unbuildable(f"{archive.name} cannot be unpacked: {error}") from error
    entries = list(inner.glob("*"))
    tree.rmdir()
    shutil.move(entries[0] if len(entries) == 1 and entries[0].is_dir() else inner, tree)


def archive_of_commit(address: str, folder: Path) -> Path:
    """`address` is `git+URL@revision`. A bare fetch runs no hook and no filter."""
    parts = urlsplit(urldefrag(address)[0].removeprefix("git+"))
    path, _, revision = parts.path.partition("@")
    url, archive = parts._replace(path=path).geturl(), folder / "source.tar"
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "SS" in name
    }
    variables |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_TERMINAL_PROMPT": "0"}
    everything = ("+HEAD:refs/heads/fetched", "+refs/heads/*:refs/remotes/all/*", "+refs/tags/*:refs/tags/*")

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        argv = ["git", f"--git-dir={folder / 'git'}", *arguments]
        return subprocess.run(
            argv, cwd=folder, env=variables, capture_output=True, text=True, errors="replace"
        )

    git("init", "--quiet", "--bare", "--template=")
    done, fetched = git("fetch", "--depth=1", "--", url, revision or "HEAD"), "FETCH_HEAD"
    if done.returncode:  # A server gives no commit by a short id.
        done, fetched = git("fetch", "--", url, *everything), revision
    if not done.returncode:
        done = git("archive", "--prefix=source/", f"--output={archive}", "--end-of-options", fetched)
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2].replace(url, without_password(url))
        raise Unbuildable(f"{without_password(address)} could not be fetched: {said}")
    return archive


def _require_room(archive: Path, size: int) -> None:
    if size > _LARGEST:
        raise Unbuildable(f"{archive.name} unpacks to more than {_LARGEST >> 30} GiB.")
