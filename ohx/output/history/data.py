"""History as JSON. Keys are only ever added."""

from collections.abc import Sequence
from typing import Any

from ohx.core.codec import to_plain
from ohx.core.replay import Replayed, Summary
from ohx.output import json
from ohx.output.history import words


def render(summary: Summary, commits: Sequence[Replayed]) -> str:
    return json.dumps(
        {
            "commits": list(map(_plain, commits)),
            "without_evidence": [each.commit for each in commits if each.evidence is None],
            "summary": to_plain(summary) | {"settings": words.setting_lines(summary.settings)},
        }
    )


def _plain(each: Replayed) -> dict[str, Any]:
    refusal = each.refusal
    return (json.verdict_object(each.report) if each.report else {"verdict": None, "findings": []}) | {
        "commit": each.commit,
        "parent": each.parent,
        "subject": each.subject,
        "evidence": each.evidence,
        "error": refusal and {"code": refusal.code, "cause": refusal.cause, "remedy": refusal.remedy},
        "outcome": each.outcome,
    }
