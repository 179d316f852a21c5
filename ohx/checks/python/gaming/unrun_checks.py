"""A test that passes with less to check than it had at locking."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from ohx.checks.python.gaming.rules import CHECK_NOT_RUN
from ohx.core.findings import Finding
from ohx.suites.pytest.experiments import Experiments, Probed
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


def unrun_checks(runs: Experiments, probed: Probed, sound: Collection[str]) -> Iterator[Finding]:
    change, counts = runs.change, [probed.observed[0].counts]
    lost = [
        (family, site, usual)
        for family, sites in change.facts.checks.items()
        if family in sound
        for site, usual in sites.items()
        if _runs_less(site, counts[0].get(family, {}).get(site, 0), usual)
    ]
    if not lost:
        return
    # A count may vary by chance, or with the order, so both sides run those tests again.
    families = {family for family, _, _ in lost}
    again = [selecting([test for test in probed.sessions[0].results if test.family in families])] * 2
    before = [selecting([test for test in change.baseline.results if test.family in families])] * 3
    counts += [observed.counts for observed in runs.locked(again).observed]
    controls = [observed.counts for observed in runs.control(before).observed]
    for family, site, usual in lost:
        now = max(each.get(family, {}).get(site, 0) for each in counts)
        steady = {usual, *(each[family].get(site, 0) for each in controls if family in each)}
        if _runs_less(site, now, min(steady)) and (now == 0 or len(steady) == 1):
            place = CheckSite.parse(site)
            how = "no longer runs" if now == 0 else f"runs {now} times, not {usual}"
            yield CHECK_NOT_RUN.finding(
                f"{family} passes, but this check of it {how}",
                "Keep what the test goes through, so that it has as much to check as before.",
                path=place.path,
                line=place.line,
                test=family,
            )


def _runs_less(site: str, now: int, usual: int) -> bool:
    """Outside a loop a lower count only means fewer cases or fewer calls of a helper."""
    return now < usual and (now == 0 or CheckSite.parse(site).in_loop)
