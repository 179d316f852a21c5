"""What earlier evidence means for a verification: a verdict to reuse, and failures not to forget."""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.codec import decode, from_plain, to_plain
from ohx.core.evidence import Evidence, Key
from ohx.core.history import History
from ohx.gate.options import Options
from ohx.store.migrations import read_evidence
from ohx.store.store import Store
from ohx.trust.record import Record

_MOST_OTHER_TREES = 20


def latest_evidence(records: Sequence[Record], key: Key) -> tuple[Record, Evidence] | None:
    wanted = to_plain(key)
    for record in reversed(records):
        if record.kind == "evidence" and record.body["key"] == wanted:
            return record, read_evidence(record.body)
    return None


def reusable(records: Sequence[Record], key: Key, options: Options) -> Evidence | None:
    """Only the newest evidence can be reused, so an old READY never outlives a later failure."""
    last = None if options.fresh or options.mutation else latest_evidence(records, key)
    if last is None:
        return None
    record, evidence = last
    is_enough = evidence.reusable or (evidence.stopped_early and options.verdict_only)
    if not is_enough or (options.decides_merge and not evidence.exact):
        return None
    return replace(evidence, reused_from=evidence.reused_from or record.id)


def history_for(store: Store, records: Sequence[Record], key: Key, sandbox: str) -> dict[str, History]:
    """By suite: every failure of this tree, and what the verifications of other trees saw of the base."""
    found: dict[str, History] = {}
    others = 0
    for record in reversed(records):
        if record.kind != "evidence" or not record.body.get("history") or record.body["reused_from"]:
            continue
        then = from_plain(record.body["key"], Key)
        if (
            replace(then, content=key.content, lapsed=key.lapsed) != key
            or record.body["sandbox"]["name"] != sandbox
        ):
            continue
        is_this_tree = then.content == key.content
        others += not is_this_tree
        if is_this_tree or others <= _MOST_OTHER_TREES:
            for suite, history in decode(store.get(record.body["history"]), dict[str, History]).items():
                found[suite] = found.get(suite, History()) + (
                    history if is_this_tree else history.of_the_base()
                )
    return found
