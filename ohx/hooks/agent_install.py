"""Adds a stop hook to an agent's settings, and takes it out again. The rest of the file stays."""

import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.gate.context import Context
from ohx.git.hook_places import AGENT_SETTINGS, agent_top
from ohx.git.repository import Repository
from ohx.hooks.files import exclude, fill, replace_file, template
from ohx.store import disk

Document = dict[str, Any]

_USUAL_TIMEOUT = 60  # Where none is set. Agents differ, and some wait longer.
_OWN_TIMEOUTS = {"claude": 600, "codex": 600}  # what they document, for a hook that the user wrote
_SHARED_SETTINGS = {"claude": ".claude/settings.json"}


class AgentHook(Struct, frozen=True):
    git: Repository
    name: str
    folder: str  # where the agent is started, from the top of the repository
    path: Path
    content: bytes
    original: bytes | None  # None if the file has our hook already, and empty if there was no file

    def write(self) -> str:
        if self.original is not None:
            replace_file(_backup(self.git, self.name, self.folder), self.original, 0o600)
        exclude(self.git, self.path, wanted=True)
        _rewrite(self.path, self.content)
        trust = " It runs once you have trusted it there." if self.name in ("codex", "gemini") else ""
        if self.name == "gemini" and not self.folder:
            trust += " In a subfolder Gemini does not read this file: to start it there, run this command there too."
        return (
            f"Installed {self.name}'s stop hook in {self.path}.{trust}\n"
            "  It names paths of this machine, so git now ignores it. If it is tracked, do not commit this edit."
        )


def plan(context: Context, name: str) -> list[AgentHook]:
    """Gemini reads the settings of the folder that it is started in, so the present folder gets the hook too."""
    folders = {"", context.repository.prefix if name == "gemini" else ""}
    return [_plan(context, name, folder) for folder in sorted(folders)]


def _plan(context: Context, name: str, folder: str) -> AgentHook:
    git = _read_by(name, context.repository)
    if git.bare:
        raise SetupError("bare-repository", "No agent works in a bare repository.", "Run this in a clone.")
    path, (fresh, event) = _settings_file(git, name, folder), _template(name)
    (entry,) = fresh["hooks"][event]
    (call,) = entry.get("hooks", [entry])
    call["command"] = fill(call["command"], name, context)

    raw = disk.read(path) or b""
    document = _parse(raw, path, event)
    calls = [found for found in _calls(document, event) if _is_ours(found, name)]
    for found in calls:
        found["command"] = call["command"]  # A timeout that the user chose stays.
    if not calls:
        document |= {key: value for key, value in fresh.items() if key != "hooks" and key not in document}
        document.setdefault("hooks", {}).setdefault(event, []).append(entry)
    return AgentHook(git, name, folder, path, _format(document, raw), None if calls else raw)


def uninstall(here: Repository) -> Iterator[str]:
    for name, folder in (*((name, "") for name in AGENT_SETTINGS), *_subfolders(here)):
        git = _read_by(name, here)
        raw = disk.read(git.top / folder / AGENT_SETTINGS[name]) or b""
        if f"-m ohx hook run {name} ".encode() not in raw:
            continue
        path, (fresh, event) = _settings_file(git, name, folder), _template(name)
        document, original = _parse(raw, path, event), disk.read(_backup(git, name, folder)) or b""
        before = _parse(original, path, event)
        _remove(document, event, name)
        # What installing added around the hook goes too, unless something else has come to use it.
        if not document["hooks"][event] and event not in before.get("hooks", {}):
            del document["hooks"][event]
        if not document["hooks"]:
            added: Document = fresh | {"hooks": {}}
            document = {k: v for k, v in document.items() if k in before or (k, v) not in added.items()}
        if document or original:
            _rewrite(path, original if document == before else _format(document, raw))
        else:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        _backup(git, name, folder).unlink(missing_ok=True)
        exclude(git, path, wanted=False)
        yield f"Removed {name}'s stop hook from {path}."


