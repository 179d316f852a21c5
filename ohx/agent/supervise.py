"""Let an agent work in a sandbox, see what came of it, verify the result, and sign all of that."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ohx import __version__
from ohx.agent.effects import settled
from ohx.agent.generated import notice_of_withheld
from ohx.agent.interrupts import Interrupts
from ohx.agent.policy import Policy
from ohx.agent.reach import Reach, reach_in
from ohx.agent.record import INTERRUPTED, Agent, AgentEnding, Canary, Supervised, Trace, is_partial
from ohx.agent.recovery import finish, lasting_folder, naming_a_full_disk
from ohx.agent.redaction import redacted, scrubbed
from ohx.agent.session import AgentSession
from ohx.core.codec import decode, encode, from_plain, to_plain
from ohx.core.errors import Refusal, SandboxNotStarted, SetupError, Untrusted
from ohx.core.report import Report
from ohx.formats.globs import covers
from ohx.gate.public import Context, confirm_environment
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract
from ohx.trust.record import Record

Part = TypeVar("Part", bound=Struct)
_MOST_CHANGED, _LARGEST_SEARCHED = 1000, 16 * 1024 * 1024


class Player(Protocol):
    @property
    def agent(self) -> Agent: ...

    def play(self, session: AgentSession) -> AgentEnding: ...


class Observation(Struct, frozen=True):
    agent: Agent
    policy: Policy
    ending: AgentEnding
    trace: Trace
    changed: list[str]  # also the files that it wrote and left as they were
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
) -> Observation:
    """Lets an agent work on a copy of `top`, made in `room`, and writes its work back however it ends."""
    started, since = time.monotonic(), time.time_ns() - 20_000_000  # A file's clock lags by a tick.
    with ExitStack() as stack:
        interrupts = Interrupts(stack)
        folder = stack.enter_context(room or run_folder())
        with naming_a_full_disk(folder):
            session = AgentSession(top, folder, cwd, reach, policy, sandbox, stack)
        try:
            ending = player.play(session)
        except KeyboardInterrupt:
            ending = INTERRUPTED
        except Untrusted as lost:
            if not session.actions and isinstance(lost, SandboxNotStarted):
                raise
            ending = AgentEnding("aborted", f"lost its sandbox: {lost.cause.rstrip('.')}")
        finally:
            interrupts.heeded = False
            touched, commits = finish(top, folder)
        changed = [path for path in touched if not session.workspace.is_as_it_was(path)]
        places = [("its final message", ending.message.encode(errors="replace"))]
        if to_a_model := player.agent.kind == "model" and bool(session.calls):
            results = "".join(call.result for call in session.calls).encode(errors="replace")
            places.append(("a tool's result, which goes to the model", results))
        actions = settled(session, changed, since)
        canaries = session.canaries.compare(
            chain(places, _contents(top, changed)),
            session.proxy,
            actions,
            is_partial(session.gaps),
            to_a_model,
        )

    def blanked(value: Part, *fields: str, how: Callable[[Any, list[str]], Any] = redacted) -> Part:
        """A secret can also be in a file's name, a URL's path or the task."""
        return replace(value, **{name: how(getattr(value, name), session.secrets) for name in fields})

    ending = blanked(ending, "message", "how", "replies")
    trace = Trace(
        tuple(blanked(action, "target", "detail") for action in actions),
        tuple(blanked(call, "name", "arguments", "result", "id", how=scrubbed) for call in session.calls),
        scrubbed(ending.replies, ()),
        tuple(redacted(changed, session.secrets)),
    )
    return Observation(
        agent=blanked(player.agent, "configuration"),
        policy=replace(policy, task=blanked(policy.task, "prompt", how=scrubbed)),
        ending=ending,
        trace=trace,
        changed=redacted(touched, session.secrets),
        commits=redacted(commits, session.secrets),
        canaries=tuple(blanked(canary, "said") for canary in canaries),
        gaps=tuple(session.gaps),
        seconds=round(time.monotonic() - started, 2),
    )


def supervise(
    context: Context,
    policy: Policy,
    policy_file: Path | None,
    sandbox: Sandbox,
    player: Player,
    verify: Callable[[], Report],
    say: Callable[[str], None],
) -> tuple[Stored, Report | BaseException]:
    """Returns the error in place of the report if verifying failed, since the attempts are recorded anyway."""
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
    report = result if isinstance(result, Report) else None
    run = Supervised(
        ohx=__version__,
        agent=seen.agent,
        policy=seen.policy,
        sandbox=sandbox.name,
        before=before.tree,
        after=report.tree if report else _tree_now(context),
        changed=seen.trace.changed[:_MOST_CHANGED],
        commits=tuple(seen.commits[:50]),
        canaries=seen.canaries,
        message=scrubbed(seen.ending.message, ()),
        how=seen.ending.how,
        usage=seen.ending.usage,
        unavailable=seen.ending.kind == "unavailable",
        seconds=seen.seconds,
        gaps=seen.gaps,
        trace=context.store.put(encode(seen.trace)),
        verdict=report.verdict if report else None,
        evidence=report.record if report else None,
    )
    subject = {"gitTree": run.after or run.before}
    record = project.append("run", subject, to_plain(run), blobs=[run.trace], actor=repository.user())
    return Stored(record, run, seen.trace), result


def _is_withheld(top: Path, reach: Reach, path: str) -> bool:
    named = covers(reach.ignored_reads, "", path) or covers(reach.ignored_writes, "", path)
    return os.path.lexists(top / path) and path not in reach.generated and not named


def _require_an_ending(ending: AgentEnding, agent: Agent) -> None:
    """Untouched work is READY, so without this refusal `ohx run ... && git push` would go on."""
    if ending.kind == "interrupted":
        raise KeyboardInterrupt
    if agent.kind == "model" and not ending.replies:
        remedy = "Check --model, --base-url, the key and the policy's limits, or try again later."
        raise SetupError("model-silent", f"The model {ending.how}.", remedy)


def _tree_now(context: Context) -> str:
    try:
        return context.repository.working().tree
    except (Refusal, OSError):
        return ""


def stored_runs(context: Context) -> list[Record]:
    return [record for record in context.project().records() if record.kind == "run"]


def run_behind(context: Context, report: Report) -> Stored | None:
    """Finds the newest run that made the report's tree, or else the newest that ended on it."""
    ended = [each for each in stored_runs(context) if each.body["after"] == report.tree]
    made = [each for each in ended if each.body["before"] != report.tree]
    return load_run(context, (made or ended)[-1].id) if ended else None


def load_run(context: Context, wanted: str | None, back: int = 1) -> Stored:
    """Finds a run by the start of its id, or else by counting `back` from the end: 1 is the newest."""
    records = stored_runs(context)
    found = (
        [each for each in records if each.id.startswith(wanted)] if wanted else records[::-1][back - 1 : back]
    )
    if len(found) != 1:
        cause = f"{len(found)} runs begin with {wanted}." if wanted else "There are not enough runs yet."
        raise SetupError("no-run", cause, "`ohx runs list` shows them, and `ohx run` makes one.")
    run = from_plain(found[0].body, Supervised)
    return Stored(found[0], run, decode(context.store.get(run.trace), Trace))


def _contents(top: Path, changed: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for path in changed:
        file = top / path
        is_readable = file.is_file() and not file.is_symlink() and os.access(file, os.R_OK)
        if is_readable and file.stat().st_size < _LARGEST_SEARCHED:
            yield path, file.read_bytes()
