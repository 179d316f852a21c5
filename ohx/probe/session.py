"""Carry out the verifier's plan: one pytest session, or several, each in a forked child."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from .channel import Channel
from .imports import Tree, import_runner, origins
from .reads import watch_reads


def main(plan_file: str) -> None:
    with open(plan_file, encoding="utf-8") as file:
        plan = json.load(file)
    os.unlink(plan_file)
    channel, tree = Channel(), Tree(plan["tree"])
    sys.argv[:] = [os.path.join(os.path.dirname(sys.executable), "pytest")]
    import_runner(plan, tree)
    if len(plan["sessions"]) == 1:
        _run(plan, plan["sessions"][0], tree, channel)
    for job in plan["sessions"]:
        child = os.fork()
        if child == 0:
            channel.adopt()
            _run(plan, job, tree, channel)
        channel.send("exited", status=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _run(plan: dict[str, Any], job: dict[str, Any], tree: Tree, channel: Channel) -> None:
    """Never returns: nothing that the candidate left behind (threads, exit handlers) gets a say."""
    leave = os._exit
    try:
        import pytest

        from .recorder import Recorder

        channel.send("session")
        reads = watch_reads(tree) if plan["learn"] else {}
        recorder = Recorder(plan, job, tree, channel)
        search_path = set(sys.path)
        status = pytest.main(list(plan["arguments"]), plugins=[recorder])
        imported, outside = origins(plan, tree)
        facts = None
        if plan["learn"]:
            folders = (tree.relative(os.path.abspath(entry)) for entry in search_path | set(sys.path))
            facts = recorder.facts | {
                "imported": imported,
                "search_path": sorted({folder for folder in folders if folder is not None}),
                "reads": {path: sorted(readers) for path, readers in list(reads.items())},
            }
        _flush()
        channel.send("end", status=int(status), outside=outside, facts=facts)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        _flush()
        leave(1)
    leave(0)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None and not stream.closed:
            stream.flush()
