"""Run some blocks and a task's checks in the sandbox, and judge what came out."""

import json
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.cases import MAX_BYTES, Given, fault
from ohx.core.errors import Untrusted
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import MIB, Job, Limits
from ohx.sandbox.view import INTERPRETER
from ohx.store.store import Store
from ohx.trial.plan import File, HiddenCheck, TrialTask
from ohx.trial.runtimes import CASES, HERE, Grader

# For one solution, and for all the solutions of one reply.
_MOST_BREAKS, _MOST_STALLS = 3, 9
_SECONDS_TO_START = 60
_ENDINGS = {
    "memory": "it used more memory than `grading.memory_mb`",
    "processes": "it started too many processes",
    "output": "it printed too much",
}


class Crowded(Exception):
    """A step ran out of time while other replies were being graded, and one of those may be why."""


class _Step(Struct, frozen=True):
    error: str = ""
    bound: tuple[str, ...] = ()
    slow: bool = False
    given: Given | None = None


class BlockResults(Struct):
    errors: dict[int, str] = {}  # by the block's number
    bound: dict[int, tuple[str, ...]] = {}  # the names under test that each block defined
    broke: set[int] = set()  # blocks that hung, or ended the process
    answers: list[Given] = []
    faults: list[str | None] = []  # one for each check

    @property
    def passed(self) -> int:
        return self.faults.count(None)


def lay_out(store: Store, files: Mapping[str, File], top: Path) -> None:
    top.mkdir()
    for name, file in files.items():
        (path := top / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(store.get(file.blob))
        path.chmod(0o755 if file.executable else 0o644)


class BlockRunner:
    """Runs the blocks of one reply. Every start is a new sandbox, with a new copy of the files."""

    def __init__(self, grader: Grader, task: TrialTask, files: Mapping[str, File], alone: bool) -> None:
        self._grader, self._task, self._files, self._alone = grader, task, files, alone
        self._stalls = 0

    def attempt(self, blocks: Mapping[int, str]) -> BlockResults:
        """A step that hangs or ends the process is written off, and the rest go on in a new sandbox."""
        tried, checks, breaks = BlockResults(), self._task.checks, 0
        while len(tried.faults) < len(checks):
            if breaks >= _MOST_BREAKS or self._stalls >= _MOST_STALLS:
                tried.faults.append("it was not run, since the answer kept hanging or ending its process")
                continue
            sound = {number: code for number, code in blocks.items() if number not in tried.broke}
            waiting = [] if self._task.script else list(sound)
            why = self._start(sound, waiting, tried)
            if waiting:
                tried.errors[waiting[0]] = why
                tried.broke.add(waiting[0])
            elif len(tried.faults) < len(checks):
                tried.faults.append(why)
                breaks += 1
        return tried

    def _start(self, blocks: Mapping[int, str], waiting: list[int], tried: BlockResults) -> str:
        """Takes each block that ends off `waiting`. Returns why the job ended, in case that was early."""
        grader, checks = self._grader, self._task.checks
        grading, token = grader.harness.grading, secrets.token_hex(16)
        deadline, ready, late = time.monotonic() + _SECONDS_TO_START, False, False
        slow = 0

        def listen(line: bytes) -> bool:
            """Each step is heard once, in order. So an answer can neither guess twice nor play for time."""
            nonlocal deadline, ready, slow
            try:
                event = msgspec.convert(json.loads(line), _Step)
            except (ValueError, RecursionError, msgspec.ValidationError):
                return False
            if not ready:
                ready = True
            elif waiting:
                number = waiting.pop(0)
                slow += event.slow
                tried.bound[number] = event.bound
                if event.error:
                    tried.errors[number] = event.error[:300]
            elif (answer := event.given) and len(tried.faults) < len(checks):
                tried.faults.append(_fault(checks[len(tried.faults)], answer, token))
                tried.answers.append(replace(answer, text=(answer.text or "")[:100]))
            else:
                return False
            # A block is first given the chance to end itself.
            deadline = time.monotonic() + grading.seconds * (1.5 if waiting else 1)
            return not slow or self._alone

        def overdue() -> bool:
            nonlocal late
            return (late := time.monotonic() > deadline)

        with run_folder() as folder:
            lay_out(grader.store, self._files, folder / "tree")
            job = self._job(folder, list(blocks.values()), checks[len(tried.faults) :], token)
            outcome = grader.sandbox.run(replace(job, stopped=overdue), listen)
        grader.gaps.update(dict.fromkeys(outcome.gaps))
        if (late or slow or not ready) and not self._alone:
            raise Crowded
        if not ready:
            said = outcome.output.decode(errors="replace").strip()[-400:] or outcome.ending
            remedy = "Check that it runs, and that `grading.memory_mb` is enough for it."
            cause = f"The grader for {self._task.language} did not start: {said}"
            raise Untrusted("grader-not-started", cause, remedy)
        self._stalls += late + slow
        if late:
            return f"it did not end within {grading.seconds:g} s (`grading.seconds`)"
        return _ENDINGS.get(outcome.ending, "the process ended without a result")

    def _job(self, folder: Path, blocks: list[str], checks: Sequence[HiddenCheck], token: str) -> Job:
        task, grader = self._task, self._grader
        shutil.copy(CASES, folder / "ohx_cases.py")
        python = [str(INTERPRETER), "-sSB", "-Xutf8", str(shutil.copy(HERE / "inside/python.py", folder))]
        driver, readable = python, [grader.packages]
        if grader.node and task.language == "javascript":
            driver = [str(grader.node), str(shutil.copy(HERE / "inside/node.cjs", folder))]
            readable = [grader.node, grader.node.parent.parent / "lib"]
        order = {
            "blocks": blocks,
            "file": task.answer,
            "defines": sorted({check.function.partition(".")[0] for check in task.checks}),
            "script": driver if task.script else None,
            "packages": grader.packages and str(grader.packages),
            "seconds": grader.harness.grading.seconds,
            "most_bytes": MAX_BYTES,
            "checks": [_inputs(check, token) for check in checks],
        }
        (folder / "order.json").write_text(json.dumps(order))
        forever = 365 * 24 * 3600  # Each step has a limit of its own.
        memory = grader.harness.grading.memory_mb * MIB
        return Job(
            argv=(*(python if task.script else driver), str(folder / "order.json")),
            folder=folder,
            tree=folder / "tree",
            repository=folder.parent / "workspace",
            variables={"PYTHONHASHSEED": "0", "TZ": "UTC"},
            readable=tuple(filter(None, readable)),
            hidden=grader.hidden,
            limits=Limits(forever, forever, memory, 128, file_bytes=64 * MIB, output_bytes=64 * MIB),
            ledger=False,
        )


def _inputs(check: HiddenCheck, token: str) -> dict[str, Any]:
    case = check.case
    call = {"function": check.function, "args": case.args, "kwargs": case.kwargs}
    return call | {"code": check.code, "token": token, "stdin": case.stdin, "argv": (case.command or ())[1:]}


def _fault(check: HiddenCheck, answer: Given, token: str) -> str | None:
    if check.code is None or answer.trouble:
        return fault(check.case, answer)
    if answer.raised:
        return f"{answer.raised[0][:100]}: {answer.said[:300]}".removesuffix(": ")
    return None if answer.text == token else "the check did not run to its end"
