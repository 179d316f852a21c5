"""What became of a locked test that the candidate did not keep."""

from typing import Literal

from msgspec import Struct

from ohx.core.findings import Finding


class Loss(Struct, frozen=True, kw_only=True):
    kind: Literal["removed", "skipped", "edited"]
    test: str
    path: str
    line: int | None
    why: str  # follows the test's name in a sentence
    detail: str = ""

    def finding(self, rule: str, remedy: str) -> Finding:
        return Finding(
            rule=rule,
            path=self.path,
            line=self.line,
            message=f"{self.test} {self.why}",
            detail=self.detail,
            remedy=remedy,
            test=self.test,
            approvable=True,
        )
