"""Plays docs/tutorial.md, so that the output which it shows cannot go stale.

A `python` block is a file, named by its first line. In a `console` block, each command follows a `$`, and the lines
below it are what it prints. The `sh` blocks install packages, so the test makes their result without the network.
"""

import re
import shlex
from pathlib import Path

from tests.support.environments import make_venv
from tests.support.project import Project

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
HOME = "/home/you"  # The page shows this in place of the scratch folder.
VARYING = {
    "id": r"\b(?:[0-9a-f]{40}|[0-9a-f]{10})\b|(?<=ssh-ed25519 )\S+",
    "time": r"\b\d+\.\d+ ?s\b|\b\d{4}-\d\d-\d\d\b",
    "version": r"\b\d+\.\d+\.\d+\b",
    "sandbox": r"\b(?:bubblewrap|landlock|seatbelt)\b",
}


def steady(output):
    for name, pattern in VARYING.items():
        output = re.sub(pattern, f"<{name}>", output)
    return output


def play(page, project):
    """Yields each command with the output that the page shows, and the output that it really gave."""
    status = 0
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page):
        if language == "python":
            project.write({block.splitlines()[0].removeprefix("# "): block})
        elif language == "console":
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                command, _, shown = step.partition("\n")
                status, printed = run(command, project, status)
                yield command, shown, printed.replace(str(project.scratch), HOME)


def run(command, project, last_status):
    if command.startswith("ohx "):
        done = project.ohx(*shlex.split(command)[1:])
    else:
        done = project.run("sh", "-c", f"exec 2>&1; (exit {last_status}); {command}")
    return done.returncode, done.stderr + done.stdout


def empty_shop(scratch):
    project = Project(scratch, scratch / "shop/.venv")
    project.root = scratch / "shop"
    make_venv(project.venv)
    return project


def test_the_tutorial_shows_what_its_commands_print(tmp_path, locked_shop):
    page, played = PAGE.read_text(), 0
    for command, shown, printed in play(page, empty_shop(tmp_path).warmed_by(locked_shop)):
        assert steady(printed) == steady(shown), command
        played += 1
    assert played == page.count("\n$ ") > 0


def test_only_ids_times_versions_and_the_sandbox_may_differ():
    shown = "READY (commit 0123456789) 2 of 2 passed (bubblewrap, 0.4 s), Python 3.11.7, 2700"
    assert steady(shown) == steady(
        "READY (commit abcdef0123) 2 of 2 passed (landlock, 12.0 s), Python 3.13.1, 2700"
    )
    for old, new in (("READY", "BLOCKED"), ("2 of", "1 of"), ("2700", "2400"), ("commit", "tree")):
        assert steady(shown.replace(old, new)) != steady(shown)
