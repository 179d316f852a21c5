"""Runs an answer's blocks and calls it. What a case must give is not here: ohx compares outside.

The end of each step is announced, and ohx ends a job whose step takes too long.
"""

import json
import os
import signal
import site
import sys
import types
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ohx.suites.pytest.probe import cases
else:
    import ohx_cases as cases  # That file is copied beside this one.

# These are taken now, since an answer may replace them.
_dumps, _write, _exit, _exec, _compile = json.dumps, os.write, os._exit, exec, compile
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

    def send(event: dict[str, Any]) -> None:
        if os.getpid() != process:  # A block forked.
            _exit(0)
        line = (_dumps(event) + "\n").encode()
        while line:
            line = line[_write(events, line) :]

    def answer(check: dict[str, Any]) -> cases.GivenFields:
        os.close(events)
        return _run_the_script(order, check, order_file) if order["script"] else _check(check, module, order)

    send({"ready": True})
    if not order["script"]:
        _silence(1, 2)
        module = _module("solution", order)
        sys.argv[:] = [order["file"]]
        for block in order["blocks"]:
            send(_load(block, vars(module), order))
    for check in order["checks"]:
        send({"given": cases.in_a_child(partial(answer, check), order["most_bytes"])})
    _exit(0)


def _silence(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)


def _module(name: str, order: dict[str, Any]) -> types.ModuleType:
    """The blocks run in a real module, since dataclasses and pickle look for one."""
    site.setquit()
    if order["packages"]:
        site.addsitedir(order["packages"])
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = os.path.abspath(order["file"])
    sys.path[:1] = [os.path.dirname(module.__file__), os.getcwd()]  # These replace this file's folder.
    if name != "__main__":
        module.__package__ = os.path.dirname(order["file"]).replace("/", ".") or None
    return module


def _run(code: str, names: dict[str, Any], file: str) -> BaseException | None:
    try:
        _exec(_compile(code, file, "exec", dont_inherit=True), names)
    except BaseException as error:
        return error
    return None


def _load(block: str, names: dict[str, Any], order: dict[str, Any]) -> dict[str, Any]:
    """Runs a block, and says how it ended and which of the names under test it defined."""
    before = {name: names.get(name, _ABSENT) for name in order["defines"]}
    signal.signal(signal.SIGALRM, _too_slow)
    signal.setitimer(signal.ITIMER_REAL, order["seconds"])
    error = _run(block, names, order["file"])
    said = "" if error is None else f"{type(error).__name__}: {cases.raised(error)['said']}"
    signal.setitimer(signal.ITIMER_REAL, 0)
    bound = [name for name, old in before.items() if names.get(name, old) is not old]
    return {"error": said.removesuffix(": "), "bound": bound, "slow": isinstance(error, TooSlow)}


def _check(check: dict[str, Any], module: types.ModuleType, order: dict[str, Any]) -> cases.GivenFields:
    if (function := cases.look_up(module, check["function"])) is None:
        return {"trouble": f"the answer does not define {check['function']}"}
    if check["code"] is None:
        return cases.call(function, check, order["most_bytes"])
    error = _run(check["code"], vars(module), "<check>")
    return {"text": check["token"]} if error is None else cases.raised(error)


def _run_the_script(order: dict[str, Any], check: dict[str, Any], order_file: str) -> cases.GivenFields:
    with open(order_file, "w") as file:
        json.dump(order | {"checks": []}, file)
    command = [*order["script"], order_file, "script", *check["argv"]]
    return cases.run_command(check | {"command": command}, order["most_bytes"])


def _be_the_script(order: dict[str, Any]) -> None:
    """The last block is the script. Those before it only define things: they get no input, and are not heard."""
    names, streams = vars(_module("__main__", order)), [os.dup(0), os.dup(1)]
    _silence(0, 1)
    for block in order["blocks"][:-1]:
        _run(block, names, order["file"])
    sys.stdout.flush()
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
    if sys.stdin.closed:  # by `exit()`
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    _exec(_compile(order["blocks"][-1], order["file"], "exec", dont_inherit=True), names)


if __name__ == "__main__":
    _self = sys.modules[__name__]  # A script takes this name, and these globals must outlive that.
    main(sys.argv[1])
