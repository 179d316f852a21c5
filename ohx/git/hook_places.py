"""Where git and the agents look for hooks."""

import os
from itertools import product
from pathlib import Path

from ohx.git.repository import Repository

GIT_HOOKS = ("pre-push", "pre-commit", "pre-merge-commit", "pre-receive")
MANAGED = "ohx-hooks"
# From the top of the working tree. A hook names paths of one machine, so a personal file is preferred.
AGENT_SETTINGS = {
    "claude": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
}


def hooks_folder(git: Repository, name: str) -> Path:
    chosen = git.config("core.hooksPath")
    if not chosen:
        return git.common_dir / "hooks"
    # A relative path starts where the hook runs.
    return (git.common_dir if name == "pre-receive" else git.top) / os.path.expanduser(chosen)


def managed_folder(git: Repository) -> Path:
    """Holds the scripts that a hook manager calls."""
    return git.common_dir / MANAGED


def husky_folder(git: Repository) -> Path | None:
    """Where the project keeps its scripts, if husky runs git's hooks."""
    folder = Path(os.path.normpath(hooks_folder(git, "pre-push")))
    if folder.name == "_" and (folder.parent.name == ".husky" or (folder / "husky.sh").is_file()):
        return folder.parent
    return folder if (folder / "_" / "husky.sh").is_file() else None  # before husky 9


def lefthook_settings(git: Repository) -> Path | None:
    """The personal settings of lefthook, which need not exist yet, if the project uses it."""
    stems, suffixes = ("lefthook", ".lefthook", ".config/lefthook"), ("yml", "yaml", "json", "jsonc", "toml")
    for ending in ("-local", ""):
        for stem, suffix in product(stems, suffixes):
            if (git.top / f"{stem}{ending}.{suffix}").is_file():
                return git.top / f"{stem}-local.{suffix if ending else 'yml'}"
    return None


def agent_top(git: Repository, name: str) -> Path:
    """The working tree whose settings the agent reads. Codex reads the main checkout's in a linked one."""
    linked = git.git_dir != git.common_dir and git.common_dir.name == ".git"
    return git.common_dir.parent if name == "codex" and linked else git.top
