"""Make recorded calls again in a process with no pytest: as they were, and repeated."""

from __future__ import annotations

import base64
import gc
import importlib
import inspect
import itertools
import os
import pickle
import signal
import sys
from collections import defaultdict
from typing import Any, NoReturn

from .channel import Channel
from .django_state import set_up_django
from .imports import Tree
from .values import MOST_YIELDED, Describer

_TIMES = 4
# These are CPU time, which a busy machine does not use up. Only the slow calls count towards a function's budget.
_SECONDS_A_CALL, _SECONDS_A_FUNCTION, _SLOW_SECONDS = 1, 4, 0.1
_SECONDS_ASLEEP = 10  # by the clock, for a call that waits for ever


def _function(record: dict[str, Any]) -> Any:
    found: Any = sys.modules[record["module"]]
    for name in record["function"].split("."):
        found = vars(found)[name]
    for wrapped in ("__func__", "fget"):
        found = getattr(found, wrapped, found)
    return found


def _bound(
    signature: inspect.FullArgSpec, names: list[str], arguments: Any, options: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The other side's function may have fewer parameters, or have them under other names or in other places."""
    known = {*signature.args, *signature.kwonlyargs}
    named = {**dict(zip(names, arguments)), **options}
    unclaimed = [value for name, value in itertools.zip_longest(names, arguments) if name not in known]
    taken = []
    for name in signature.args:
        if name not in named and not unclaimed:
            break
        taken.append(named.pop(name) if name in named else unclaimed.pop(0))
    wanted = known | set(options if signature.varkw else ())
    return taken + (unclaimed if signature.varargs else []), {k: v for k, v in named.items() if k in wanted}


def _awaited(coroutine: Any) -> Any:
    import asyncio  # It is slow to import, and most projects need none.

    return asyncio.run(coroutine)


async def _first_items(stream: Any, describe: Describer) -> list[Any]:
    items = []
    async for item in stream:
        items.append(describe(item))
        if len(items) > MOST_YIELDED:
            break
    return items


def _answers(record: dict[str, Any], describe: Describer) -> list[list[Any]]:
    function, pickled = _function(record), base64.b64decode(record["arguments"])
    signature = inspect.getfullargspec(inspect.unwrap(function))

    def answer() -> list[Any]:
        try:
            arguments, options = pickle.loads(pickled)
            taken, options = _bound(signature, record["parameters"], arguments, options)
            result = function(*taken, **options)
            if inspect.isgenerator(result):
                items = list(map(describe, itertools.islice(result, MOST_YIELDED + 1)))
                return ["list", len(items), items]
            if inspect.isasyncgen(result):
                items = _awaited(_first_items(result, describe))
                return ["list", len(items), items]
            if inspect.iscoroutine(result):
                result = _awaited(result)
            return describe.answer(result, arguments)
        except (Exception, SystemExit) as error:
            return describe.error(error)

    return [answer() for _ in range(_TIMES)]


def replay(plan: dict[str, Any], tree: Tree, channel: Channel) -> None:
    sys.path[:0] = [
        *plan["python_path"],
        *(os.path.join(tree.top, folder) for folder in plan["import_roots"]),
    ]
    sys.argv[:] = ["app.py"]
    set_up_django(plan, tree)
    describe = Describer([tree.top])
    calls = plan["replay"]
    imported = {name for name in sorted({record["module"] for _, record in calls}) if _is_importable(name)}
    gc.freeze()
    spent: dict[tuple[str, str], float] = defaultdict(float)
    for index, record in calls:
        function = (record["path"], record["function"])
        if record["module"] not in imported or spent[function] >= _SECONDS_A_FUNCTION:
            channel.send("answers", index=index, answers=[])
        else:
            child = os.fork()
            if child == 0:
                _answer_and_exit(index, record, describe, channel)
            _, status, usage = os.wait4(child, 0)
            ending = -os.waitstatus_to_exitcode(status)
            if ending in (signal.SIGPROF, signal.SIGALRM):
                channel.send("answers", index=index, answers=[])
            seconds = _SECONDS_A_FUNCTION if ending == signal.SIGALRM else usage.ru_utime
            if seconds > _SLOW_SECONDS:
                spent[function] += seconds
    os._exit(0)


def _is_importable(module: str) -> bool:
    try:
        importlib.import_module(module)
    except BaseException:
        return False
    return True


def _answer_and_exit(index: int, record: dict[str, Any], describe: Describer, channel: Channel) -> NoReturn:
    """Runs in a child of its own. The verifier takes a call of which it hears nothing for a crash."""
    try:
        channel.adopt()
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_A_CALL)
        signal.alarm(_SECONDS_ASLEEP)
        answers = _answers(record, describe)
        signal.setitimer(signal.ITIMER_PROF, 0)  # Half an event would end the replay of every call.
        signal.alarm(0)
        channel.send("answers", index=index, answers=answers)
    except BaseException:
        channel.send("answers", index=index, answers=[])
    finally:
        os._exit(0)
