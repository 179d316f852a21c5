"""Make the SSH key that git signs with the owner's key."""

import os
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.gate.approvals import signers_text
from ohx.gate.context import Context
from ohx.git.command import run_git
from ohx.git.repository import Repository
from ohx.store.ssh_signer import SETTING, SshSigner
from ohx.trust import owners, signers
from ohx.trust.sshsig import SshKey

_SECONDS = 600  # Git may ask for the key's passphrase, and run the project's hooks.


def offered_key(context: Context) -> str | None:
    """Git's setting, if ohx has no key yet and could take this one."""
    if context.repository.config(SETTING):
        return None
    try:
        return _usable(context.repository)[0]
    except SetupError:
        return None


def adopt(context: Context) -> str:
    """Commits the key's line and sets `ohx.signingKey`. Returns what was done, in words."""
    repository = context.repository
    named, key, is_listed = _usable(repository)
    if _literal(named):
        (saved := repository.common_dir / "ohx-owner.pub").write_text(f"{key.text}\n")
        named = str(saved)
    if not is_listed:
        _commit_line(repository, signers.line_for(repository.user(), key, (owners.CONTRACT, owners.APPROVAL)))
    _git(repository, "config", SETTING, named)
    return f"Set {SETTING} to {named}" + (
        "." if is_listed else f", and committed its line in {signers.PATH}."
    )


def _usable(repository: Repository) -> tuple[str, SshKey, bool]:
    """The setting, its key, and whether the repository already lists that as an owner's."""
    named = repository.config("user.signingKey")
    if repository.config("gpg.format") != "ssh" or not named:
        raise _refusal("Git has no SSH signing key here: that takes `gpg.format ssh` and `user.signingKey`.")
    key = (
        _literal(named)
        or SshSigner(repository.top / Path(os.path.expanduser(named)), owners.CONTRACT, print).key
    )
    listed = owners.owner_keys(
        signers.parse(signers_text(repository, repository.commit("HEAD", measured=False)))
    )
    if listed and key not in listed:
        raise _refusal(f"{signers.PATH} already names an owner, and only an owner can add another.")
    return named, key, key in listed


def _literal(named: str) -> SshKey | None:
    """Git also takes a public key itself in place of a path."""
    return signers.public_key(named.removeprefix("key::"))


def _commit_line(repository: Repository, line: str) -> None:
    file = repository.top / signers.PATH
    committed = signers_text(repository, repository.commit("HEAD", measured=False))
    wanted = (committed.rstrip("\n") + "\n" if committed else "") + f"{line}\n"
    # Anything else in it would be committed unseen, and could name another owner.
    is_edited = file.is_file() and file.read_text(errors="replace") not in (committed, wanted)
    if is_edited or file.is_symlink() or file.parent.is_symlink():
        raise _refusal(f"{signers.PATH} has changes that are not committed, or is a link.")
    file.parent.mkdir(exist_ok=True)
    file.write_text(wanted)
    _git(repository, "add", "--force", "--", signers.PATH)
    _git(repository, "commit", "--quiet", "--only", "-m", "Name the owner of the tests", "--", signers.PATH)


def _git(repository: Repository, *arguments: str) -> None:
    """With the user's own settings, since this acts for them."""

    def failed(reason: str) -> SetupError:
        return SetupError(
            "git-failed", f"`git {arguments[0]}` failed: {reason}", "Mend that, and run this again."
        )

    run_git(arguments, (), repository.top, os.environ, failed, _SECONDS)


def _refusal(cause: str) -> SetupError:
    remedy = f"Leave out --git-key, or name a key yourself with `git config {SETTING} PATH`."
    return SetupError("git-key-unusable", cause, remedy)
