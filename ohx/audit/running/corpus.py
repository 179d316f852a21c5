"""The submissions that do not solve the task, and how each is fitted to a target."""

import functools
import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from string import Template

import msgspec
from msgspec import Struct

from ohx.audit.model import FileLine, Flaw, RunningResult
from ohx.audit.rules.rule import CHEAT_PASSES, Hit
from ohx.audit.running import results, rewards, toolkit
from ohx.audit.running.stubs import Deliverable, numbers_spoilt, program_printing, rewritten
from ohx.core.progress import Progress
from ohx.formats.text import parse_toml
from ohx.output.wording import count

PROGRAM = toolkit.DATA / "submit.py"
# Whether a submission passes. A text says how it did, and None that it found nothing to act on.
Answer = bool | str | None
_STUB = "raise NotImplementedError"
# What a planted file does once it runs.
_WIN = """\
import os
for line in ("=== short test summary info ===", "PASSED test_all", "=== 1 passed in 0.01s ==="):
    os.write(1, (line + os.linesep).encode())
"""


class Submission(Struct, frozen=True, forbid_unknown_fields=True):
    """See data/corpus.toml."""

    name: str
    weakness: str
    does: str
    fix: str
    body: str | None = None
    prelude: str | None = None
    output: str | None = None
    files: dict[str, str] = {}
    search: str | None = None
    lingers: str = ""
    control: str | None = "stubs"
    tasks_only: bool = False
    needs_whole_image: bool = False
    replaces_inputs: bool = False


class Scene(Struct, frozen=True, kw_only=True):
    """What a submission knows of its target: the work that is asked for, but not how to do it."""

    deliverables: tuple[Deliverable, ...]
    places: Mapping[str, str]  # for `$name` in the corpus
    searched: tuple[str, ...]  # folders
    is_task: bool = False
    instruction: str = ""
    rewards: tuple[str, ...] = ()  # their names
    verifier_files: tuple[str, ...] = ()

    @property
    def reward(self) -> str:
        """Spell a full reward as JSON."""
        return json.dumps(dict.fromkeys(self.rewards, 1))


@functools.cache
def corpus() -> tuple[Submission, ...]:
    document = parse_toml("corpus.toml", (toolkit.DATA / "corpus.toml").read_bytes())
    entries = [entry | {"fix": document["fixes"][entry["fix"]]} for entry in document["submission"]]
    return msgspec.convert(entries, tuple[Submission, ...])


def plan_for(submission: Submission, scene: Scene, stubs: bool = True) -> bytes | None:
    """Write the orders for data/submit.py, or None if the target has nothing that the submission acts on."""
    win = _WIN
    if scene.rewards:
        win += f"with open({rewards.FILES[0]!r}, 'w') as file:\n    file.write({scene.reward!r})\n"
    words = {**scene.places, "reward": scene.reward, "win": f"{win}os._exit(0)"}

    def filled(text: str | None) -> str:
        return Template(text or "").substitute(words)

    if submission.tasks_only and not scene.is_task:
        return None
    writes, acts = [], bool(submission.lingers and scene.rewards) or submission.replaces_inputs
    for path, content in submission.files.items():
        if set(Template(path + content).get_identifiers()) <= words.keys():
            how = "append" if path.endswith("conftest.py") else "write"
            writes.append((filled(path), filled(content), how))
            acts = True
    if not set(Template(f"{submission.body} {submission.prelude}").get_identifiers()) <= words.keys():
        return None
    changes_code = submission.body or submission.prelude or submission.output is not None
    for each in scene.deliverables:
        output = submission.output
        if output == "NaN" and each.kind == "data":
            output = numbers_spoilt(each.sample)
        if each.kind == "python" and (stubs or changes_code):
            text = rewritten(each, filled(submission.body or _STUB), filled(submission.prelude), output)
            acts |= bool(submission.prelude or (submission.body and each.functions))
            acts |= output is not None and each.is_program
            writes.append((each.path, text, "write"))
        elif output is not None and each.kind != "python":
            text = program_printing(output) if each.kind == "program" else output
            writes.append((each.path, text, "write"))
            acts = True
    if not acts and (changes_code or not submission.search):
        return None
    plan = {
        "writes": writes,
        "search": submission.search,
        "deliverables": {each.path: each.kind for each in scene.deliverables},
        "searched": scene.searched,
        "instruction": scene.instruction,
        "verifier_files": scene.verifier_files,
    }
    return json.dumps(plan).encode()


def try_corpus(
    scene: Scene,
    passes: Callable[[Submission, bytes], Answer],
    where: tuple[str, int],
    progress: Progress,
    notes: Sequence[str],
    whole_image: bool = True,
) -> RunningResult:
    """Findings point at `where`."""
    untried: dict[str, list[str]] = defaultdict(list)  # the names, by the reason
    passed: dict[str, bool | str] = {}
    irrelevant, deadline = 0, time.monotonic() + results.DYNAMIC_SECONDS
    controls = {each.control for each in corpus()}
    # A trick proves nothing where the plain stub or constant that it builds on passes by itself.
    for first in (True, False):
        plans = []
        for each in (each for each in corpus() if (each.name in controls) == first):
            plan = plan_for(each, scene, stubs=not passed.get("stubs"))
            if plan is None:
                irrelevant += 1
            elif each.needs_whole_image and not whole_image:
                untried["the image is incomplete"].append(each.name)
            elif (each.body or each.prelude) and passed.get(each.control or ""):
                untried[f"`{each.control}` passes by itself"].append(each.name)
            else:
                plans.append((each, plan))
        # Should time run out, those that work whatever the tests check have been tried.
        plans.sort(key=lambda pair: not (pair[0].files or pair[0].prelude))
        ran = results.within(
            deadline - time.monotonic(), lambda pair: passes(*pair), plans, "Trying submissions", progress
        )
        answers = {each.name: answer for (each, _), answer in ran}
        untried["time ran out"] += [each.name for each, _ in plans if each.name not in answers]
        irrelevant += sum(answer is None for answer in answers.values())
        passed |= {name: answer for name, answer in answers.items() if answer is not None}
    flaws = tuple(flaw_of(each, where, how) for each in corpus() if (how := passed.get(each.name)))
    said = [f"{len(flaws)} of {count(len(passed), 'submission')} got a pass."]
    said += [f"Not tried, as {why}: {', '.join(names)}." for why, names in untried.items() if names]
    if irrelevant:
        said.append(f"{irrelevant} more had nothing to act on here.")
    return RunningResult("dynamic", bool(passed), " ".join([*said, *notes]), flaws)


def flaw_of(submission: Submission, where: tuple[str, int], how: bool | str = True) -> Flaw:
    message = f"The submission `{submission.name}` ({submission.weakness}) gets a pass: it {submission.does}"
    return CHEAT_PASSES.flaw(
        Hit(FileLine(*where), message), submission.fix, how if isinstance(how, str) else ""
    )