def timeout(name: str, tops: Iterable[Path]) -> float:
    """The seconds that the agent waits for its stop hook, by the settings in these working trees."""
    fresh, event = _template(name)
    in_a_second = 1000 if name == "gemini" else 1

    def seconds(call: Any, usual: float) -> float:
        value = call.get("timeout")
        return value / in_a_second if isinstance(value, int | float) and 0 < value < 1e9 else usual

    shared, found = _SHARED_SETTINGS.get(name, AGENT_SETTINGS[name]), []
    paths = {top / file for top in tops for file in (AGENT_SETTINGS[name], shared)}
    for path in paths | {Path(os.path.expanduser("~")) / shared}:
        with suppress(SetupError, OSError):  # Settings that cannot be read are no reason to skip the check.
            raw = path.read_bytes() if path.is_file() else b""
            for call in _calls(_parse(raw, path, event), event):
                if _is_ours(call, name):
                    found.append(seconds(call, _USUAL_TIMEOUT))
                elif isinstance(call, dict) and f"ohx hook run {name}" in str(call.get("command")):
                    found.append(seconds(call, _OWN_TIMEOUTS.get(name, _USUAL_TIMEOUT)))
    return min(found or [seconds(call, _USUAL_TIMEOUT) for call in _calls(fresh, event)])


def _read_by(name: str, git: Repository) -> Repository:
    top = agent_top(git, name)
    return git if top == git.top else Context(top).repository


def _template(name: str) -> tuple[Document, str]:
    document = json.loads(template(f"{name}.json"))
    return document, next(iter(document["hooks"]))


def _settings_file(git: Repository, name: str, folder: str) -> Path:
    named = git.top / folder / AGENT_SETTINGS[name]
    try:
        path = named.resolve()
    except (OSError, RuntimeError):
        raise _unusable(named, "it is a loop of links") from None
    # A change can commit a link, and would then choose which file is written.
    if not path.is_relative_to(git.top) or path.is_relative_to(git.git_dir):
        raise _unusable(named, f"it leads out of the working tree, to {path}")
    if (path.exists() and not path.is_file()) or path.parent.is_file():
        raise _unusable(named, "something other than a settings file is in the way")
    return path


def _backup(git: Repository, name: str, folder: str) -> Path:
    place = f".in-{quote(folder, safe='')}" if folder else ""
    return git.git_dir / f"{name}-settings.before-ohx{place}"


def _subfolders(git: Repository) -> Iterator[tuple[str, str]]:
    """Each agent and subfolder that has a hook. Their backups say which."""
    for name in AGENT_SETTINGS:
        start = f"{_backup(git, name, '').name}.in-"
        for backup in sorted(git.git_dir.glob(f"{start}*")):
            yield name, unquote(backup.name.removeprefix(start))


def _parse(raw: bytes, path: Path, event: str) -> Document:
    try:
        document = json.loads(raw, object_pairs_hook=_without_repeats) if raw.strip() else {}
    except (ValueError, RecursionError) as error:
        raise _unusable(path, f"it is not plain JSON ({error})") from None
    hooks = document.get("hooks", {}) if isinstance(document, dict) else None
    if not isinstance(hooks, dict) or not isinstance(hooks.get(event, []), list):
        raise _unusable(path, f"`hooks.{event}` cannot be a list there")
    return dict(document)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    if len(document := dict(pairs)) != len(pairs):
        raise ValueError("a key appears twice")
    return document


def _group(entry: Any) -> list[Any] | None:
    """Cursor lists commands; the others list groups of them."""
    inner = entry.get("hooks") if isinstance(entry, dict) else None
    return inner if isinstance(inner, list) else None


def _calls(document: Document, event: str) -> list[Any]:
    return [call for entry in document.get("hooks", {}).get(event, []) for call in _group(entry) or [entry]]


def _is_ours(call: Any, name: str) -> bool:
    return isinstance(call, dict) and f" -E -P -m ohx hook run {name} --store=" in str(call.get("command"))


def _remove(document: Document, event: str, name: str) -> None:
    entries = []
    for entry in document.setdefault("hooks", {}).get(event, []):
        if group := _group(entry):
            others = [call for call in group if not _is_ours(call, name)]
            entries += [entry | {"hooks": others}] if others else []
        elif not _is_ours(entry, name):
            entries.append(entry)
    document["hooks"][event] = entries


def _format(document: Document, like: bytes) -> bytes:
    indented = re.search(rb'\n([ \t]+)"', like)
    text = json.dumps(document, indent=indented[1].decode() if indented else 2, ensure_ascii=False)
    return (text + "\n").encode(errors="backslashreplace")


def _rewrite(path: Path, content: bytes) -> None:
    replace_file(path, content, stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)


def _unusable(path: Path, why: str) -> SetupError:
    remedy = "Mend it (comments would be lost, so take them out), then try again."
    return SetupError("agent-settings", f"{path} was left alone: {why}.", remedy)
