"""The verdict object. Keys are only ever added."""

import json
import re
from typing import Any

from msgspec.structs import asdict

from ohx.core.codec import to_plain
from ohx.core.report import Report
from ohx.output import outline, proof


def dumps(value: object) -> str:
    # Even inside JSON, a CI runner obeys `##[`.
    return re.sub(r"#(?=\[|vso\[)", r"\\u0023", json.dumps(value, indent=2))


def verdict_object(report: Report) -> dict[str, Any]:
    evidence = report.evidence
    return {
        "verdict": report.verdict,
        "commit": report.commit,
        "tree": report.tree,
        "contract": report.contract,
        "findings": [{"id": finding.id} | to_plain(finding) for finding in report.findings],
        "attempts": to_plain(evidence.attempts) if evidence else [],
        "ledger_gap": evidence.ledger_gap if evidence else None,
        "tests": to_plain(evidence.tally) if evidence else None,
        "unprotected": to_plain(report.unprotected),
        "replacements": to_plain(report.replacements),
        "sandbox": to_plain(evidence.sandbox) if evidence else None,
        "record": report.record,
        "time": report.time,
        "exact": bool(evidence and evidence.exact),
        "reused": bool(evidence and evidence.reused_from),
        "carried_from": evidence.carried_from if evidence else None,
        "spared": {
            "tests": list(report.spared),
            "edited": [name for suite in evidence.spared for name in suite.edited] if evidence else [],
        },
        "stopped_early": bool(evidence and evidence.stopped_early),
        "approval": to_plain(evidence.approval) if evidence else None,
        "warnings": list(report.warnings),
        "tasks": to_plain(evidence.review.tasks) if evidence else [],
        "checks": to_plain(evidence.review.checks) if evidence else [],
        "proof": proof.as_object(evidence) if evidence else None,
        "behaviour": to_plain(evidence.review.behaviour) if evidence else [],
        "files": to_plain(evidence.review.files) if evidence else [],
        "verified": to_plain(list(outline.verified(evidence))) if evidence and evidence.runs else [],
        "not_verified": to_plain(list(outline.gaps(evidence))) if evidence else [],
        "excused": to_plain(evidence.excusals) if evidence else [],
        "quarantine": [to_plain(asdict(entry)) for entry in report.quarantine],
        "hash_seed": evidence.hash_seed if evidence else None,
        "runs": to_plain(evidence.runs) if evidence else [],
    }


def render(report: Report) -> str:
    return dumps(verdict_object(report))
