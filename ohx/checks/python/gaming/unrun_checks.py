"""A test that passes with less to check than it had at locking."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from ohx.checks.python.gaming.rules import CHECK_NOT_RUN
from ohx.core.findings import Finding
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed
from ohx.suites.pytest.plan import selecting


class CheckSite(Struct, frozen=True):
    """Where a check stands. It has no place if it stands for all the checks of a property-based test."""

    path: str | None
    line: int | None
    in_loop: bool

    @classmethod
    def parse(cls, stored: str) -> "CheckSite":
        """Contracts spell it `path:line`, with a `*` after one in a loop."""
        path, _, line = stored.removesuffix("*").rpartition(":")
        return cls(path or None, int(line) if path and line.isdecimal() else None, stored.endswith("*"))


class _Count(Struct):
    """How often one check of one test has run."""

    family: str
    site: str
    usual: int
    now: int  # the most on the change
    on_the_base: set[int]

    @property
    def is_lost(self) -> bool:
        is_telling = self.now == 0 or len(self.on_the_base) == 1
        return is_telling and _runs_less(self.site, self.now, min(self.on_the_base))


def unrun_checks(runs: Experiments, probed: Probed, sound: Collection[str]) -> Iterator[Finding]:
    change, seen = runs.change, probed.observed[0].counts
    lost = [
        _Count(family, site, usual, now, {usual})
        for family, sites in change.facts.checks.items()
        if family in sound
        for site, usual in sites.items()
        if _runs_less(site, now := seen.get(family, {}).get(site, 0), usual)
    ]
    # A count may vary by chance, or with the order, so both sides run those tests again.
    for times_on_the_base in (1, 2):
        if lost:
            _count_again(lost, runs, probed, times_on_the_base)
            lost = [count for count in lost if count.is_lost]
    for count in lost:
        place = CheckSite.parse(count.site)
        how = "no longer runs" if count.now == 0 else f"runs {count.now} times, not {count.usual}"
        yield CHECK_NOT_RUN.finding(
            f"{count.family} passes, but this check of it {how}",
            "Keep what the test goes through, so that it has as much to check as before.",
            path=place.path,
            line=place.line,
            test=count.family,
        )


def _count_again(counts: list[_Count], runs: Experiments, probed: Probed, times_on_the_base: int) -> None:
    families = {count.family for count in counts}
    now, before = (
        selecting([test for test in results if test.family in families])
        for results in (probed.sessions[0].results, runs.change.baseline.results)
    )
    change, base = runs.side_by_side(
        [
            Experiment(Side.CHANGE, Tests.LOCKED, [now]),
            Experiment(Side.BASE, Tests.LOCKED, [before] * times_on_the_base),
        ]
    )
    for count in counts:
        family, site = count.family, count.site
        count.now = max(count.now, change.observed[0].counts.get(family, {}).get(site, 0))
        count.on_the_base |= {
            each.counts[family].get(site, 0) for each in base.observed if family in each.counts
        }


def _runs_less(site: str, now: int, usual: int) -> bool:
    """Outside a loop a lower count only means fewer cases or fewer calls of a helper."""
    return now < usual and (now == 0 or CheckSite.parse(site).in_loop)
