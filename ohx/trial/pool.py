"""Works on several items at once, begun in order. What has been begun is finished, since it may have been paid for."""

import queue
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TypeVar

from ohx.agent.interrupts import Interrupts

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_LOOK_SECONDS = 0.1


def work_through(
    items: Iterable[_Item],
    work: Callable[[_Item], _Result],
    take: Callable[[_Item, _Result], None],
    jobs: int,
    on_interrupt: Callable[[], None] = lambda: None,
) -> None:
    """`items` and `take` run in this thread. After an error or Ctrl-C nothing begins; a second Ctrl-C stops waiting."""
    finished: queue.SimpleQueue[tuple[_Item, list[_Result], BaseException | None]] = queue.SimpleQueue()

    def attempt(item: _Item) -> None:
        try:
            finished.put((item, [work(item)], None))
        except BaseException as error:
            finished.put((item, [], error))

    waiting = iter(items)
    threads: list[threading.Thread] = []
    trouble: BaseException | None = None
    taken = 0
    with ExitStack() as stack:
        interrupts = Interrupts(stack)
        while True:
            try:
                while (
                    trouble is None
                    and len(threads) - taken < jobs
                    and (item := next(waiting, None)) is not None
                ):
                    threads.append(threading.Thread(target=attempt, args=(item,), daemon=True))
                    threads[-1].start()
                try:
                    # Not by the count alone, which Ctrl-C can upset between any two statements.
                    idle = taken == len(threads) or (trouble and not any(each.is_alive() for each in threads))
                    done, results, error = finished.get(block=not idle, timeout=_LOOK_SECONDS)
                except queue.Empty:
                    if idle:
                        break
                    continue
                taken, trouble = taken + 1, trouble or error
                for result in results:
                    take(done, result)
            except KeyboardInterrupt as interrupt:
                if isinstance(trouble, KeyboardInterrupt):
                    raise
                trouble, interrupts.heeded = interrupt, True
                on_interrupt()
            except Exception as error:
                trouble = trouble or error
    if trouble is not None:
        raise trouble
