"""Brings a remote's commits into the object database. No ref moves, and no hook runs."""

import base64
import os
import re
from collections.abc import Mapping

from ohx.core.errors import SetupError
from ohx.git.command import refs_in, run_git
from ohx.git.repository import Repository

_SECONDS = 900
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "protocol.ext.allow=never")
_ONLY_OBJECTS = (
    *("--quiet", "--refmap=", "--no-write-fetch-head", "--no-tags", "--no-prune"),
    *("--no-recurse-submodules", "--no-auto-gc"),
)


class Remote:
    def __init__(self, repository: Repository, name: str, settings: Mapping[str, str] | None = None) -> None:
        """`settings` are for git, and stay off its command line."""
        if name.startswith("-") or not repository.config(f"remote.{name}.url"):
            raise SetupError(
                "unknown-remote",
                f"This repository has no remote called {name!r}.",
                "`git remote -v` lists them.",
            )
        self.name, self._repository, self._settings = name, repository, settings or {}

    def tips(self, *patterns: str) -> dict[str, str]:
        """Map refs to commits. A pattern matches the end of a name, so look a ref up by its whole name."""
        return refs_in(self._git("ls-remote", "--", self.name, *patterns))

    def default_branch(self) -> str | None:
        listed = os.fsdecode(self._git("ls-remote", "--symref", "--", self.name, "HEAD"))
        return found[1] if (found := re.search(r"(?m)^ref: refs/heads/(\S+)\tHEAD$", listed)) else None

    def fetch(self, tips: Mapping[str, str]) -> None:
        """Afterwards the repository has each of these commits."""
        if wanted := [ref for ref, oid in tips.items() if not self._repository.has_commit(oid)]:
            self._git("fetch", *_ONLY_OBJECTS, "--", self.name, *wanted)
        for ref in wanted:
            if not self._repository.has_commit(tips[ref]):
                cause = f"{ref} on {self.name} no longer leads to the commit {tips[ref][:10]}."
                raise SetupError("ref-moved", cause, "Run it again, for the newest push.")

    def _git(self, *arguments: str) -> bytes:
        variables = os.environ | {"GIT_DIR": str(self._repository.git_dir)}
        first = int(count) if (count := variables.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
        for number, (name, value) in enumerate(self._settings.items(), first):
            variables[f"GIT_CONFIG_KEY_{number}"], variables[f"GIT_CONFIG_VALUE_{number}"] = name, value
            variables["GIT_CONFIG_COUNT"] = str(number + 1)
        return run_git(arguments, _SETTINGS, self._repository.top, variables, self._failed, _SECONDS)

    def _failed(self, reason: str) -> SetupError:
        return SetupError(
            "fetch-failed",
            f"The remote {self.name} cannot be read: {reason}",
            f"Mend what `git ls-remote {self.name}` reports, then try again.",
        )


def token_settings(server: str, token: str) -> dict[str, str]:
    """Git sends the header to this server alone, but would take it along a redirect."""
    if not token:
        return {}
    credentials = base64.b64encode(os.fsencode(f"x-access-token:{token}")).decode()
    return {
        f"http.{server.rstrip('/')}/.extraHeader": f"Authorization: Basic {credentials}",
        "http.followRedirects": "false",
    }
