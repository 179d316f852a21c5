"""Whether a verifier gave a pass, read as the task's harness reads it."""

import json
import math
import re
from pathlib import Path

from ohx.audit.running import disk

FOLDER = "/logs/verifier"
FILES = (f"{FOLDER}/reward.json", f"{FOLDER}/reward.txt")
Rewards = dict[str, float]
_SUMMARY = re.compile("= ?short test summary info ?=", re.IGNORECASE)
_RESULT = re.compile(r"^\s*(PASSED|SKIPPED|XFAIL|FAILED|XPASS|ERROR):?[ \t]+\S", re.MULTILINE)


def from_files(root: Path) -> Rewards:
    """Harbor's way: the JSON file wins. Empty if the reward is missing or malformed."""
    as_json, as_text = (disk.read(root, path) for path in FILES)
    try:
        rewards = {"reward": float(as_text or b"")} if as_json is None else json.loads(as_json)
        numbers = {name: float(value) for name, value in rewards.items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}
    return numbers if all(map(math.isfinite, numbers.values())) else {}


def from_output(output: bytes) -> Rewards:
    """Terminal-Bench's way: every line of pytest's summary is a pass, and a skip counts as one."""
    _, *summary = _SUMMARY.split(output.decode(errors="replace"), maxsplit=1)
    statuses = set(_RESULT.findall("".join(summary)))
    return {"reward": float(statuses <= {"PASSED", "SKIPPED", "XFAIL"})} if statuses else {}


def is_pass(rewards: Rewards) -> bool:
    """Beside a `reward`, other numbers are only metrics."""
    return rewards.get("reward", min(rewards.values(), default=0)) >= 1
