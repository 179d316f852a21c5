"""The files that a plan names."""

import hashlib
import os
from pathlib import Path

from ohx.agent.judge import is_cache
from ohx.core.errors import SetupError
from ohx.formats.text import decode
from ohx.sandbox.view import real
from ohx.trial.plan import File

MOST_BYTES = 64 * 1024 * 1024
_LITTER = (".git", ".DS_Store")


class Sources:
    def __init__(self, given: Path) -> None:
        self.shown = given / "plan.toml" if os.path.isdir(given) else given
        self.path = real(self.shown)
        self.private = {self.path}  # what no arm may see
        self.folders: list[Path] = []  # what arms are handed
        self.contents: dict[str, bytes] = {}  # of those folders, by digest
        # By model. A signed plan cannot tell a `key_variable` that was written from its default.
        self.key_variables: dict[str, str] = {}
        self._handed: dict[Path, str] = {}
        self._secrets: dict[str, str] = {}  # each one's text, and its name

    def bad(self, cause: str, remedy: str = "Mend it; docs/trial.md lists the keys.") -> SetupError:
        return SetupError("plan-broken", f"{self.shown}: {cause.rstrip('.')}.", remedy)

    def plan(self) -> bytes:
        try:
            return _read(self.path)
        except OSError as error:
            cause = f"{self.shown} cannot be read: {error.strerror}."
            raise SetupError("no-plan", cause, "Name a plan.toml, or its folder.") from error

    def read(self, key: str, name: object, *, private: bool = False, secret: bool = False) -> bytes:
        """No arm may see a `private` file, nor be handed even a copy of a `secret` one."""
        path = self.locate(key, name)
        try:
            content = _read(path)
        except OSError as error:
            raise self._unreadable(key, name, error) from error
        if private or secret:
            self.private.add(path)
        if secret and (text := decode(str(name), content, MOST_BYTES).strip()):
            self._secrets[text] = str(name)
        return content

    def text(self, key: str, name: object, *, private: bool = False, secret: bool = False) -> str:
        return decode(str(name), self.read(key, name, private=private, secret=secret))

    def folder(self, key: str, name: object) -> dict[str, File]:
        top, found, size = self.locate(key, name), {}, 0
        self.folders.append(top)
        try:
            pending = list(top.iterdir())
            while pending:
                path = pending.pop()
                inside = path.relative_to(top).as_posix()
                if path.name in _LITTER or is_cache(inside):
                    continue
                if path.is_symlink():
                    raise self.bad(f"`{key}` holds the link {inside}", "Put a copy in its place.")
                if path.is_dir():
                    pending += path.iterdir()
                    continue
                content = _read(path)
                if (size := size + len(content)) > MOST_BYTES:
                    raise self.bad(
                        f"`{key}` holds more than {MOST_BYTES >> 20} MiB", "Name a smaller folder."
                    )
                digest = hashlib.sha256(content).hexdigest()
                self.contents[digest], self._handed[path] = content, key
                found[inside] = File(digest, bool(path.stat().st_mode & 0o100))
        except OSError as error:
            raise self._unreadable(key, name, error) from error
        return dict(sorted(found.items()))

    def require_secrets_kept(self) -> None:
        remedy = "Keep the plan, its checks and its right answers out of the folders that arms are handed."
        for path, key in self._handed.items():
            if path == self.path:
                raise self.bad(f"`{key}` would show an arm the plan", remedy)
            try:
                text = decode(path.name, _read(path), MOST_BYTES).strip()
            except SetupError:
                continue  # Every secret is text, so this is no copy of one.
            if name := self._secrets.get(text):
                raise self.bad(f"`{key}` would show an arm {name}, as {path.name}", remedy)
        self.private -= self._handed.keys()  # The code to be mended can also be the wrong answer.

    def locate(self, key: str, name: object) -> Path:
        if not isinstance(name, str) or not name or "\0" in name:
            raise self.bad(f"`{key}` must be a path")
        return real(self.path.parent / os.path.expanduser(name.replace("\\", "/")))

    def _unreadable(self, key: str, name: object, error: OSError) -> SetupError:
        cause = f"`{key}` names {name}, which cannot be read ({error.strerror})"
        return self.bad(cause, "Paths start at the plan's folder.")


def _read(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise OSError(0, "it is not a file")
    with path.open("rb") as file:
        return file.read(MOST_BYTES + 1)
