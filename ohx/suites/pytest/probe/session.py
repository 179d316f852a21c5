"""Carry out the verifier's plan: one pytest session, or several, each in a forked child."""

from __future__ import annotations

import base64
import contextlib
import gc
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any, NoReturn

from .channel import Channel
from .django_state import asset_folders, set_up_django
from .imports import GuessedRoots, Tree, add_project, import_runner, import_runner_as_python_would, origins
from .services import renew_services

Observed = Callable[[], dict[str, Any]]
_LONGEST_START_UP, _SLACK = 3600.0, 3
_OF_TRIALS = ("trial", "trials", "inputs", "neighbours", "instrument_trials", "asleep", "headroom")


def main(plan_file: str, pack: Any) -> None:
    with open(plan_file, encoding="utf-8") as file:
        plan = json.load(file)
    os.unlink(plan_file)
    channel, tree = Channel(), Tree(plan["tree"])
    pack.without(plan["own_names"])
    if "replay" in plan:
        from .replay import replay

        pack.close(None)
        replay(plan, tree, channel)
    if "cases" in plan:
        from .cases import answer_cases

        pack.close(None)
        if plan["framework"] and any(case["function"] for case in plan["cases"]):
            add_project(plan, tree)
            set_up_django(plan, tree)
        answer_cases(plan, tree, channel)
    sys.argv[:] = [os.path.join(os.path.dirname(sys.executable), "pytest")]
    if plan["sessions"][0]["plain"]:
        pack.close(None)
        if plan["framework"]:
            from .plain_unittest import run_plain

            add_project(plan, tree)
            run_plain(plan, plan["sessions"][0], tree, channel)
        import_runner_as_python_would(plan, tree)
        add_project(plan, tree)
        _run(plan, plan["sessions"][0], tree, channel)
    gc.disable()  # `Pace` turns it on again.
    import_runner(plan, tree)
    from . import ending, impact, overrides, pace, pretence, recorder, sentinel, unicode_tables  # noqa: F401  Once, before the forks.

    if plan["variation"]:
        from . import instrument_trials, trials  # noqa: F401
    if plan["framework"]:
        from . import hosting

        plan["arguments"] += hosting.ARGUMENTS
    if plan["learn"]:
        for unused in ("replay", "cases", "plain", "plain_unittest", *_OF_TRIALS):
            # Only to cache their bytecode.
            SourceFileLoader(unused, os.path.join(os.path.dirname(__file__), unused + ".py")).get_code(unused)
    pack.close(tree.top if plan["learn"] else None)
    add_project(plan, tree)

    if len(plan["sessions"]) == 1 and not plan["sessions"][0]["replaced"]:
        _run(plan, plan["sessions"][0], tree, channel)
    deadline = time.monotonic() + (plan["budget"] or float("inf"))
    # Each session of Django migrates its databases anew. The first shows how long that may take.
    start_up = _LONGEST_START_UP if plan["framework"] else 0.0
    for number, job in enumerate(plan["sessions"]):
        if (started := time.monotonic()) > deadline:
            break
        originals = {
            path: _swap(tree, path, base64.b64decode(text), 2 + number)
            for path, text in job["replaced"].items()
        }
        if number or originals:
            renew_services()
        child = os.fork()
        if child == 0:
            channel.adopt()
            _run(plan, job, tree, channel)
        status = _wait(child, job["seconds"] and job["seconds"] + start_up)
        if start_up and not number:
            start_up = _SLACK * (time.monotonic() - started)
        for path, content in originals.items():
            _swap(tree, path, content, 1)
        channel.send("exited", status=status)


def _swap(tree: Tree, name: str, content: bytes, stamp: int) -> bytes:
    """Write a file's other version, and return what it replaced. Bytecode goes by the time and the size."""
    path = os.path.join(tree.top, name)
    with open(path, "r+b") as file:
        original = file.read()
        file.seek(0)
        file.truncate()
        file.write(content)
    os.utime(path, (0, stamp))
    return original


