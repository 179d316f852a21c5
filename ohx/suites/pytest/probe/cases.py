"""Answer black-box cases. Only their inputs are here, and no pytest: the verifier compares outside.

A trial copies this file into its own sandboxes and signs its digest, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .channel import Channel
    from .imports import Tree

_MOST_HANGS = 3
# These are taken now, since the code under test may replace them.
_dumps, _exit, _fork = json.dumps, os._exit, os.fork
GivenFields = dict[str, Any]  # those of `ohx.core.cases.Given`


def answer_cases(plan: dict[str, Any], tree: Tree, channel: Channel) -> None:
    sys.argv[:] = ["app.py"]
    roots = [os.path.normpath(os.path.join(tree.top, root)) for root in plan["import_roots"]]
    sys.path[:0] = roots
    os.environ["PYTHONPATH"] = os.pathsep.join(roots)
    by_module: dict[str, list[dict[str, Any]]] = {}
    for case in plan["cases"]:
        by_module.setdefault((case["function"] or "").partition(":")[0], []).append(case)
    for module, cases in by_module.items():
        if (child := os.fork()) == 0:
            try:
                channel.adopt()
                for case, answer in zip(cases, _answers(module, cases, plan)):
                    channel.send("given", index=case["index"], **answer)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    os._exit(0)


def _answers(module: str, cases: list[dict[str, Any]], plan: dict[str, Any]) -> Iterator[GivenFields]:
    """The module is imported once, and each case has a fresh copy of the process."""
    trouble, hangs = "", 0
    try:
        if module:
            signal.alarm(plan["seconds"])
            importlib.import_module(module)
            signal.alarm(0)
    except BaseException as error:
        trouble = f"{module} cannot be imported: {type(error).__name__}: {error}"
    for case in cases:
        if trouble or hangs >= _MOST_HANGS:
            yield {
                "trouble": trouble[:500] or f"it was not run, since {hangs} cases hung before it",
                "timed_out": not trouble,
            }
            continue
        work = partial(_call_by_name if module else run_command, case, plan["most_bytes"])
        answer = in_a_child(work, plan["most_bytes"], plan["seconds"])
        hangs += answer is None
        yield answer or {
            "trouble": f"it did not end within {plan['seconds']} s (`test_timeout`)",
            "timed_out": True,
        }


def in_a_child(
    work: Callable[[], GivenFields], most_bytes: int, seconds: float | None = None
) -> GivenFields | None:
    """Works in a fork, so that no case sees what another left in memory. None means that time ran out."""
    reader, writer = os.pipe()
    if (child := _fork()) == 0:
        try:
            os.setsid()
            with open(writer, "w") as pipe:
                pipe.write(_dumps(work()) + "\n")
        finally:
            _exit(0)
    os.close(writer)
    started, received = time.monotonic(), b""
    try:
        while b"\n" not in received and len(received) < 8 * most_bytes:
            left = None if seconds is None else max(0, started + seconds - time.monotonic())
            if not select.select([reader], [], [], left)[0]:
                return None
            if not (chunk := os.read(reader, 1 << 20)):
                break
            received += chunk
        return dict(json.loads(received.partition(b"\n")[0]))
    except (ValueError, TypeError):
        return {"trouble": "the process ended without a result"}
    finally:
        os.close(reader)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _call_by_name(case: dict[str, Any], most_bytes: int) -> GivenFields:
    module, _, names = case["function"].partition(":")
    if (function := look_up(sys.modules[module], names)) is None:
        return {"trouble": f"{module} has no {names}"}
    return call(function, case, most_bytes)


def look_up(owner: Any, dotted_name: str) -> Any:
    for name in dotted_name.split("."):
        if (owner := getattr(owner, name, None)) is None:
            break
    return owner


def call(function: Callable[..., Any], case: dict[str, Any], most_bytes: int) -> GivenFields:
    try:
        result = function(*case["args"], **case["kwargs"])
        if hasattr(result, "cr_frame"):
            result = importlib.import_module("asyncio").run(result)
    except BaseException as error:
        return raised(error)
    try:
        text = _dumps(result)
    except RecursionError:
        return {"trouble": "the result is nested too deeply"}
    except (TypeError, ValueError) as error:
        return {"trouble": f"the result is not plain data: {error}"[:300]}
    return {"text": text} if len(text) <= most_bytes else _too_large(most_bytes)


def raised(error: BaseException) -> GivenFields:
    said = ""
    with contextlib.suppress(BaseException):  # Its `__str__` is the code under test.
        said = str(error)[:300]
    return {"raised": [kind.__name__ for kind in type(error).__mro__], "said": said}


def run_command(case: dict[str, Any], most_bytes: int) -> GivenFields:
    from tempfile import TemporaryFile

    with TemporaryFile(buffering=0) as given, TemporaryFile() as errors:
        given.write(case["stdin"].encode())
        given.seek(0)
        try:
            process = subprocess.Popen(case["command"], stdin=given, stdout=subprocess.PIPE, stderr=errors)
        except OSError as error:
            return {"trouble": f"{case['command'][0]} cannot be started: {error.strerror}"}
        assert process.stdout
        output = process.stdout.read(most_bytes + 1)
        if len(output) > most_bytes:
            return {**_too_large(most_bytes), "read": given.tell() > 0}
        ending = {"status": process.wait(), "read": given.tell() > 0}
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - 400))
        said = errors.read().decode(errors="replace")
    try:
        return {**ending, "text": output.decode(), "said": said}
    except UnicodeDecodeError:
        return {**ending, "trouble": "the output is not UTF-8 text"}


def _too_large(most_bytes: int) -> GivenFields:
    return {"trouble": f"the result is larger than {most_bytes >> 20} MiB"}
