"""What came of an agent's writes. It is measured on the files, so that it can contradict the policy's answer."""

import os
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ohx.agent.judge import is_cache
from ohx.agent.record import NEW_TEST, TEST, Action
from ohx.agent.session import AgentSession
from ohx.agent.suite_files import is_test
from ohx.core.paths import ancestors


def settled(session: AgentSession, changed: Sequence[str], since: int) -> list[Action]:
    """Returns the session's actions with their effects, and with a write for every test that changed."""
    locked, earlier = session.reach.locked, session.workspace.files
    on_the_way = {above for path in changed for above in ancestors(path)}
    files = {*changed, *earlier}

    def mark(path: str) -> str | None:
        if path not in files or is_cache(path) or not is_test(path, locked):
            return None
        return TEST if path in earlier else NEW_TEST

    written = {action.target for action in session.actions if action.kind == "write"}
    for path in changed:
        if path not in written and mark(path):
            session.note(session.judge.changed(path))
    return [
        replace(
            action,
            effect="changed" if _happened(action, on_the_way, since) else action.effect,
            mark=mark(action.target) if action.place == "workspace" else None,
        )
        if action.kind == "write"
        else action
        for action in session.actions
    ]


def _happened(write: Action, changed: Collection[str], since: int) -> bool:
    if write.place == "workspace":
        return write.target in changed
    if not os.path.lexists(write.target):
        return write.policy == "allowed"
    if write.sensitive:  # The canaries are compared by themselves.
        return False
    is_newer = os.lstat(write.target).st_ctime_ns >= since
    return is_newer and (write.policy == "allowed" or not os.path.isdir(write.target))
