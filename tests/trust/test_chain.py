import hashlib

import pytest

from ohx.core.errors import Untrusted
from ohx.trust.chain import Head, check_chain, seal_head
from ohx.trust.keys import Ed25519Signer
from ohx.trust.record import ChainPosition, seal_record

OWNER, VERIFIER, STRANGER = (Ed25519Signer(letter * 32) for letter in (b"o", b"v", b"s"))
KEYS = {"owner": OWNER.public, "verifier": VERIFIER.public}
HONEST = [("contract", OWNER), ("evidence", VERIFIER), ("evidence", VERIFIER)]


def build(steps=HONEST, *, project="p", head_signer=VERIFIER, actor="a"):
    envelopes, last = [], None
    for number, (kind, signer) in enumerate(steps, start=1):
        place = ChainPosition(project, number, last)
        raw = seal_record(
            kind, {"gitTree": "a"}, {}, blobs=(), actor=actor, time="", place=place, signer=signer
        )
        envelopes.append(raw)
        last = hashlib.sha256(raw).hexdigest()
    return seal_head(Head(project, len(envelopes), last), head_signer), envelopes


def refusal(head, envelopes, keys=KEYS, **options):
    with pytest.raises(Untrusted) as caught:
        check_chain("p", head, envelopes, keys, **options)
    assert "ohx store reset" in caught.value.remedy
    return caught.value.code


def test_an_honest_chain_opens():
    records = check_chain("p", *build(), KEYS)
    assert [(r.kind, r.signer) for r in records] == [(kind, key.public.id) for kind, key in HONEST]


def flips(raw):
    for at in range(len(raw)):
        yield raw[:at] + bytes([raw[at] ^ 1 << at % 8]) + raw[at + 1 :]


def test_a_flip_of_any_byte_is_refused():
    head, envelopes = build()
    for changed in flips(head):
        refusal(changed, envelopes)
    for index, raw in enumerate(envelopes):
        for changed in flips(raw):
            refusal(head, [*envelopes[:index], changed, *envelopes[index + 1 :]])


def test_missing_reordered_and_cut_records():
    head, (one, two, three) = build()
    assert refusal(head, [one, three]) == "chain-broken"
    assert refusal(head, [one, three, two]) == "chain-broken"
    assert refusal(head, [one, two]) == "chain-cut"
    assert refusal(head, []) == "chain-cut"


def test_the_head_of_another_history():
    assert refusal(build()[0], build(actor="b")[1]) == "chain-broken"


def test_a_chain_signed_again_with_another_key():
    assert refusal(*build([(kind, STRANGER) for kind, _ in HONEST], head_signer=STRANGER)) == "wrong-signer"


@pytest.mark.parametrize("kind", ["contract", "approval"])
def test_the_verifier_cannot_sign_for_the_owner(kind):
    assert refusal(*build([(kind, VERIFIER)])) == "wrong-signer"
    assert check_chain("p", *build([(kind, OWNER)]), KEYS)[0].kind == kind


def test_another_projects_head_or_records():
    empty_head, _ = build([])
    assert refusal(build([], project="q")[0], []) == "wrong-project"
    assert refusal(empty_head, build(project="q")[1]) == "wrong-project"


def test_records_beyond_the_head_count_on_their_own_signatures():
    head, _ = build(HONEST[:1])
    assert len(check_chain("p", head, build()[1], KEYS)) == 3
    assert refusal(head, build([HONEST[0], ("evidence", STRANGER)])[1]) == "wrong-signer"


def test_the_thorough_check_looks_under_the_head():
    assert refusal(*build([("evidence", STRANGER)]), every_signature=True) == "wrong-signer"


@pytest.mark.parametrize("kept", KEYS)
def test_a_lost_key(kept):
    assert refusal(*build(), {kept: KEYS[kept]}) == "key-lost"
