"""Ask a remote where a branch is."""

import os
import re
from pathlib import Path

from ohx.git.command import refs_in, run_git

_SECONDS = 30
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
}
_KEPT_VARIABLES = ("GIT_SSH_COMMAND", "GIT_SSL_CAINFO")


def pinned_url(url: str, top: Path) -> str:
    """The remote's address as it is worth signing: absolute, and without a password."""
    if ":" not in url:
        return os.path.normpath(top / url)
    return re.sub(r"^(https?://)[^/@]*@", r"\1", url)


def remote_tip(url: str, branch: str, seconds: int = _SECONDS) -> str | None:
    """Return None where the remote cannot be asked. Git runs outside the repository, whose settings anyone can edit."""
    variables = {
        n: value for n, value in os.environ.items() if n in _KEPT_VARIABLES or not n.startswith("GIT_")
    }
    variables |= _NO_PROMPTS
    ref = f"refs/heads/{branch}"
    arguments, settings = ("ls-remote", "--", url, ref), ("protocol.ext.allow=never",)
    try:
        return refs_in(run_git(arguments, settings, Path("/"), variables, ConnectionError, seconds)).get(ref)
    except ConnectionError:
        return None
