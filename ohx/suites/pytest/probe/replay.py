"""Make recorded calls again in a process with no pytest: as they were, repeated, and with nearby arguments."""

from __future__ import annotations

import base64
import datetime
import decimal
import gc
import importlib
import inspect
import itertools
import os
import pickle
import random
import signal
import string
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NoReturn

from .channel import Channel
from .django_state import set_up_django
from .imports import Tree
from .values import MOST_YIELDED, Describer, fields, with_fields

_MAX_LEAVES, _FURTHER = 8, 40
# These are CPU time, which a busy machine does not use up. Only the slow calls count towards a function's budget.
_SECONDS_A_CALL, _SECONDS_A_FUNCTION, _SLOW_SECONDS, _QUICK_SECONDS = 1, 4, 0.1, 0.001
_SECONDS_ASLEEP = 10  # by the clock, for a call that waits for ever
_LEAVES = (int, float, str, decimal.Decimal, datetime.date, datetime.datetime)
_DATE_SPELLINGS = ("__str__", "__format__", "isoformat", "strftime", "toordinal")
Route = tuple[Any, ...]


def _unequal(value: Any) -> Any:
    """A copy that works like the value in every way but equals nothing, so that it misses any special case."""
    members: dict[str, Any] = {
        "__eq__": lambda a, b: a is b,
        "__ne__": lambda a, b: a is not b,
        "__hash__": lambda a: id(a),
    }
    kind = type(value)
    if isinstance(value, datetime.date):
        parts = [name for name in ("year", "month", "day", "hour", "minute") if hasattr(value, name)]
        members |= {name: _unequal(getattr(value, name)) for name in parts}
        members |= {name: _unequal_answer(getattr(kind, name)) for name in _DATE_SPELLINGS}
    subclass = type(kind.__name__, (kind,), {**members, "__module__": kind.__module__})
    return subclass(*value.__reduce__()[1]) if isinstance(value, datetime.date) else subclass(value)


def _unequal_answer(method: Any) -> Any:
    return lambda *arguments, **options: _unequal(method(*arguments, **options))


def _nearby(value: Any) -> list[Any]:
    if not isinstance(value, str):
        step: Any = datetime.timedelta(days=1) if isinstance(value, datetime.date) else 1
        return [value - step, value + step]
    changed = []
    positions = [
        index for index, character in enumerate(value) if character.isascii() and character.isalnum()
    ]
    for index in dict.fromkeys(positions[:2] + positions[-2:]):
        shift = -1 if value[index] in "9zZ" else 1
        changed.append(value[:index] + chr(ord(value[index]) + shift) + value[index + 1 :])
    return changed


def _further(value: Any) -> list[Any]:
    """More values of the same build, the same ones in every process."""
    if not isinstance(value, str):
        step: Any = datetime.timedelta(days=1) if isinstance(value, datetime.date) else 1
        distances = [*range(2, _FURTHER // 2 - 2), 50, 100, 200, 400]
        return [value + step * distance * sign for distance in distances for sign in (1, -1)]
    choose = random.Random(0).choice
    sorts = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
    # Letters often name a unit or a mode, so they stay where there are digits to vary.
    sorts_varied = sorts[:1] if set(value) & set(string.digits) else sorts
    choices = [next((sort for sort in sorts_varied if c in sort), c) for c in value[:40]]
    return ["".join(map(choose, choices)) + value[40:] for _ in range(_FURTHER)]


def _leaves(value: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    if type(value) in _LEAVES:
        yield route, value
    elif len(route) < 5 and not isinstance(value, type):
        parts = (
            enumerate(value)
            if type(value) in (list, tuple)
            else (value if type(value) is dict else fields(value)).items()
        )
        for key, part in list(parts)[:_MAX_LEAVES]:
            yield from _leaves(part, (*route, key))


def _with(value: Any, route: Route, leaf: Any) -> Any:
    if not route:
        return leaf
    key = route[0]
    if type(value) in (list, tuple):
        return type(value)(_with(part, route[1:], leaf) if i == key else part for i, part in enumerate(value))
    if type(value) is dict:
        return {**value, key: _with(value[key], route[1:], leaf)}
    return with_fields(value, {key: _with(fields(value)[key], route[1:], leaf)})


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


def _answers(record: dict[str, Any], describe: Describer, far: bool) -> dict[str, Any]:
    function, pickled = _function(record), base64.b64decode(record["arguments"])
    signature = inspect.getfullargspec(inspect.unwrap(function))

    def answer(route: Route = (), leaf: Any = None, given: Any = None) -> list[Any]:
        try:
            given = given or pickle.loads(pickled)
            arguments, options = _with(given, route, leaf) if route else given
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
            return describe(result) if route else describe.answer(result, arguments)
        except (Exception, SystemExit) as error:
            return describe.error(error)

    again = [answer() for _ in range(4)]
    chosen = sorted(_leaves(pickle.loads(pickled)), key=lambda found: len(found[0]))[:_MAX_LEAVES]
    leaves: list[dict[str, Any]] = [
        {
            "value": describe(leaf),
            "route": [step if type(step) in (int, str) else "" for step in route],
            "unequal": answer(route, _unequal(leaf)),
            "nearby": [answer(route, near) for near in _nearby(leaf)],
        }
        for route, leaf in chosen
    ]
    kept = pickle.loads(pickled)
    started = time.process_time()
    reused = [answer(given=kept) for _ in range(3)]
    quick = time.process_time() - started < 3 * _QUICK_SECONDS
    for (route, leaf), found in zip(chosen[:2] if far else (), leaves):
        try:
            further = [answer(route, value) for value in _further(leaf)] if quick else []
        except ArithmeticError:
            continue  # The end of the calendar.
        found["further"] = further
    return {"again": again, "leaves": leaves, "reused": reused}


def replay(plan: dict[str, Any], tree: Tree, channel: Channel) -> None:
    sys.path[:0] = [
        *plan["python_path"],
        *(os.path.join(tree.top, folder) for folder in plan["import_roots"]),
    ]
    sys.argv[:] = ["app.py"]
    set_up_django(plan, tree)
    describe = Describer([tree.top])
    asked = plan["replay"]
    imported = {
        name for name in sorted({record["module"] for _, record in asked["calls"]}) if _is_importable(name)
    }
    gc.freeze()
    spent: dict[tuple[str, str], float] = defaultdict(float)
    for index, record in asked["calls"]:
        function = (record["path"], record["function"])
        if record["module"] not in imported:
            channel.send("unanswered", index=index, obstacle="import")
        elif spent[function] >= _SECONDS_A_FUNCTION:
            channel.send("unanswered", index=index, obstacle="time")
        else:
            child = os.fork()
            if child == 0:
                _answer_and_exit(index, record, describe, asked["far"], channel)
            _, status, usage = os.wait4(child, 0)
            ending = -os.waitstatus_to_exitcode(status)
            if ending in (signal.SIGPROF, signal.SIGALRM):
                channel.send("unanswered", index=index, obstacle="time")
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


def _answer_and_exit(
    index: int, record: dict[str, Any], describe: Describer, far: bool, channel: Channel
) -> NoReturn:
    """Runs in a child of its own. The verifier takes a call of which it hears nothing for a crash."""
    try:
        channel.adopt()
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_A_CALL)
        signal.alarm(_SECONDS_ASLEEP)
        answers = _answers(record, describe, far)
        signal.setitimer(signal.ITIMER_PROF, 0)  # Half an event would end the replay of every call.
        signal.alarm(0)
        channel.send("answers", index=index, **answers)
    except BaseException:
        channel.send("unanswered", index=index, obstacle="set-up")
    finally:
        os._exit(0)
