"""Answer black-box cases. Only their inputs are here, and no pytest: the verifier compares outside."""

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
from typing import Any

from .channel import Channel
from .imports import Tree

_MOST_HANGS = 3
Answer = dict[str, Any]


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


def _answers(module: str, cases: list[dict[str, Any]], plan: dict[str, Any]) -> Iterator[Answer]:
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
        answer = _in_a_child(_call if module else _command, case, plan)
        hangs += answer is None
        yield answer or {
            "trouble": f"it did not end within {plan['seconds']} s (`test_timeout`)",
            "timed_out": True,
        }


def _in_a_child(work: Callable[..., Answer], case: dict[str, Any], plan: dict[str, Any]) -> Answer | None:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.setsid()
            with open(writer, "w") as pipe:
                pipe.write(json.dumps(work(case, plan["most_bytes"])) + "\n")
        finally:
            os._exit(0)
    os.close(writer)
    deadline, received = time.monotonic() + plan["seconds"], b""
    try:
        while not received.endswith(b"\n") and len(received) < 8 * plan["most_bytes"]:
            if not select.select([reader], [], [], max(0, deadline - time.monotonic()))[0]:
                return None
            if not (chunk := os.read(reader, 1 << 20)):
                break
            received += chunk
        answer: Answer = json.loads(received)
        return answer
    except ValueError:
        return {"trouble": "the process ended without a result"}
    finally:
        os.close(reader)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _call(case: dict[str, Any], most_bytes: int) -> Answer:
    module, _, names = case["function"].partition(":")
    function: Any = sys.modules[module]
    for name in names.split("."):
        if (function := getattr(function, name, None)) is None:
            return {"trouble": f"{module} has no {names}"}
    try:
        result = function(*case["args"], **case["kwargs"])
        if hasattr(result, "cr_frame"):
            result = importlib.import_module("asyncio").run(result)
    except BaseException as error:
        return {"raised": [kind.__name__ for kind in type(error).__mro__], "said": str(error)[:300]}
    try:
        text = json.dumps(result)
    except RecursionError:
        return {"trouble": "the result is nested too deeply"}
    except (TypeError, ValueError) as error:
        return {"trouble": f"the result is not plain data: {error}"[:300]}
    return {"text": text} if len(text) <= most_bytes else _too_large(most_bytes)


def _command(case: dict[str, Any], most_bytes: int) -> Answer:
    from tempfile import TemporaryFile

    with TemporaryFile() as given, TemporaryFile() as errors:
        given.write(case["stdin"].encode())
        given.seek(0)
        try:
            process = subprocess.Popen(case["command"], stdin=given, stdout=subprocess.PIPE, stderr=errors)
        except OSError as error:
            return {"trouble": f"{case['command'][0]} cannot be started: {error.strerror}"}
        assert process.stdout
        output = process.stdout.read(most_bytes + 1)
        if len(output) > most_bytes:
            return _too_large(most_bytes)
        status = process.wait()
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - 400))
        said = errors.read().decode(errors="replace")
    try:
        return {"text": output.decode(), "status": status, "said": said}
    except UnicodeDecodeError:
        return {"trouble": "the output is not UTF-8 text"}


def _too_large(most_bytes: int) -> Answer:
    return {"trouble": f"the result is larger than {most_bytes >> 20} MiB"}
