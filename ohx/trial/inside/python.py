"""Runs an answer's blocks and calls it. What a case must give is not here: ohx compares outside.

The end of each step is announced, and ohx ends a job whose step takes too long.
"""

import json
import os
import signal
import site
import sys
import types
from collections.abc import Callable
from typing import Any

Answer = dict[str, Any]
# Taken now, since an answer may replace them.
_dumps, _write, _exit, _fork, _exec, _compile = json.dumps, os.write, os._exit, os.fork, exec, compile
_ABSENT = object()


class TooSlow(BaseException):
    """Ends a block whose example hangs, and keeps what it had defined."""


def _too_slow(*_: object) -> None:
    raise TooSlow("it did not end within `grading.seconds`")


def main(order_file: str) -> None:
    with open(order_file) as file:
        order = json.load(file)
    if sys.argv[2:3] == ["script"]:
        sys.argv[:] = [order["file"], *sys.argv[3:]]
        return _be_the_script(order)
    os.unlink(order_file)
    events, process = int(os.environ.pop("OHX_EVENTS_FD")), os.getpid()
    os.set_inheritable(events, False)

    def send(**event: Any) -> None:
        if os.getpid() != process:  # a block forked
            _exit(0)
        _send(events, event)

    send(ready=True)
    if order["script"]:
        for check in order["checks"]:
            send(given=_run_the_script(order, check, order_file))
        _exit(0)
    _silence(1, 2)
    names = _namespace("solution", order)
    sys.argv[:] = [order["file"]]
    for block in order["blocks"]:
        before = [names.get(name, _ABSENT) for name in order["defines"]]
        signal.signal(signal.SIGALRM, _too_slow)
        signal.setitimer(signal.ITIMER_REAL, order["seconds"])
        error = _run_block(block, names, order["file"])
        signal.setitimer(signal.ITIMER_REAL, 0)
        bound = [
            name
            for name, old in zip(order["defines"], before, strict=True)
            if names.get(name, old) is not old
        ]
        send(error=error, bound=bound, slow=error.startswith("TooSlow"))
    for check in order["checks"]:
        send(given=_in_a_child(events, _check, check, names, order["most_bytes"]))
    _exit(0)


def _send(descriptor: int, event: Answer) -> None:
    line = (_dumps(event) + "\n").encode()
    while line:
        line = line[_write(descriptor, line) :]


def _silence(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)


def _namespace(name: str, order: dict[str, Any]) -> dict[str, Any]:
    """A real module, which dataclasses and pickle look for."""
    site.setquit()
    if order["packages"]:
        site.addsitedir(order["packages"])
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = os.path.abspath(order["file"])
    sys.path[:0] = [os.path.dirname(module.__file__), os.getcwd()]
    if name != "__main__":
        module.__package__ = os.path.dirname(order["file"]).replace("/", ".") or None
    return module.__dict__


def _said(error: BaseException) -> str:
    try:
        return str(error)[:300]
    except BaseException:
        return ""


def _run_block(block: str, names: dict[str, Any], file: str) -> str:
    try:
        _exec(_compile(block, file, "exec", dont_inherit=True), names)
    except BaseException as error:
        return f"{type(error).__name__}: {_said(error)}".removesuffix(": ")
    return ""


def _in_a_child(events: int, work: Callable[..., Answer], *arguments: Any) -> Answer:
    """So that no check sees what another left in memory."""
    reader, writer = os.pipe()
    if (child := _fork()) == 0:
        try:
            os.close(events)
            _send(writer, work(*arguments))
        finally:
            _exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        line = pipe.readline(8 << 20)
    os.kill(child, 9)
    os.waitpid(child, 0)
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {"trouble": "the process ended without a result"}


def _check(check: dict[str, Any], names: dict[str, Any], most_bytes: int) -> Answer:
    first, *rest = check["function"].split(".")
    function = names.get(first)
    for name in rest:
        function = getattr(function, name, None)
    if function is None:
        return {"trouble": f"the answer does not define {check['function']}", "absent": True}
    try:
        if check["code"] is not None:
            _exec(_compile(check["code"], "<check>", "exec", dont_inherit=True), names)
            return {"text": check["token"]}
        result = function(*check["args"], **check["kwargs"])
        if isinstance(result, types.CoroutineType):
            import asyncio

            result = asyncio.run(result)
    except BaseException as error:
        return {"raised": [kind.__name__ for kind in type(error).__mro__], "said": _said(error)}
    try:
        text = _dumps(result, default=_as_plain)
    except (TypeError, ValueError, RecursionError) as error:
        return {"trouble": f"the result is not plain data: {_said(error)}"}
    return {"text": text} if len(text) <= most_bytes else {"trouble": "the result is too large"}


def _as_plain(value: object) -> object:
    raise TypeError(f"it holds a {type(value).__name__}")


def _run_the_script(order: dict[str, Any], check: dict[str, Any], order_file: str) -> Answer:
    import subprocess
    from tempfile import TemporaryFile

    with open(order_file, "w") as file:
        json.dump(order | {"checks": []}, file)
    with TemporaryFile(buffering=0) as given, TemporaryFile() as output, TemporaryFile() as errors:
        given.write(check["stdin"].encode())
        given.seek(0)
        argv = [*order["script"], order_file, "script", *check["argv"]]
        status = subprocess.run(argv, stdin=given, stdout=output, stderr=errors).returncode
        output.seek(0)
        text = output.read(order["most_bytes"]).decode(errors="replace")
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - 400))
        return {
            "text": text,
            "status": status,
            "said": errors.read().decode(errors="replace"),
            "read": given.tell() > 0,
        }


def _be_the_script(order: dict[str, Any]) -> None:
    """The last block is the script. Those before it only define things: they get no input, and are not heard."""
    names, streams = _namespace("__main__", order), [os.dup(0), os.dup(1)]
    _silence(0, 1)
    for block in order["blocks"][:-1]:
        _run_block(block, names, order["file"])
    sys.stdout.flush()
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
    if sys.stdin.closed:  # by `exit()`
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    _exec(_compile(order["blocks"][-1], order["file"], "exec", dont_inherit=True), names)


if __name__ == "__main__":
    _self = sys.modules[__name__]  # A script takes this name, and these globals must outlive that.
    main(sys.argv[1])
