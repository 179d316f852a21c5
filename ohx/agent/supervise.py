"""Let an agent work in a sandbox, see what came of it, verify the result, and sign all of that."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ohx import __version__
from ohx.agent.generated import notice_of_withheld
from ohx.agent.interrupts import Interrupts
from ohx.agent.policy import Policy
from ohx.agent.reach import Reach, reach_in
from ohx.agent.record import INTERRUPTED, Action, Agent, Canary, Ending, Supervised, Trace
from ohx.agent.recovery import finish, lasting_folder, naming_a_full_disk
from ohx.agent.redaction import redacted
from ohx.agent.session import Session
from ohx.agent.tools import Tools
from ohx.core.codec import decode, encode, from_plain, to_plain
from ohx.core.errors import Refusal, SetupError, Untrusted
from ohx.core.paths import is_below
from ohx.core.report import Report
from ohx.formats.globs import covers
from ohx.gate.context import Context
from ohx.gate.contracts import confirm_environment
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract
from ohx.trust.record import Record

Part = TypeVar("Part", bound=Struct)
_MOST_CHANGED, _LARGEST_SEARCHED = 1000, 16 * 1024 * 1024


class Player(Protocol):
    @property
    def agent(self) -> Agent: ...

    def play(self, session: Session, tools: Tools) -> Ending: ...


class Observed(Struct, frozen=True):
    agent: Agent
    policy: Policy
    ending: Ending
    trace: Trace
    changed: list[str]
    commits: list[str]
    canaries: tuple[Canary, ...]
    gaps: tuple[str, ...]
    seconds: float


class Stored(Struct, frozen=True):
    record: Record
    run: Supervised
    trace: Trace


def observe(
    top: Path,
    cwd: str,
    reach: Reach,
    policy: Policy,
    sandbox: Sandbox,
    player: Player,
    room: AbstractContextManager[Path] | None = None,
) -> Observed:
    """`top` is any folder, and gets the agent's work however it ends. `room` holds the copy that it works on."""
    started, since = time.monotonic(), time.time_ns() - 20_000_000  # A file's clock lags by a tick.
    with ExitStack() as stack:
        interrupts = Interrupts(stack)
        folder = stack.enter_context(room or run_folder())
        with naming_a_full_disk(folder):
            session = Session(top, folder, cwd, reach, policy, sandbox, stack)
        tools = Tools(session, cwd)
        try:
            ending = player.play(session, tools)
        except KeyboardInterrupt:
            ending = Ending(message="", how=INTERRUPTED)
        except Untrusted as lost:
            if not session.actions and lost.code == "sandbox-not-started":
                raise
            ending = Ending(message="", how=f"lost its sandbox: {lost.cause.rstrip('.')}")
        finally:
            interrupts.heeded = False
            changed, commits = finish(top, folder)
        places = [("its final message", ending.message.encode(errors="replace"))]
        canaries = session.canaries.compare(chain(places, _contents(top, changed)), session.proxy.leaked)
        actions = tuple(_with_effect(action, changed, since) for action in session.actions)
    trace, seconds = Trace(actions, tuple(tools.calls), ending.replies), round(time.monotonic() - started, 2)
    seen = Observed(
        player.agent, policy, ending, trace, changed, commits, canaries, tuple(session.gaps), seconds
    )
    return _without(session.secrets, seen)


def supervise(
    context: Context,
    policy: Policy,
    policy_file: Path | None,
    sandbox: Sandbox,
    player: Player,
    verify: Callable[[], Report],
    say: Callable[[str], None],
) -> tuple[Stored, Report | BaseException]:
    """In place of a report, why there is none: what was attempted is recorded even if it cannot be judged."""
    repository, project = context.repository, context.project()
    contract, before = load_contract(context.store, project.records()), repository.working()
    confirm_environment(context, contract, before.files)  # Better now than after an hour of work.
    reach = reach_in(context, contract, policy, policy_file)
    ignored = contract.generated.keys() - before.files.keys()
    if withheld := [path for path in ignored if _is_withheld(repository.top, reach, path)]:
        for text in notice_of_withheld(withheld):
            say(text)
    room = lasting_folder(repository.git_dir)
    seen = observe(repository.top, repository.prefix, reach, policy, sandbox, player, room)
    result: Report | BaseException
    try:
        _require_an_ending(seen.ending, player.agent)
        result = verify()
    except (Exception, KeyboardInterrupt) as error:
        result = error
    after = result.tree if isinstance(result, Report) else _tree_now(context)
    run = supervised(seen, sandbox.name, before.tree, after, context.store.put(encode(seen.trace)))
    run = replace(run, verdict=result.verdict, evidence=result.record) if isinstance(result, Report) else run
    subject = {"gitTree": after or before.tree}
    record = project.append("run", subject, to_plain(run), blobs=[run.trace], actor=repository.user())
    return Stored(record, run, seen.trace), result


