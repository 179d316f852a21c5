"""A candidate as the rules see it, and the shape of a rule."""

import ast
import functools
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from ohx.checks.python.edits.losses import Loss
from ohx.core.contract import Contract, LockedFile
from ohx.core.findings import Finding
from ohx.core.tree import Entry, Revision
from ohx.formats.python import parse


class Change:
    """The difference between the locked tree and a candidate. Each blob is read and parsed once."""

    def __init__(
        self, contract: Contract, candidate: Revision, read: Callable[[Entry | LockedFile], bytes]
    ) -> None:
        self.contract, self.candidate = contract, candidate
        self.paths = contract.changes(candidate.files)
        self._reader = read
        self._read = functools.lru_cache(maxsize=256)(read)
        self._parse = functools.lru_cache(maxsize=64)(parse)

    def under(self, contract: Contract) -> "Change":
        return Change(contract, self.candidate, self._reader)

    def before(self, path: str) -> bytes | None:
        file = self.contract.suite.files.get(path)
        return None if file is None else self._read(file)

    def after(self, path: str) -> bytes | None:
        entry = self.candidate.files.get(path)
        return None if entry is None else self._read(entry)

    def module_before(self, path: str) -> ast.Module | None:
        content = self.before(path)
        return None if content is None else self._parse(content)

    def module_after(self, path: str) -> ast.Module | None:
        content = self.after(path)
        return None if content is None else self._parse(content)

    def added(self) -> list[str]:
        return [path for path in self.paths if path not in self.contract.suite.files]


class Observed(Struct, frozen=True):
    """What running the candidate showed."""

    losses: Sequence[Loss] = ()  # among the locked tests, in the candidate's own suite
    gaming: Sequence[Finding] = ()


class Rule(Struct, frozen=True):
    id: str
    check: Callable[[Change, Observed], Iterable[Finding]]
