"""Read what earlier formats stored. Records are signed, so each is converted as it is read, and never rewritten."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ohx.core import rules
from ohx.core.codec import from_plain, to_plain, unpack
from ohx.core.contract import Inventory, Terms
from ohx.core.evidence import Evidence
from ohx.core.findings import Gap
from ohx.core.results import SUBTEST, Session
from ohx.core.review import HiddenRun
from ohx.core.shortcuts import disclosed

Plain = Mapping[str, Any]
_OF_THE_TREE = ("files", "generated", "usual_attempts")
_OF_A_BASELINE = ("locked", "failures", "unprotected", "inspections", "footprint")


def read_inventory(content: bytes, terms: Terms) -> Inventory:
    """Format 1 knew one suite, pytest's, and kept all that it learned beside the files."""
    plain = json.loads(content)
    if "baselines" in plain:
        return from_plain(plain, Inventory)
    tree = {key: plain.pop(key) for key in _OF_THE_TREE if key in plain}
    baseline = {key: plain.pop(key) for key in _OF_A_BASELINE if key in plain}
    baseline |= {
        "results": _results(plain.pop("baseline")),
        "collection": _results(plain.pop("collection", [])),
    }
    baseline |= {"seconds": terms.baseline_seconds, "facts": plain}
    # Format 1 does not say whether the ledger was full, only whether the footprint was lost.
    fills_ledger = baseline.get("footprint") is None
    return from_plain(tree | {"baselines": {"pytest": baseline}, "fills_ledger": fills_ledger}, Inventory)


def read_session(content: bytes) -> Session:
    """Format 1 did not compress it."""
    if not content.startswith(b"{"):
        return unpack(content, Session)
    plain = json.loads(content)
    return from_plain(
        plain | {key: _results(plain.get(key, [])) for key in ("results", "collection")}, Session
    )


def read_hidden_runs(content: bytes) -> list[HiddenRun]:
    return [from_plain(run | {"results": _results(run["results"])}, HiddenRun) for run in json.loads(content)]


def read_evidence(body: Plain) -> Evidence:
    """Format 1 kept each kind of gap in a list of its own, and left the words to the views."""
    if "gaps" not in body:
        body = {**body, "gaps": to_plain(list(_gaps(body.get("review", {}))))}
    return from_plain(body, Evidence)


def _results(results: list[Plain]) -> list[Plain]:
    return [result if "test" in result else {**result, "test": _id_parts(result["id"])} for result in results]


def _id_parts(text: str) -> list[str | None]:
    """Format 1 kept an id as one text: `file::name[case] / subtest[label]`."""
    runnable, is_subtest, label = text.partition(SUBTEST + "[")
    file, separator, rest = runnable.partition("::")
    name, bracket, case = rest.partition("[")
    parts = [file + separator, name, bracket + case] if separator else ["", runnable, ""]
    return [*parts, label[:-1] if is_subtest else None]


def _gaps(review: Plain) -> Iterator[Gap]:
    for place in review.get("unexecuted", ()):
        text = "No test executed this changed code."
        yield rules.LINES_NOT_EXECUTED.gap(text, place["path"], place["line"], end=place["end"])
    for key, rule, text in (
        ("untested", rules.FUNCTION_WITHOUT_TEST, "{} is new or changed, and no new test reaches it."),
        ("hollow", rules.TEST_ASSERTS_NOTHING, "The new test {} asserts nothing."),
        ("indifferent", rules.TEST_PASSES_ANYWAY, "The new test {} passes without the change too."),
    ):
        for place in review.get(key, ()):
            yield rule.gap(text.format(place["name"]), place["path"], place["line"])
    for said in review.get("disclosures", ()):
        where = f"in commit {said['commit'][:10]}" if said["commit"] else "in a comment"
        yield disclosed(where, said["text"], said["path"], said["line"])
