"""Every reason for which a failure does not count. Only `core.account` and `core.incidents` give them."""

import datetime

from msgspec import Struct


class _Excuse(Struct, frozen=True, tag_field="kind"):
    pass


class FailedAtLocking(_Excuse, frozen=True, tag="failed-at-locking"):
    """The baseline had this failure too, so the contract never protected against it."""


class Quarantined(_Excuse, frozen=True, tag="quarantined"):
    """The locked settings let this test fail."""

    until: datetime.date | None
    reason: str


class Flaky(_Excuse, frozen=True, tag="flaky"):
    """The test both passes and fails on the base, and the change has not made that worse."""

    failures: int
    rounds: int
    base_failures: int
    base_rounds: int


class DependsOnHashSeed(_Excuse, frozen=True, tag="depends-on-hash-seed"):
    """Both sides fail under the seed that was drawn, and both pass under the baseline's."""


class NeedsEarlierTests(_Excuse, frozen=True, tag="needs-earlier-tests"):
    """The test failed only in a shard. It fails in that shard on the base too, and passes in the whole suite."""


class FailsOnBaseToo(_Excuse, frozen=True, tag="fails-on-base-too"):
    """The very same run of the base fails in the same way. This never stands in for a protected test's pass."""


class MarkRemoved(_Excuse, frozen=True, tag="mark-removed"):
    """The test was expected to fail and now works, which fails it. The change's version has no such mark."""


class ReplacedByTask(_Excuse, frozen=True, tag="replaced-by-task"):
    """The owner signed that an open task replaces the test, and the change's own suite does not fail it."""


class Relabelled(_Excuse, frozen=True, tag="relabelled"):
    """The case is gone under its old id, and one whose id differs only in what varies by itself has passed."""

    now: str


Excuse = (
    FailedAtLocking
    | Quarantined
    | Flaky
    | DependsOnHashSeed
    | NeedsEarlierTests
    | FailsOnBaseToo
    | MarkRemoved
    | ReplacedByTask
    | Relabelled
)


class Excusal(Struct, frozen=True):
    """One use of an excuse, as the evidence keeps it."""

    subject: str  # a test's id, or a failure outside the tests in words
    excuse: Excuse
