"""Writes git hooks, keeping what was there, and takes them out again."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.gate.context import Context
from ohx.git.command import ask_git
from ohx.git.hook_places import GIT_HOOKS, hooks_folder
from ohx.git.repository import Repository
from ohx.hooks.chain import kept_hook
from ohx.hooks.files import fill, replace_file, template
from ohx.store import disk

_MARK = b"#!/bin/sh\n# Written by `ohx hook install`."


class GitHook(Struct, frozen=True):
    name: str
    path: Path
    script: str

    def write(self) -> str:
        kept = kept_hook(self.path, self.name)
        taken = os.path.lexists(self.path) and not _is_ours(self.path)
        replace_file(self.path, os.fsencode(self.script), 0o755, keep_as=kept if taken else None)
        chained = f"; your earlier hook, now {kept.name}, runs first" if os.access(kept, os.X_OK) else ""
        return f"Installed {self.path}{chained}."


def plan(context: Context, names: Collection[str]) -> list[GitHook]:
    """Makes every refusal before anything is written."""
    git, wanted = context.repository, set(names)
    if "pre-merge-commit" in wanted:
        wanted.add("pre-commit")  # `git commit` after a refused merge runs only this one.
    if git.bare and wanted - {"pre-receive"}:
        raise SetupError(
            "bare-repository",
            "A bare repository takes only the pre-receive hook.",
            "Run `ohx hook install --git pre-receive`.",
        )
    if wanted and _shares_hooks(git):
        raise SetupError(
            "hooks-shared",
            "core.hooksPath is set for all your repositories, and ohx would refuse those with no contract.",
            "Give this one its own folder with `git config core.hooksPath FOLDER`, then try again.",
        )
    hooks = []
    for name in (name for name in GIT_HOOKS if name in wanted):
        path = _place(git, name)
        _require_room(path, kept_hook(path, name))
        hooks.append(GitHook(name, path, fill(template("git-hook.sh"), name, context)))
    return hooks


def uninstall(git: Repository) -> Iterator[str]:
    for name in GIT_HOOKS:
        path = _place(git, name)
        kept = kept_hook(path, name)
        if not _is_ours(path):
            if os.path.lexists(kept):
                yield f"Left {kept} and {path.name} as they are: ohx's hook is no longer there."
            continue
        if path.name != name and _same(kept, path.with_name(name)):
            kept.unlink()  # The pre-commit framework has put this script back already.
        if os.path.lexists(kept):
            kept.replace(path)
            yield f"Put your earlier hook back at {path}."
        else:
            path.unlink()
            yield f"Removed {path}."


def _place(git: Repository, name: str) -> Path:
    """`pre-commit install` renames the hook that it finds, and runs it under the new name."""
    path = hooks_folder(git, name) / name
    renamed = path.with_suffix(".legacy")
    return renamed if _is_ours(renamed) and b"hook-impl" in (disk.read(path) or b"") else path


def _require_room(path: Path, kept: Path) -> None:
    if path.is_dir() or any(folder.exists() and not folder.is_dir() for folder in path.parents):
        raise SetupError(
            "hooks-unusable",
            f"No hook can be written at {path}.",
            "Move what is in the way, or check `git config core.hooksPath`.",
        )
    if os.path.lexists(path) and not _is_ours(path) and os.path.lexists(kept) and not _same(path, kept):
        raise SetupError(
            "hook-conflict",
            f"Something replaced ohx's hook at {path}, and {kept.name} still holds the hook from before.",
            "Merge the two, or delete the one that you no longer want; then try again.",
        )


def _shares_hooks(git: Repository) -> bool:
    question = ("config", "--show-scope", "--get", "core.hooksPath")
    scope, _, value = ask_git(git.location, *question, may_find_nothing=True).partition(b"\t")
    return scope in (b"global", b"system") and value.startswith((b"/", b"~"))


def _is_ours(path: Path) -> bool:
    return (disk.read(path) or b"").startswith(_MARK)


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and disk.read(one) == disk.read(other)
