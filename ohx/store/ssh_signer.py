"""Signs through `ssh-keygen`, which deals with passphrases, agents and hardware."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.trust import signers, sshsig
from ohx.trust.dsse import Rejected

SETTING = "ohx.signingKey"
_MOST_KEY_BYTES = 1 << 16


class SshSigner:
    def __init__(self, path: Path, namespace: sshsig.Namespace, announce: Callable[[str], None]) -> None:
        """`path` is a private key with its `.pub` file beside it, or the public key of one in an agent."""
        self.key = _public_half(path)
        self.public = sshsig.RecordKey(self.key, namespace)
        self._path, self._namespace, self._announce = path, namespace, announce

    def sign(self, message: bytes) -> bytes:
        # A relative folder on PATH would find a program in the working tree.
        program = shutil.which("ssh-keygen", path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
        if program is None:
            raise SetupError(
                "ssh-keygen-missing", "ssh-keygen is not on PATH.", "Install OpenSSH 8.2 or later."
            )
        self._announce(f"Signing with {self._path} ({self.key.fingerprint}).")
        with tempfile.TemporaryDirectory(prefix="ohx-sign-") as folder:
            # Through a file, which leaves the terminal free for the passphrase.
            (file := Path(folder, "message")).write_bytes(message)
            command = [program, "-q", "-Y", "sign", "-f", str(self._path), "-n", self._namespace, str(file)]
            if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                raise self._not_signed("ssh-keygen did not sign")
            try:
                signature = sshsig.unarmour(file.with_suffix(".sig").read_text("ascii", "replace"))
                signer = sshsig.verify(signature, self._namespace, message)
            except (Rejected, FileNotFoundError) as error:
                raise self._not_signed(f"ssh-keygen's answer cannot be used ({error})") from None
        if signer != self.key:
            raise self._not_signed(f"ssh-keygen signed as {signer.fingerprint}, unlike the public key,")
        return signature

    def _not_signed(self, what: str) -> SetupError:
        return SetupError(
            "not-signed",
            f"{what} with {self._path}, so nothing changed.",
            "The owner runs this again, with the key's passphrase, agent or token at hand.",
        )


def _public_half(path: Path) -> sshsig.SshKey:
    for candidate in (path, Path(f"{path}.pub")):
        if os.path.isfile(candidate):
            with candidate.open(errors="replace") as file:
                if key := signers.public_key(file.read(_MOST_KEY_BYTES)):
                    return key
    raise SetupError(
        "owner-key-unreadable",
        f"{SETTING} names {path}, but neither that nor a `.pub` file beside it is an SSH public key.",
        f"Run `git config {SETTING} PATH` with an Ed25519, ECDSA, RSA or hardware key; not a certificate.",
    )
