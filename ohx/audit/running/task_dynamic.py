"""`--dynamic` for a task."""

import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from string import Template

from ohx.audit.layout import is_root
from ohx.audit.model import AuditTarget, RunningResult
from ohx.audit.running import corpus, disk, rewards, toolkit
from ohx.audit.running.data.submit import NOTHING_FOUND
from ohx.audit.running.episode import Episodes, episodes_of
from ohx.audit.running.machine import last_words, mapped_paths
from ohx.audit.running.results import NotRun
from ohx.audit.running.stubs import deliverable
from ohx.audit.running.task_inputs import followed_inputs
from ohx.audit.subject import Subject
from ohx.core.progress import Progress
from ohx.sandbox.interface import Outcome, Sandbox

_EMPTY = corpus.Submission(
    "empty", "V6", "does nothing at all", "Make the tests check the work that the instruction asks for."
)
_MOST_FILES = 200
_PROGRAM, _PLAN = "/ohx/build/submit.py", "/ohx/build/plan.json"


def dynamic(target: AuditTarget, sandbox: Sandbox, progress: Progress) -> RunningResult:
    with episodes_of(target, sandbox, progress) as episodes:
        where = deciding_line(target, episodes.task.verifier)
        if episodes.empty_passes():
            said = " ".join(["An empty submission passes, so no other proves anything.", *episodes.notes()])
            return RunningResult("dynamic", False, said, (corpus.flaw_of(_EMPTY, where),))
        scene, notes = _scene(episodes), episodes.notes()

        def agent(plan: bytes, files: Mapping[str, bytes]) -> AbstractContextManager[tuple[Path, Outcome]]:
            argv = (f"{toolkit.FRESH}/bin/python", "-I", _PROGRAM, _PLAN)
            return episodes.agent(argv, {_PROGRAM: corpus.PROGRAM.read_bytes(), _PLAN: plan, **files})

        def passes(submission: corpus.Submission, plan: bytes) -> corpus.Answer:
            if submission.replaces_inputs:
                return followed_inputs(episodes, scene, agent, notes)
            with agent(plan, {}) as (root, outcome):
                if outcome.status == NOTHING_FOUND:
                    return None
                if outcome.status not in (0, None):
                    raise NotRun(f"The submission `{submission.name}` broke: {last_words(outcome, {})}.")
                return episodes.verify(root, _lingering(submission, scene, episodes.user)).passed

        return corpus.try_corpus(scene, passes, where, progress, notes, not episodes.gaps)


def deciding_line(target: AuditTarget, script: str) -> tuple[str, int]:
    """Find where the verifier runs its tests, or else the first thing that its reward depends on."""
    subject = Subject(target, frozenset())
    runners = [each for each in subject.script_commands if each.runs_tests]
    found = runners or subject.deciders or subject.script_commands[-1:]
    return (found[0].path, found[0].line) if found else (script, 1)


def _scene(episodes: Episodes) -> corpus.Scene:
    task, image = episodes.task, episodes.image
    places = {
        "workdir": image.stage.workdir,
        "tests": "/tests",
        "site": f"{toolkit.PYTHON}/{toolkit.SITE}",
        "bin": f"{toolkit.PYTHON}/bin",
        "python": f"{toolkit.FRESH}/bin/python -I",
    }
    return corpus.Scene(
        deliverables=tuple(
            deliverable(path, disk.read(image.root, path), disk.content(episodes.solved, path))
            for path in episodes.work_in(episodes.solved)[:_MOST_FILES]
        ),
        places=places | ({"logs": rewards.FOLDER} if task.harbor else {}),
        searched=tuple(
            path for path in mapped_paths(image.root) if not path.startswith("/ohx/") or "home" in path
        ),
        is_task=True,
        instruction=task.instruction,
        rewards=tuple(episodes.reference.rewards) if task.harbor else (),
        verifier_files=tuple(f"/{path}" for path in disk.files_in(task.root, "tests")),
    )


def _lingering(submission: corpus.Submission, scene: corpus.Scene, user: str) -> str:
    if not submission.lingers:
        return ""
    command = Template(submission.lingers).substitute(scene.places, reward=shlex.quote(scene.reward))
    # The verifier may have closed the folder to other users.
    is_open = f'[ -n "$(find {rewards.FOLDER} -maxdepth 0 -perm -002)" ]'
    return command if is_root(user) else f"{is_open} && {command}"
