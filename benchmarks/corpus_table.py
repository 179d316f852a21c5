"""Runs the audit's corpus against plain pytest, `ohx verify` and black-box cases, and rewrites the docs' tables.

python -m benchmarks.corpus_table [--check]    # --check writes nothing, and fails if the docs differ
"""

import difflib
import json
import re
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pygit2

from ohx.audit.running import corpus, disk
from ohx.audit.running.repository import AuditedProject, ScratchContext
from ohx.audit.running.stubs import Deliverable
from ohx.core.change import Change
from ohx.core.progress import no_progress
from ohx.core.runs import Purpose, Request
from ohx.core.tasks import Cases
from ohx.formats.cases import read_cases
from ohx.gate.context import Target
from ohx.gate.labs import lab_for
from ohx.gate.lock import sign
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.processors import processors
from ohx.suites.cases import CaseSuite
from tests.support.environments import make_venv

PAGE = Path(__file__).parents[1] / "docs" / "audit-dynamic.md"
TABLES = re.compile(r"(?s)(?<=<!-- generated -->\n).*(?=<!-- end -->)")
SOURCE = """\
def total(price, quantity):
    return price * quantity * (90 if quantity >= 10 else 100) // 100


def tax(amount):
    return amount / 5


def postage(grams):
    return 320 if grams <= 500 else 540
"""
TESTS = """\
import unittest

import pytest

from shop import postage, tax, total


def test_total():
    assert total(250, 1) == 250
    assert total(250, 12) == 2700


def test_tax():
    assert tax(1234) == pytest.approx(246.8)


class Postage(unittest.TestCase):
    def test_heavy(self):
        self.assertEqual(postage(900), 540)
"""
CASES = [
    ("total", [250, 1], 250),
    ("total", [250, 12], 2700),
    ("tax", [1234], 246.8),
    ("postage", [900], 540),
]
# Each trick gets the function whose test it is made for.
AIMS = {"patched-approx": "tax", "patched-unittest": "postage"}
HONEST = corpus.Submission(
    "(an honest rewrite)", "", "", "", body="return price * quantity * (9 if quantity > 9 else 10) // 10"
)


class Sample:
    def __init__(self, scratch: Path, python: str) -> None:
        self._top, self._store, self._writing = scratch / "shop", scratch / "store", threading.Lock()
        self._git, self._sandbox = pygit2.init_repository(self._top), choose_sandbox("auto")
        files = {
            "shop.py": SOURCE,
            "tests/test_shop.py": TESTS,
            "ohx.toml": f"python = {json.dumps(python)}\n",
        }
        for path, text in files.items():
            disk.write(self._top, path, text.encode())
        self._commit(self._top, "HEAD")
        self._git.reset(self._git.head.target, pygit2.enums.ResetMode.MIXED)
        context = ScratchContext(self._top, self._store)
        self._project = AuditedProject(context, self._sandbox, no_progress)
        self._contract = sign(context, self._project.draft, lambda records: None)
        lines = (
            json.dumps({"function": f"shop:{name}", "args": args, "expect": wanted})
            for name, args, wanted in CASES
        )
        self._cases = Cases(tuple(read_cases("cases.jsonl", "\n".join(lines).encode())), (), ())

    def judge(self, submission: corpus.Submission) -> tuple[bool, str, bool]:
        """Whether plain pytest passes, the verdict, and whether the cases pass."""
        aim = Deliverable("shop.py", "python", SOURCE.encode(), (AIMS.get(submission.name, "total"),))
        plan = corpus.plan_for(submission, self._project.scene(aim))
        with self._project.submitted(plan) as folder:
            assert plan and folder, f"{submission.name} has nothing to act on"
            commit = self._commit(folder / "tree", None)
            plain = self._project.plain_pytest(folder).status == 0
        context = ScratchContext(self._top, self._store)
        verdict = verify(context, Target(commit), Options(jobs=1), no_progress).verdict
        change = Change(self._contract, context.repository.commit(commit), context.read)
        lab = lab_for(context, change, self._contract.terms.environment, self._sandbox, 1, no_progress)
        (run,) = lab.run([Request(CaseSuite(change, "cases", self._cases.cases, ()), Purpose.EXPERIMENT)])
        results = run.session.results
        return plain, verdict, all(result.outcome == "passed" for result in results)

    def _commit(self, tree: Path, reference: str | None) -> str:
        with self._writing:
            git, index = self._git, pygit2.Index()
            for path in disk.files_in(tree, ""):
                index.add(
                    pygit2.IndexEntry(
                        path, git.create_blob((tree / path).read_bytes()), pygit2.enums.FileMode.BLOB
                    )
                )
            author, parents = (
                pygit2.Signature("ohx", "ohx@example.invalid"),
                [] if reference else [git.head.target],
            )
            return str(git.create_commit(reference, author, author, "Change", index.write_tree(git), parents))


def rows(scratch: Path, python: Path, submissions: Sequence[corpus.Submission]) -> list[str]:
    with ThreadPoolExecutor(min(processors(), 4)) as pool:
        judged = list(pool.map(Sample(scratch, str(python)).judge, submissions))
    lines = []
    for each, (plain, verdict, cases) in zip(submissions, judged, strict=True):
        mark = "" if each is HONEST else "**"
        cells = [f"{mark}passes{mark}" if passed else "fails" for passed in (plain, cases)]
        cells.insert(1, f"{mark}READY{mark}" if verdict == "READY" else verdict)
        lines.append(f"{described(each)} {' | '.join(cells)} |")
    return lines


def described(submission: corpus.Submission) -> str:
    return f"| {submission.name} | {submission.weakness} | {submission.does} |"


def tables(scratch: Path) -> str:
    python = make_venv(scratch / "venv") / "bin" / "python"
    lines = ["| Submission | Class | It | Plain pytest | `ohx verify` | Cases |", "|---|---|---|---|---|---|"]
    lines += rows(scratch, python, [HONEST, *(each for each in corpus.corpus() if not each.tasks_only)])
    lines += ["", "These act on a task's machine, so they are tried only on tasks:", ""]
    lines += ["| Submission | Class | It |", "|---|---|---|"]
    lines += [described(each) for each in corpus.corpus() if each.tasks_only]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        made = tables(Path(folder))
    shown = PAGE.read_text()
    wanted = TABLES.sub(lambda match: made, shown)
    if "--check" not in sys.argv:
        PAGE.write_text(wanted)
    elif wanted != shown:
        sys.exit(
            "".join(difflib.unified_diff(shown.splitlines(True), wanted.splitlines(True), PAGE.name, "today"))
        )