def _wait(child: int, seconds: float | None) -> int:
    if seconds:
        signal.signal(signal.SIGALRM, lambda *_: _kill(child))
        signal.setitimer(signal.ITIMER_REAL, seconds)
    status = os.waitpid(child, 0)[1]
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status)


def _kill(child: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)


def _run(plan: dict[str, Any], job: dict[str, Any], tree: Tree, channel: Channel) -> NoReturn:
    from .ending import Ending
    from .overrides import Overrides

    if (
        job["cpu_seconds"] and not plan["framework"]
    ):  # Migrations must not count, so `Host` starts this clock.
        signal.setitimer(signal.ITIMER_PROF, job["cpu_seconds"])
    channel.kept = [] if job["rounds"] > 1 else None
    channel.send("session")
    overrides = Overrides(plan, job, tree)
    plugins, observed = _plain(plan, tree, channel) if job["plain"] else _watched(plan, job, tree, channel)

    def at_the_end() -> dict[str, Any]:
        imported, outside = origins(plan, tree)
        return {
            "imported": imported,
            "outside": outside,
            "switched_off": overrides.switched_off,
            **observed(),
        }

    # These paths are relative, since pytest takes a `[` in an argument for the start of a case's id.
    named = [os.path.relpath(os.path.join(tree.top, file)) for file in job["files"]] if job["named"] else []
    Ending(plan, job, tree, channel, at_the_end).run([*plan["arguments"], *named], [overrides, *plugins])


def _plain(plan: dict[str, Any], tree: Tree, channel: Channel) -> tuple[list[object], Observed]:
    from .plain import Reporter, hide_from_coverage

    hide_from_coverage()
    return [Reporter(tree, channel, plan["label"])], dict


def _watched(
    plan: dict[str, Any], job: dict[str, Any], tree: Tree, channel: Channel
) -> tuple[list[object], Observed]:
    from .choice import Choice
    from .impact import ImpactRecorder
    from .pace import Pace
    from .pretence import Pretence
    from .recorder import Recorder
    from .sentinel import Sentinel
    from .unicode_tables import UnicodeTables
    from .witness import Witness

    witness, choice = Witness(plan, job, tree, channel), Choice(plan, job, tree)
    recorder, guesses = Recorder(plan, job, tree, channel, witness, choice), GuessedRoots(plan, tree)
    search_path = set(sys.path)
    sentinel = Sentinel(plan["sentinel"], tree, witness.symptoms.test_side) if plan["sentinel"] else None
    impact = ImpactRecorder(plan, witness, recorder.ids) if plan["impact"] else None
    host = None
    if plan["framework"]:
        from .hosting import Host

        host = Host(plan, job, tree, channel, witness.symptoms, choice, sentinel)

    def observed() -> dict[str, Any]:
        facts = None
        if plan["learn"]:
            entries = search_path | recorder.search_path | set(sys.path)
            folders = (tree.relative(os.path.abspath(entry)) for entry in entries)
            facts = recorder.facts | {
                "search_path": sorted({folder for folder in folders if folder is not None}),
                "reads": {path: sorted(readers) for path, readers in list(witness.watch.reads.items())},
                "usual_types": {site: sorted(names) for site, names in witness.equality.usual.items()},
                "preload": witness.collected_modules,
                "idle_roots": guesses.idle(),
                "assets": asset_folders(tree),
                **(host.learned() if host else {}),
            }
        return {
            "facts": facts,
            "residue": sorted(witness.residue.found),
            "held_back": choice.held_back,
            "impact": impact and impact.record(),
            **(host.observed() if host else {}),
        }

    trials = witness.trials(channel, recorder.ids) if plan["variation"] else None
    pretence = Pretence(recorder) if plan["pretending"] else None
    witness.start()
    optional = filter(None, [sentinel, trials, host, impact, pretence])
    return [recorder, witness, choice, *optional, UnicodeTables(plan["learn"]), Pace()], observed
