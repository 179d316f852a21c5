"""Whether a change's own tests prove it. This is part of the signed evidence, and decides no verdict."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Standing = Literal[
    "wrong-answer",  # it passes, and without the change one of its checks fails
    "error",  # it passes, and without the change the code raises an error
    "missing-name",  # it passes, and without the change it only lacks a module, a name or a parameter
    "passes-anyway",  # it passes without the change too
    "passes",  # it passes, and the change has no code to prove
    "fails",  # it fails with the change
    "never-runs",  # it is skipped, expected to fail, deselected or not collected
    "unknown",
]
Answer = Literal["yes", "new-code", "partly", "no", "unknown", "nothing-to-prove"]
# `checks` were added to an old test. An `old-test` was edited, or failed on the base as it stands.
Part = Literal["test", "row", "checks", "old-test"]
PROVING: tuple[Standing, ...] = ("wrong-answer", "error")
_MOST_OF_A_STANDING = 500


class NewTest(Struct, frozen=True):
    name: str  # within its file, with its row
    path: str
    line: int | None
    standing: Standing
    part: Part = "test"
    why: str = ""  # how it fails without the change, why it never runs, or why ohx could not tell


class ChangedFunction(Struct, frozen=True):
    # It may also be a value of a module or a class.
    name: str
    path: str
    line: int
    proven: bool  # a test that fails without the change executes one of its changed statements


class Proof(Struct, frozen=True, kw_only=True):
    code_changed: bool = False  # in more than comments, docstrings and layout
    tests: tuple[NewTest, ...] = ()
    unlisted: dict[Standing, int] = {}  # how many more there are than a record has room for
    functions: tuple[ChangedFunction, ...] = ()
    by_task: bool = False  # a task's acceptance tests execute the changed code

    def count(self, *standings: Standing) -> int:
        listed = sum(test.standing in standings for test in self.tests)
        return listed + sum(self.unlisted.get(standing, 0) for standing in standings)

    @property
    def unproven(self) -> list[ChangedFunction]:
        return [function for function in self.functions if not function.proven]

    @property
    def answer(self) -> Answer:
        if not (self.count(*PROVING, "missing-name") or self.by_task):
            if not self.code_changed:
                return "nothing-to-prove"
            return "unknown" if self.count("unknown") else "no"
        if self.count("fails"):
            return "no"
        if self.unproven or self.count("never-runs", "unknown"):
            return "partly"
        return "yes" if self.count(*PROVING) or self.by_task else "new-code"


def joined_proof(parts: Iterable[Proof]) -> Proof | None:
    """Join what each suite showed. A function is proven if the tests of any suite prove it."""
    proofs = list(parts)
    if not proofs:
        return None
    functions: dict[tuple[str, str], ChangedFunction] = {}
    for function in (function for proof in proofs for function in proof.functions):
        if function.proven or (function.path, function.name) not in functions:
            functions[function.path, function.name] = function
    seen, tests = Counter[Standing](), []
    for test in dict.fromkeys(test for proof in proofs for test in proof.tests):
        seen[test.standing] += 1
        if seen[test.standing] <= _MOST_OF_A_STANDING:
            tests.append(test)
    return Proof(
        code_changed=any(proof.code_changed for proof in proofs),
        tests=tuple(tests),
        unlisted={kind: n - _MOST_OF_A_STANDING for kind, n in seen.items() if n > _MOST_OF_A_STANDING},
        functions=tuple(functions.values()),
        by_task=any(proof.by_task for proof in proofs),
    )
