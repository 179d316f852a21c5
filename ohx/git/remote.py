"""Ask a remote where a branch is."""

import os
import re
import subprocess
from pathlib import Path

_SECONDS = 30


def pinned_url(url: str, top: Path) -> str:
    """The remote's address as it is worth signing: absolute, and without a password."""
    if ":" not in url:
        return os.path.normpath(top / url)
    return re.sub(r"^(https?://)[^/@]*@", r"\1", url)


def remote_tip(url: str, branch: str) -> str | None:
    """None where the remote cannot be asked. It runs outside the repository, whose settings anyone can edit."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {
        name: os.environ[name] for name in ("GIT_SSH_COMMAND", "GIT_SSL_CAINFO") if name in os.environ
    }
    ref = f"refs/heads/{branch}"
    try:
        done = subprocess.run(
            ["git", "-c", "protocol.ext.allow=never", "ls-remote", "--", url, ref],
            cwd="/",
            env=variables | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    tips = {
        name: oid for oid, _, name in (line.partition("\t") for line in os.fsdecode(done.stdout).splitlines())
    }
    return tips.get(ref) if done.returncode == 0 else None
