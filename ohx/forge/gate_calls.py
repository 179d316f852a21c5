"""Where a CI file runs the gate, and whether it enforces the verdict."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from ohx.core.paths import name
from ohx.formats.shell.steps import simple_commands
from ohx.formats.text import Unreadable
from ohx.formats.values import listed, mapping, walk
from ohx.formats.yaml_text import parse_yaml

CI_FILE = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml")
REPORT_ONLY = "Report only: this check enforces nothing, and passes whatever the verdict."
STILL_ENFORCED = "This change itself makes CI enforce less, so --report-only does not hold for it."


class GateCall(Struct, frozen=True):
    report_only: bool
    folder: str | None = None  # known only for the action


def find(document: object) -> list[GateCall]:
    calls = []
    for part in map(mapping, walk(document)):
        # A job may be named "ohx gate".
        texts = (text for key, value in part.items() if key != "name" for text in _texts(value))
        calls += [
            GateCall("--report-only" in words)
            for text in texts
            if "ohx" in text
            for words in simple_commands(text)
            if any(name(word) == "ohx" and verb == "gate" for word, verb in pairwise(words))
        ]
        if str(part.get("uses")).partition("@")[0].endswith("/ohx"):
            inputs = mapping(part.get("with"))
            if inputs.get("mode") not in ("baseline", "rerun") and not inputs.get("shard"):
                # An expression may come out as true.
                report_only = str(inputs.get("report-only", "false")).lower() != "false"
                calls.append(GateCall(report_only, str(inputs.get("folder", "."))))
    return calls


def in_file(path: str, content: bytes) -> list[GateCall]:
    """A file that cannot be read runs nothing."""
    try:
        return find(parse_yaml(path, content))
    except Unreadable:
        return []


def switches_off(before: Sequence[GateCall], after: Sequence[GateCall]) -> bool:
    """Whether a change stops CI from enforcing. One more call that enforces may be a decoy, so both kinds count."""
    was, now = (Counter(call.report_only for call in calls) for calls in (before, after))
    return was[False] > 0 and (now[False] < was[False] or now[True] > was[True])


def _texts(value: object) -> list[str]:
    """GitLab lets a script's lines be a list, and lists within it."""
    lines = (line for each in listed(value) for line in listed(each))
    return [line for line in lines if isinstance(line, str)]
