import hashlib

import pytest

from ohx.trust.bundle import Contents, open_bundle, seal_bundle
from ohx.trust.dsse import Rejected
from ohx.trust.keys import Ed25519Signer
from ohx.trust.record import ChainPosition, seal_record
from ohx.trust.sshsig import SshKey

OWNER, VERIFIER = Ed25519Signer(b"o" * 32), Ed25519Signer(b"v" * 32)
TRUSTED = [SshKey.from_ed25519(VERIFIER.public.raw)]


def record(kind, body, signer):
    place = ChainPosition("p", 1, None)
    return seal_record(kind, {"gitTree": "a"}, body, blobs=(), actor="", time="", place=place, signer=signer)


CONTRACT = record("contract", {}, OWNER)
BODY = {"key": {"contract": hashlib.sha256(CONTRACT).hexdigest()}}
EVIDENCE = record("evidence", BODY, VERIFIER)


def bundle(evidence=EVIDENCE, contract=CONTRACT, signer=VERIFIER):
    return seal_bundle(Contents(evidence.decode(), contract.decode(), ("a warning",), ()), signer)


def test_a_bundle_opens_and_no_byte_of_it_can_change():
    raw = bundle()
    assert open_bundle(raw, TRUSTED).warnings == ("a warning",)
    for at in range(len(raw)):
        with pytest.raises(Rejected):
            open_bundle(raw[:at] + bytes([raw[at] ^ 1 << at % 8]) + raw[at + 1 :], TRUSTED)


@pytest.mark.parametrize(
    "part",
    [
        {"signer": OWNER},
        {"evidence": record("evidence", BODY, OWNER)},
        {"evidence": record("approval", BODY, VERIFIER)},
        {"contract": record("contract", {"another": 1}, OWNER)},
    ],
)
def test_parts_that_do_not_belong_together_are_refused(part):
    with pytest.raises(Rejected):
        open_bundle(bundle(**part), TRUSTED)
