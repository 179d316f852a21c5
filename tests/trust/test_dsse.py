import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from ohx.trust import dsse
from ohx.trust.keys import Ed25519Signer
from ohx.trust.record import PAYLOAD_TYPE, ChainPosition, parse_unverified, seal_record

KEY = Ed25519Signer(b"k" * 32)
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def sealed(body, subject=None):
    subject = {"gitTree": "a" * 40} if subject is None else subject
    place = ChainPosition("p", 1, None)
    return seal_record("evidence", subject, body, blobs=(), actor="", time="", place=place, signer=KEY)


def test_the_specifications_vector():
    signed = dsse.signed_bytes("http://example.com/HelloWorld", b"hello world")
    assert signed == b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"


def test_securesystemslib_verifies_our_envelopes():
    key = SSlibKey(KEY.public.id, "ed25519", "ed25519", {"public": KEY.public.raw.hex()})
    envelope = Envelope.from_dict(json.loads(sealed({"text": "é\udc80"})))
    assert list(envelope.verify([key], 1)) == [KEY.public.id]
    envelope.payload += b" "
    with pytest.raises(VerificationError):
        envelope.verify([key], 1)


def test_only_the_sealed_type_and_spelling_verify():
    raw = dsse.seal("one", b"text", KEY)
    assert dsse.verify(raw, "one", KEY.public) == b"text"
    for changed, kind in [(raw, "two"), (raw.replace(b'"one"', b'"two"'), "two"), (raw + b" ", "one")]:
        with pytest.raises(dsse.Rejected):
            dsse.verify(changed, kind, KEY.public)


@pytest.mark.parametrize("subject", [{}, {"gitTree": "HEAD"}])
def test_a_subject_must_be_a_digest_set(subject):
    with pytest.raises(ValueError, match="digest set"):
        sealed({}, subject)


names = st.binary().map(lambda raw: raw.decode(errors="surrogateescape"))
values = st.recursive(st.none() | st.integers() | names, lambda v: st.lists(v) | st.dictionaries(names, v))


@seeded
@given(st.dictionaries(names, values, max_size=3))
def test_bodies_come_back_unchanged(body):
    assert parse_unverified(sealed(body))[0].body == body


@seeded
@given(st.binary() | values.map(lambda value: json.dumps(value).encode()) | st.just(b"[" * 100_000))
def test_junk_is_rejected_by_name(junk):
    for raw in (junk, dsse.seal(PAYLOAD_TYPE, junk, KEY)):
        with pytest.raises(dsse.Rejected):
            parse_unverified(raw)
