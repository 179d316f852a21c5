"""How much of the two slowest seeded tests runs. $OHX_SEEDS asks for all of each, and for that many seeds."""

import os
import subprocess
from pathlib import Path

SEEDS = int(os.environ.get("OHX_SEEDS", "0"))
SHARES = 1 if SEEDS else 4


def share():
    """The commit chooses it, so that a failure repeats and every share has its turn."""
    head = subprocess.run(
        ["git", "rev-parse", "HEAD"], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    return int(head.stdout, 16) % SHARES if head.returncode == 0 else 0
