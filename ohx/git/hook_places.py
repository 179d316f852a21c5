"""Where git and the agents look for hooks."""

import os
from pathlib import Path

from ohx.git.repository import Repository

GIT_HOOKS = ("pre-push", "pre-commit", "pre-merge-commit", "pre-receive")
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