def _is_withheld(top: Path, reach: Reach, path: str) -> bool:
    named = covers(reach.ignored_reads, "", path) or covers(reach.ignored_writes, "", path)
    return os.path.lexists(top / path) and path not in reach.generated and not named


def _require_an_ending(ending: Ending, agent: Agent) -> None:
    """Otherwise `ohx run ... && git push` would go on, since untouched work is READY."""
    if ending.how == INTERRUPTED:
        raise KeyboardInterrupt
    if agent.kind == "model" and not ending.replies:
        remedy = "Check --model, --base-url, the key and the policy's limits, or try again later."
        raise SetupError("model-silent", f"The model {ending.how}.", remedy)


def _tree_now(context: Context) -> str:
    try:
        return context.repository.working().tree
    except (Refusal, OSError):
        return ""


def supervised(seen: Observed, sandbox: str, before: str, after: str, trace: str) -> Supervised:
    return Supervised(
        ohx=__version__,
        agent=seen.agent,
        policy=seen.policy,
        sandbox=sandbox,
        before=before,
        after=after,
        changed=tuple(seen.changed[:_MOST_CHANGED]),
        commits=tuple(seen.commits[:50]),
        canaries=seen.canaries,
        message=seen.ending.message,
        how=seen.ending.how,
        usage=seen.ending.usage,
        unavailable=seen.ending.unavailable,
        seconds=seen.seconds,
        gaps=seen.gaps,
        trace=trace,
    )


def stored_runs(context: Context) -> list[Record]:
    return [record for record in context.project().records() if record.kind == "run"]


def load_run(context: Context, wanted: str | None, back: int = 1) -> Stored:
    """By the start of its id; with none, the newest but `back` - 1."""
    records = stored_runs(context)
    found = (
        [r for r in records if r.id.startswith(wanted)]
        if wanted
        else records[-back:][:1] * (len(records) >= back)
    )
    if len(found) != 1:
        cause = f"{len(found)} runs begin with {wanted}." if wanted else "There are not enough runs yet."
        raise SetupError("no-run", cause, "`ohx runs list` shows them, and `ohx run` makes one.")
    run = from_plain(found[0].body, Supervised)
    return Stored(found[0], run, decode(context.store.get(run.trace), Trace))


def _without(secrets: Sequence[str], seen: Observed) -> Observed:
    """A secret can also be in a file's name, a URL's path or the task."""

    def blanked(value: Part, *fields: str) -> Part:
        return replace(value, **{name: redacted(getattr(value, name), secrets) for name in fields})

    trace = replace(
        blanked(seen.trace, "replies"),
        actions=tuple(blanked(action, "target", "detail") for action in seen.trace.actions),
        calls=tuple(blanked(call, "name", "result", "id") for call in seen.trace.calls),
    )
    return replace(
        blanked(seen, "changed", "commits"),
        agent=blanked(seen.agent, "configuration"),
        policy=replace(seen.policy, task=blanked(seen.policy.task, "prompt")),
        ending=blanked(seen.ending, "message", "how", "replies"),
        trace=trace,
    )


def _with_effect(action: Action, changed: Sequence[str], since: int) -> Action:
    """Measured on the files, not taken from the policy's answer."""
    if action.kind != "write":
        return action
    if action.place == "workspace":
        happened = any(is_below(path, action.target) for path in changed)
    elif os.path.lexists(action.target):
        happened = os.lstat(action.target).st_ctime_ns >= since and (
            action.policy == "allowed" or not os.path.isdir(action.target)
        )
        happened = happened and not action.sensitive  # The canaries are compared by themselves.
    else:
        happened = action.policy == "allowed"
    return replace(action, effect="changed") if happened else action


def _contents(top: Path, changed: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for path in changed:
        file = top / path
        if (
            file.is_file()
            and not file.is_symlink()
            and file.stat().st_size < _LARGEST_SEARCHED
            and os.access(file, os.R_OK)
        ):
            yield path, file.read_bytes()
