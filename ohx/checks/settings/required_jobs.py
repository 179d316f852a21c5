"""What the jobs of GitHub Actions lose together, though each command still runs."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from ohx.checks.settings.common import Loosening, shown
from ohx.checks.settings.follow import FAMILIES, Follower
from ohx.checks.settings.inventory import Unit
from ohx.checks.settings.pipelines import is_workflow
from ohx.checks.settings.platforms import legs_of
from ohx.checks.settings.stand_ins import Placed, StandIns
from ohx.checks.settings.summary_jobs import is_hollow, summed_up
from ohx.formats.expressions import holds
from ohx.formats.values import mapping

Job = tuple[str, str]  # its file and its title


def _jobs(side: Follower, path: str) -> dict[str, Any]:
    return mapping(side.yaml(path).get("jobs"))


def _names(side: Follower) -> dict[Job, str]:
    """A branch rule knows a job by this name."""
    paths = sorted(filter(is_workflow, side.paths))
    return {(p, t): str(mapping(job).get("name", t)) for p in paths for t, job in _jobs(side, p).items()}


def _checks(units: list[Unit], path: str, titles: list[str]) -> list[Placed]:
    places = {(path, f"job {title}") for title in titles}
    return [(u, c) for u in units if (u.path, u.title) in places for c in u.checks if not c.ignored]


def forgotten_checks(
    before: Follower, after: Follower, old: list[Unit], new: list[Unit], stand_ins: StandIns
) -> Iterator[tuple[str, Loosening]]:
    """A job that sums up others no longer fails when one of their checks does."""

    def is_among(check: Placed, offered: list[Placed]) -> bool:
        alike = [each for each in offered if FAMILIES[each[1].tool] == FAMILIES[check[1].tool]]
        return stand_ins.shortfall(check, alike) is None

    was, now = _names(before), _names(after)
    everywhere = [(unit, check) for unit in new if unit.kind == "ci" for check in unit.checks]
    told = set()
    for ((path, title), name), surely in product(was.items(), (False, True)):
        titles = summed_up(_jobs(before, path), title, surely)
        if (path, title) in now and is_hollow(mapping(_jobs(after, path)[title])):
            titles.append(title)  # It handed its checks to other jobs, and has to sum them up.
        if (path, title) in told or not (guarded := _checks(old, path, titles)):
            continue
        # A required job that is gone stops every merge, so only what takes its place is judged.
        heirs = [job for job in now if now[job] == name and (job == (path, title) or was.get(job) != name)]
        heirs = heirs or [
            (p, t)
            for p, t in now
            if (p, t) == (path, title) or ((p, t) not in was and summed_up(_jobs(after, p), t))
        ]
        offered = [c for p, t in heirs for c in _checks(new, p, [t, *summed_up(_jobs(after, p), t, surely)])]
        # A check that runs nowhere any more is reported as that.
        lost = [c for c in guarded if heirs and not is_among(c, offered) and is_among(c, everywhere)]
        for text, job in dict.fromkeys((check.text, unit.title) for unit, check in lost):
            file, heir = heirs[0]
            told.add((path, title))
            loss = f"job {heir} failed when {shown(text)} ({job}) did -> it passes or is skipped"
            yield file, Loosening(loss, (f"{heir}:",))


def _test_jobs(side: Follower, units: list[Unit]) -> Iterator[tuple[str, dict[str, Any], list[Any]]]:
    """Each job that runs tests, with its file and the rows of its matrix that can fail."""
    for unit in units:
        if is_workflow(unit.path) and any(FAMILIES[c.tool] == "tests" and not c.ignored for c in unit.checks):
            job = mapping(_jobs(side, unit.path).get(unit.title.removeprefix("job ")))
            lenient = job.get("continue-on-error", "false")
            yield unit.path, job, [leg["matrix"] for leg in legs_of(job, [{}]) if not holds(lenient, leg)]


def dropped_python(
    before: Follower, after: Follower, old: list[Unit], new: list[Unit]
) -> Iterator[tuple[str, Loosening]]:
    """Old releases of Python leave a matrix as they expire. The newest leaves only because it fails."""
    tested = [
        (int(found[1]), path)
        for path, _, rows in _test_jobs(before, old)
        for row in rows
        for key, value in mapping(row).items()
        if "py" in key.lower() and (found := re.fullmatch(r"3\.(\d{1,2})", str(value)))
    ]
    jobs = list(_test_jobs(after, new))
    left = re.findall(
        r"(?:\b3\.|\bpy3)(\d{1,2}|x)",
        str([(rows, job.get("steps"), job.get("with")) for _, job, rows in jobs]),
    )
    if tested and left and "x" not in left and (newest := max(map(int, left))) < max(tested)[0]:
        minor, path = max(tested)
        yield path, Loosening(f"the newest Python that is tested, 3.{minor} -> 3.{newest}", (f"3.{newest}",))
