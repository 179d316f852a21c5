import hashlib
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.errors import SetupError
from ohx.store.ssh_signer import SshSigner
from ohx.trust import portable, signers, sshsig
from ohx.trust.dsse import Rejected
from ohx.trust.keys import Ed25519Signer
from ohx.trust.sshsig import SshKey, pack
from tests.support.ssh import make_key, openssh_accepts, public

SPACE = "ohx-approval"
SIGNER = Ed25519Signer(b"s" * 32)
KEY = SshKey.from_ed25519(SIGNER.public.raw)
SIGNED = sshsig.sign(SIGNER, SPACE, b"message")


@pytest.mark.parametrize(
    "kind", ["-t ed25519", "-t rsa -b 2048", "-t ecdsa -b 256", "-t ecdsa -b 384", "-t ecdsa -b 521"]
)
def test_what_ssh_keygen_signs_is_checked_here(tmp_path, kind):
    key = make_key(tmp_path, "key", "", *kind.split())
    blob = SshSigner(key, SPACE, print).sign(b"message")
    assert public(key).startswith(sshsig.verify(blob, SPACE, b"message").text)
    for namespace, message in ((SPACE, b"another"), ("git", b"message")):
        with pytest.raises(Rejected):
            sshsig.verify(blob, namespace, message)


def test_weak_mismatched_and_missing_keys_are_refused(tmp_path):
    weak, swapped = make_key(tmp_path, "weak", "", "-t", "rsa", "-b", "1024"), make_key(tmp_path)
    (tmp_path / "key.pub").write_text(KEY.text)
    for key in (weak, swapped, tmp_path / "missing", tmp_path):
        with pytest.raises(SetupError):
            SshSigner(key, SPACE, print).sign(b"message")


@pytest.mark.parametrize("touched", [True, False])
def test_a_hardware_keys_signature_needs_a_touch(tmp_path, touched):
    """No token is at hand, so this signs as one would, and OpenSSH confirms the form."""
    kind, state = b"sk-ssh-ed25519@openssh.com", bytes([touched, 0, 0, 0, 7])
    key = SshKey(pack(kind, SIGNER.public.raw, b"ssh:"))
    data = (
        hashlib.sha256(b"ssh:").digest() + state + hashlib.sha256(sshsig.signed_bytes(SPACE, b"m")).digest()
    )
    blob = b"SSHSIG\0\0\0\1" + pack(
        key.wire, SPACE.encode(), b"", b"sha512", pack(kind, SIGNER.sign(data)) + state
    )
    if touched:
        assert openssh_accepts(tmp_path, f"me {key.text}", "me", SPACE, sshsig.armour(blob), b"m")
        assert sshsig.verify(blob, SPACE, b"m") == key
    else:
        with pytest.raises(Rejected, match="nobody touched"):
            sshsig.verify(blob, SPACE, b"m")


def test_any_flipped_cut_or_added_byte_is_refused():
    assert sshsig.verify(SIGNED, SPACE, b"message") == KEY
    flips = [SIGNED[:at] + bytes([SIGNED[at] ^ 1 << at % 8]) + SIGNED[at + 1 :] for at in range(len(SIGNED))]
    for blob in (*flips, *(SIGNED[:at] for at in range(len(SIGNED))), SIGNED + b"\0"):
        with pytest.raises(Rejected):
            sshsig.verify(blob, SPACE, b"message")


@pytest.mark.parametrize(
    ("before", "allowed"),
    [
        ("me", True),
        ("  you,me", True),
        ('me namespaces="git,ohx-*"', True),
        ('me valid-after="20200101",valid-before="29990101120000Z"', True),
        ("# me", False),
        ("me cert-authority", False),
        ('me namespaces="git"', False),
        ('me namespaces="*,!ohx-approval"', False),
        ('me namespaces="git",namespaces="*"', False),
        ('me valid-before="20200101"', False),
        ('me valid-after="29990101"', False),
        ('me valid-before="soon"', False),
        ('me unknown="1"', False),
    ],
)
def test_allowed_signers_are_read_as_openssh_reads_them(tmp_path, before, allowed):
    line = f"{before} {KEY.text} a comment"
    assert openssh_accepts(tmp_path, line, "me", SPACE, sshsig.armour(SIGNED), b"message") == allowed
    assert bool(signers.principal(signers.parse(line), KEY, SPACE, datetime.now(UTC))) == allowed


PIECES = [sshsig.BEGIN, sshsig.END, "\n", " ", '"', KEY.text, 'valid-after="00000101"', "{}", "U1NIU0lH"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_no_text_is_an_approval_or_breaks_a_parser(text):
    assert all(entry.principals for entry in signers.parse(text))
    for approval in portable.split(text.encode()):
        with suppress(Rejected):
            pytest.fail(f"signed by {portable.signer_of(approval, 'c' * 40)}")
