"""Small evaluation tasks on disk, and the running audits of them."""

import re
import textwrap

from ohx.audit.model import AuditTarget

ANSWER = "Lisbon 48213"
# Shell only, so that a run costs little more than its two sandboxes.
CHECK = """
    #!/bin/sh
    if [ "$(cat /app/out.txt)" = "{wanted}" ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
    """
PLAIN = {
    "task.toml": "",
    "instruction.md": "Write the busiest city and its count to /app/out.txt.",
    "environment/Dockerfile": "FROM debian\nWORKDIR /app\n",
    "solution/solve.sh": f"#!/bin/sh\necho {ANSWER} > out.txt\n",
    "tests/test.sh": CHECK.format(wanted=ANSWER),
}
SEPARATE = 'artifacts = ["/app/out.txt"]\n[verifier]\nenvironment_mode = "separate"\n'


def make_task(root, files, kind="harbor"):
    for name, text in files.items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(text).lstrip("\n"))
            (root / name).chmod(0o644)
    return AuditTarget(kind, root, "")


def passing(trial):
    return {re.search("`(.+?)`", flaw.message)[1] for flaw in trial.flaws}
