"""How a verification is to be carried out."""

import os

from msgspec import Struct, field


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(Struct, frozen=True):
    sandbox: str = "auto"
    fresh: bool = False
    jobs: int = field(default_factory=processors)
    mutation: bool = False
    verdict_only: bool = False  # it may stop at the first failure
    decides_merge: bool = False  # then no test is spared, and the suite is split only if the owner asks
    split_asked: bool = False

    @property
    def may_split(self) -> bool:
        return self.split_asked or not self.decides_merge

    @property
    def exact(self) -> bool:
        return self.decides_merge and not self.split_asked
