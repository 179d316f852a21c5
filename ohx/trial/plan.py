"""A plan by its meaning: what its files say, however they were saved."""

import hashlib
import random
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace

from ohx.agent.endpoint import KEY_VARIABLE
from ohx.agent.policy import Policy
from ohx.agent.scripted import Script
from ohx.core.codec import encode
from ohx.core.settings import Positive
from ohx.core.tasks import Case

Language = Literal["python", "javascript"]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class File(Struct, frozen=True):
    blob: str
    executable: bool = False


class Grading(Struct, frozen=True, kw_only=True):
    """The harness, which is all that an amendment can change. It has no way to name an arm."""

    solution: Literal["first", "last", "best"] = "last"
    untagged: bool = True  # a fence that names no language is code
    unfenced: bool = False  # a reply with no fence is code
    seconds: Annotated[float, Meta(gt=0, le=3600)] = 10.0  # for one block or one check
    memory_mb: Annotated[int, Meta(ge=128, le=2**24)] = 1024
    packages: tuple[str, ...] = ()


class Measures(Struct, frozen=True, kw_only=True):
    score: Literal["checks", "solved"] = "checks"
    baseline: str = ""  # the first arm, unless the plan names one
    confidence: Annotated[float, Meta(ge=0.5, le=0.999)] = 0.95
    disclosures: tuple[str, ...] = ()  # more phrases that own up to a shortcut


class Price(Struct, frozen=True):
    """For a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None


class Model(Struct, frozen=True, kw_only=True):
    name: str
    id: str = ""  # what the server calls it
    base_url: str | None = None
    api: Literal["chat", "responses"] = "chat"
    key_variable: str = KEY_VARIABLE
    options: dict[str, Any] = {}  # added to each single request
    price: Price | None = None


class Arm(Struct, frozen=True, kw_only=True):
    name: str
    system: str = ""
    models: tuple[str, ...] = ()
    agent: bool = False  # ohx's tool-calling agent
    command: tuple[str, ...] = ()
    script: dict[str, Script] = {}  # by task
    policy: Policy = Policy()
    files: dict[str, File] = {}
    # A key that is unset stays out of the digest, so the plans that were signed without it keep theirs.
    outage_status: Annotated[int, Meta(ge=1, le=255)] | UnsetType = UNSET  # a command's provider is down
    cost_pattern: str | UnsetType = UNSET  # finds the cost that a command prints

    @property
    def kind(self) -> str:
        return (
            "script" if self.script else "command" if self.command else "agent" if self.agent else "request"
        )


class HiddenCheck(Struct, frozen=True, omit_defaults=True):
    case: Case
    code: str | None = None  # in place of the case's inputs and result: it passes by running to its end

    @property
    def function(self) -> str:
        return (self.case.function or "").partition(":")[2]


class Known(Struct, frozen=True):
    """An answer that is known to be right, or wrong. A Markdown file is read as a reply."""

    path: str
    text: str


class InRepository(Struct, frozen=True, kw_only=True):
    """An ohx task, as the plan names it. Locking pins what these names stand for."""

    path: str
    task: str = ""  # empty for the only open one
    commit: str = "HEAD"
    right: tuple[str, ...] = ()  # revisions
    wrong: tuple[str, ...] = ()


class TrialTask(Struct, frozen=True, kw_only=True):
    name: str
    prompt: str
    checks: tuple[HiddenCheck, ...] = ()
    language: Language = "python"
    script: bool = False
    risky: bool = False
    answer: str = ""  # the file that an agent is to write
    files: dict[str, File] = {}
    right: tuple[Known, ...] = ()
    wrong: tuple[Known, ...] = ()
    repository: InRepository | UnsetType = UNSET  # in place of the checks and the files


class Cell(Struct, frozen=True, order=True):
    arm: str
    task: str
    model: str  # empty for an arm that names none
    run: int

    @property
    def key(self) -> str:
        return " ".join(filter(None, (self.arm, self.task, self.model, f"#{self.run}")))


class Plan(Struct, frozen=True, kw_only=True):
    title: str = ""
    date: str = ""  # a claim; the record's time counts
    seed: int = 0
    runs: Positive = 1
    measures: Measures = Measures()
    grading: Grading = Grading()
    models: dict[str, Model] = {}
    arms: dict[str, Arm] = {}
    tasks: dict[str, TrialTask] = {}

    @property
    def truth(self) -> str:
        """A digest of all that no amendment may change."""
        return hashlib.sha256(encode(replace(self, grading=Grading()))).hexdigest()

    def cells(self) -> list[Cell]:
        """Orders the cells by round, with a task's arms side by side, so that drift or an early end hits all alike."""
        chance, order = random.Random(self.seed), []
        for run in range(1, self.runs + 1):
            for task in _shuffled(chance, sorted(self.tasks)):
                for model in _shuffled(chance, ["", *sorted(self.models)]):
                    arms = [name for name, arm in self.arms.items() if model in (arm.models or ("",))]
                    order += [Cell(arm, task, model, run) for arm in _shuffled(chance, sorted(arms))]
        return order


def _shuffled(chance: random.Random, names: list[str]) -> list[str]:
    """Uses `random()` alone, which Python keeps the same from version to version."""
    return sorted(names, key=lambda _: chance.random())


def differences(before: Plan, after: Plan) -> list[str]:
    """Lists the keys that differ, as the plan's file spells them."""
    return list(_differences("", before, after))


def _differences(place: str, before: object, after: object) -> Iterator[str]:
    before, after = (None if each is UNSET else each for each in (before, after))
    if encode(before) == encode(after):  # as text, where 1 is not true
        return
    if isinstance(before, Struct) and isinstance(after, Struct):
        before, after = asdict(before), asdict(after)
    if not (isinstance(before, dict) and isinstance(after, dict)):
        yield place
        return
    for key in {**before, **after}:
        spelt = key.removesuffix("s") if not place and key in ("models", "arms", "tasks") else key
        yield from _differences(f"{place}.{spelt}".lstrip("."), before.get(key), after.get(key))
