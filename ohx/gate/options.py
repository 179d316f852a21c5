"""How a verification is to be carried out."""

from msgspec import Struct, field

from ohx.sandbox.processors import processors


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
