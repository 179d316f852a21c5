"""A verdict as in-toto's standard test-result predicate, which policy engines read."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct, field

from ohx.core.evidence import Verdict
from ohx.core.report import Report
from ohx.core.results import Result
from ohx.gate.bundles import untrusted
from ohx.gate.context import Context
from ohx.gate.status import recorded
from ohx.store import keyring
from ohx.trust import dsse
from ohx.trust.bundle import claimed_signer
from ohx.trust.record import PAYLOAD_TYPE, to_json
from ohx.trust.sshsig import SshKey


class Subject(Struct, frozen=True):
    digest: dict[str, str]


class Annotations(Struct, frozen=True):
    """What ohx knows, and the standard has no field for."""

    verdict: Verdict
    record: str | None
    time: str | None
    warnings: tuple[str, ...]
    approved_by: str | None


class Configuration(Struct, frozen=True):
    name: str
    digest: dict[str, str]
    annotations: Annotations


class Predicate(Struct, frozen=True, rename="camel"):
    result: Literal["PASSED", "FAILED"]
    configuration: tuple[Configuration]
    passed_tests: list[str]
    warned_tests: list[str]
    failed_tests: list[str]


class Statement(Struct, frozen=True, rename="camel", kw_only=True):
    type: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    subject: tuple[Subject]
    predicate_type: Literal["https://in-toto.io/attestation/test-result/v0.1"]
    predicate: Predicate


def statement_of(report: Report, results: Iterable[Result]) -> Statement:
    """A test that failed in any run is not listed as passed. If that did not count, it is listed as warned."""
    evidence, is_ready = report.evidence, report.verdict == "READY"
    passed, troubled = set(), set()
    for result in results:
        if result.outcome == "passed":
            passed.add(result.id)
        elif result.outcome in ("failed", "unfinished"):
            troubled.add(result.id)
    excused = {excusal.subject for excusal in evidence.excusals} if evidence else set()
    failed = set() if is_ready else troubled - excused
    approver = evidence.approval.by if evidence and evidence.approval else None
    notes = Annotations(report.verdict, report.record, report.time, report.warnings, approver)
    return Statement(
        type="https://in-toto.io/Statement/v1",
        subject=(
            Subject({"gitTree": report.tree} | ({"gitCommit": report.commit} if report.commit else {})),
        ),
        predicate_type="https://in-toto.io/attestation/test-result/v0.1",
        predicate=Predicate(
            "PASSED" if is_ready else "FAILED",
            (Configuration("ohx contract", {"sha256": report.contract or ""}, notes),),
            sorted(passed - troubled),
            sorted(troubled - failed),
            sorted(failed),
        ),
    )


def export(context: Context, report: Report) -> bytes:
    """The recorded runs hold no hidden test, so none is named."""
    sessions = recorded(context, report).runs
    counted = [run.name for run in report.evidence.runs if not run.is_retry] if report.evidence else []
    statement = statement_of(report, (result for name in counted for result in sessions[name][0].results))
    signer = keyring.signer(context.store.layout, "verifier")
    return dsse.seal(PAYLOAD_TYPE, to_json(msgspec.to_builtins(statement)), signer)


def is_statement(raw: bytes) -> bool:
    try:
        dsse.parse_unverified(raw, PAYLOAD_TYPE)
    except dsse.Rejected:
        return False
    return True


def check(raw: bytes, trusted: Sequence[SshKey]) -> tuple[Statement, str]:
    """The statement, and its signer's fingerprint."""
    try:
        signer, key = claimed_signer(raw, PAYLOAD_TYPE, trusted)
        return _parse(dsse.verify(raw, PAYLOAD_TYPE, key)), signer.fingerprint
    except dsse.Rejected as rejected:
        raise untrusted(rejected) from None


def _parse(payload: bytes) -> Statement:
    """The same key signs the store's records, which are statements of other types."""
    try:
        return msgspec.convert(json.loads(payload), Statement)
    except (msgspec.ValidationError, ValueError, RecursionError):
        raise dsse.Rejected("record-damaged", "does not hold a test result from ohx") from None
