"""husky and lefthook rewrite git's hooks, so ohx is called from the files that they read.

The script with this machine's paths stays in the git directory.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.git.hook_places import MANAGED, hooks_folder, husky_folder, lefthook_settings
from ohx.git.repository import Repository
from ohx.hooks.files import exclude, replace_file
from ohx.store import disk

# Holds the path of husky's script while ohx runs that script as the earlier hook.
CHAINED = "OHX_CHAINED"
_SHEBANG = b"#!/usr/bin/env sh\n"
_LEFTHOOK_SCRIPTS = ".lefthook-local"


class Edit(Struct, frozen=True):
    """Lines that ohx adds to a manager's file."""

    git: Repository
    path: Path
    lines: bytes
    personal: bool  # Git ignores the file. Otherwise it is the team's script.

    def write(self) -> None:
        text = disk.read(self.path) or b""
        if self.personal:
            exclude(self.git, self.path, wanted=True)
        if self.lines in text:
            return
        if self.personal:
            text += self.lines
        else:
            # They come first, since the script may end early or use up git's input.
            text = text or _SHEBANG
            first = re.match(rb"(#!.*\n)?", text)
            cut = first.end() if first else 0
            text = text[:cut] + self.lines + text[cut:]
        self._save(text)

    def undo(self) -> bool:
        text = disk.read(self.path) or b""
        if self.lines not in text:
            return False
        rest = text.replace(self.lines, b"")
        if rest in (b"", _SHEBANG):
            self.path.unlink()
        else:
            self._save(rest)
        if self.personal:
            exclude(self.git, self.path, wanted=False)
        return True

    def _save(self, text: bytes) -> None:
        usual = 0o644 if self.path.suffix else 0o755
        replace_file(self.path, text, stat.S_IMODE(self.path.stat().st_mode) if self.path.exists() else usual)


class Entry(Struct, frozen=True):
    """What makes a manager call ohx."""

    manager: str
    edits: tuple[Edit, ...]
    advice: str

    def write(self) -> str:
        for edit in self.edits:
            edit.write()
        return f"{self.manager} calls it from {self.edits[0].path}. {self.advice}"


def plan(git: Repository, name: str) -> Entry | None:
    if name == "pre-receive" or git.bare:
        return None
    if folder := husky_folder(git):
        if not _husky_runs(git, name, folder):
            return None
        entry = _husky(git, name, folder)
    elif settings := lefthook_settings(git):
        entry = _lefthook(git, name, settings)
    else:
        return None
    for edit in entry.edits:
        # A change can commit a link, and would then choose which file is written.
        if not _is_plain(git, edit.path):
            cause = f"{edit.path} was left alone: it is not a plain file of the working tree."
            raise SetupError("hooks-unusable", cause, "Move what is in the way, then try again.")
    if entry.manager == "lefthook":
        _require_mergeable(entry.edits[0], name)
    return entry


def uninstall(git: Repository, name: str) -> Iterator[str]:
    entries = [_husky(git, name, husky_folder(git) or git.top / ".husky")]
    entries.append(_lefthook(git, name, lefthook_settings(git) or git.top / "lefthook-local.yml"))
    for edit in (edit for entry in entries for edit in entry.edits):
        if _is_plain(git, edit.path) and edit.undo():
            yield f"Took ohx out of {edit.path}."
    for folder in (git.top / _LEFTHOOK_SCRIPTS / name, git.top / _LEFTHOOK_SCRIPTS):
        with suppress(OSError):
            folder.rmdir()


def _script(name: str) -> str:
    return f'"$(git rev-parse --git-common-dir)/{MANAGED}/{name}"'


def _husky_runs(git: Repository, name: str, folder: Path) -> bool:
    """Whether the script in `folder` would be run, and by a shell. Before husky 9, git runs it directly."""
    started = hooks_folder(git, name) / name
    if started.parent.name == "_":
        return os.access(started, os.X_OK)
    if not os.path.lexists(started):
        return True
    script = disk.read(folder / name) or b""
    return os.access(started, os.X_OK) and (b"husky.sh" in script or CHAINED.encode() in script)


def _husky(git: Repository, name: str, folder: Path) -> Entry:
    lines = (
        "# Where `ohx hook install` was run, ohx runs the rest of this file and then its own check.\n"
        f"ohx_hook={_script(name)}\n"
        f'if [ -x "$ohx_hook" ] && [ "${{{CHAINED}-}}" != "$0" ]; then\n'
        f'  {CHAINED}="$0" "$ohx_hook" "$@"\n  exit\nfi\n'
    )
    advice = "Commit that file: the new lines do nothing for those who have not installed the hook."
    return Entry("husky", (Edit(git, folder / name, lines.encode(), personal=False),), advice)


def _lefthook(git: Repository, name: str, settings: Path) -> Entry:
    # It is a script, since lefthook skips a command when it sees no changed files, as for another branch.
    stdin = "      use_stdin: true\n" if name == "pre-push" else ""
    lines = f"\n{name}:\n  scripts:\n    ohx:\n      runner: sh\n{stdin}"
    edits = (
        Edit(git, settings, lines.encode(), personal=True),
        Edit(
            git,
            git.top / _LEFTHOOK_SCRIPTS / name / "ohx",
            f'#!/bin/sh\nexec {_script(name)} "$@"\n'.encode(),
            personal=True,
        ),
    )
    return Entry("lefthook", edits, "Git ignores that file, so install the hook in each worktree.")


def _require_mergeable(edit: Edit, name: str) -> None:
    """The lines are appended, so that comments stay. That must add our hook and change nothing else."""
    import yaml

    text = disk.read(edit.path) or b""
    with suppress(yaml.YAMLError, TypeError, KeyError):
        before, ours = yaml.safe_load(text) or {}, yaml.safe_load(edit.lines)
        if name in before and edit.lines in text:
            return
        if (
            name not in before
            and edit.path.suffix in (".yml", ".yaml")
            and yaml.safe_load(text + edit.lines) == before | ours
        ):
            return
    raise SetupError(
        "hooks-unusable",
        f"{edit.path} was left alone: ohx can only add to YAML that has no `{name}` yet.",
        f"Make it so and try again. Your own `{name}` settings can then go below ohx's.",
    )


def _is_plain(git: Repository, path: Path) -> bool:
    if any(each.is_symlink() for each in (path, *path.parents)) or not path.is_relative_to(git.top):
        return False
    return not path.is_dir() and not any(folder.is_file() for folder in path.parents)
