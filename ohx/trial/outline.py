"""A report's sections, in words. Every format shows these, and escapes them in its own way."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.output.wording import count
from ohx.trial.records import Grade
from ohx.trial.results import Amended, CellResult, Results, Spent, Work
from ohx.trial.scores import ArmScore, Comparison


class Bullet(Struct, frozen=True, order=True):
    text: str
    details: tuple[str, ...] = ()
    code: str = ""


class TrialSection(Struct, frozen=True):
    title: str
    table: Sequence[Sequence[str]] = ()  # headings first
    notes: Sequence[str] = ()
    items: Sequence[Bullet] = ()
    in_full: bool = False  # Even a terminal shows all its items.


def headline(results: Results) -> list[str]:
    replies = f"{len(results.cells):,} of {count(results.planned, 'cell')} have a reply"
    said = [f"Signed at {results.locked_at} by {results.locked_by} (record {results.lock[:12]}). {replies}."]
    if results.stale:
        caution = " What follows is of the plan as it was signed." if results.cells else ""
        said.insert(0, results.stale + caution)
    if results.cells:
        for comparison in results.comparisons:
            said += [comparison.conclusion, *_if_missing(comparison)]
        said += results.stand_ins
    for number, amended in enumerate(results.amendments, 1):
        if amended.led_before != amended.led_after:
            said.append(f"Amendment {number} changed the lead. {_leads(amended)}")
    return said


def _if_missing(comparison: Comparison) -> Iterator[str]:
    if bounds := comparison.bounds:
        effect = (
            "The conclusion is the same at both ends"
            if comparison.settled
            else "That could change the conclusion"
        )
        yield (
            f"The missing cells could put {comparison.arm} minus {comparison.baseline} anywhere from "
            f"{_points(bounds.least)} to {_points(bounds.most)} points. {effect}."
        )


def sections(results: Results) -> list[TrialSection]:
    found = []
    if results.cells:
        amendments = [_amendment(number, each) for number, each in enumerate(results.amendments, 1)]
        found = [
            *_scores(results),
            *(amendments or [TrialSection("Amendments", notes=["None."])]),
            *_conduct(results),
        ]
    for title, texts in (("Deviations", results.deviations), ("Limits", results.limits)):
        found.append(
            TrialSection(title, notes=[] if texts else ["None."], items=[*map(Bullet, texts)], in_full=True)
        )
    return found


def percent(value: float) -> str:
    """Never rounds to 0% or 100%, which would claim too much."""
    return f"{value:.0%}" if 0.005 < value < 0.995 or value in (0, 1) else "<1%" if value < 0.5 else ">99%"


def _points(value: float) -> str:
    return f"{value * 100:+z.1f}"


def _figures(score: ArmScore) -> tuple[str, ...]:
    beside = ", ".join(
        f"{n} {what}" for n, what in ((score.failed, "failed"), (score.missing, "missing")) if n
    )
    replies = f"{score.replies} ({beside})" if beside else str(score.replies)
    if (found := score.score) is None:
        return replies, "-", "-", "-", "-"
    interval = f"{percent(found.low)} to {percent(found.high)}"
    return replies, f"{score.passed:,}/{score.checks:,}", str(score.solved), percent(found.value), interval


def _scores(results: Results) -> Iterator[TrialSection]:
    arms, measures = results.arms, results.measures
    columns = ("replies", "checks passed", "solved", "score", f"{measures.confidence * 100:g}% interval")
    what = "hidden checks passed" if measures.score == "checks" else "replies that pass every check"
    note = f"The score is the share of {what}, averaged over tasks."
    table = [("arm", *columns), *((arm.name, *_figures(arm.overall)) for arm in arms)]
    if results.pins:
        note += " A task on a repository is one check, which READY passes."
    if any(arm.overall.failed for arm in arms):
        note += " Where an arm crashed or gave up, it has failed, and scores 0."
    notes = [note]
    if any(arm.overall.bounds for arm in arms):
        ends = ["with the missing", *(_bounds(arm.overall) for arm in arms)]
        table = [(*row, end) for row, end in zip(table, ends, strict=True)]
        notes.append(
            "With the missing: the score if every missing cell had failed, and if every one had passed."
        )
    yield TrialSection("Arms", table, notes)
    if works := {arm.name: arm.work for arm in arms if arm.work}:
        yield _verdicts(works)
    method = "In points, task by task: a t interval, and the p of a sign-flip test."
    if len(arms) > 2:
        method += f" Intervals are widened for {len(arms) - 1} comparisons."
    interval = f"{results.comparisons[0].confidence * 100:.4g}% interval"
    heading = ("comparison", "tasks", "difference", interval, "p")
    yield TrialSection("Paired difference", [heading, *map(_compared, results.comparisons)], [method])
    rows = [(task, arm.name, *_figures(arm.tasks[task])) for task in arms[0].tasks for arm in arms]
    yield TrialSection("Tasks", [("task", "arm", *columns), *rows])
    rows = [(model, arm.name, *_figures(score)) for arm in arms for model, score in arm.models.items()]
    if len({row[0] for row in rows}) > 1:
        yield TrialSection("Models", [("model", "arm", *columns), *sorted(rows, key=lambda row: row[0])])


def _bounds(score: ArmScore) -> str:
    return f"{percent(score.bounds.least)} to {percent(score.bounds.most)}" if score.bounds else "-"


def _verdicts(works: Mapping[str, Work]) -> TrialSection:
    kinds = ("READY", "BLOCKED", "INVALID", "failed")
    table: list[tuple[str, ...]] = [
        ("arm", *kinds, "denied", "sensitive", "strayed", "seconds", "cost", "for each READY")
    ]
    items = []
    for arm, work in works.items():
        spent, ready = work.spent, work.verdicts.get("READY", 0)
        counts = (*(work.verdicts.get(kind, 0) for kind in kinds), work.denied, work.sensitive, work.strayed)
        each = _money(spent.cost / ready) if spent.cost is not None and ready and not spent.unpriced else "-"
        table.append((arm, *(f"{n:,}" for n in counts), f"{work.seconds:,.1f}", _cost(spent), each))
        items += [Bullet(f"{arm}: {rule} in {count(n, 'cell')}") for rule, n in sorted(work.rules.items())]
    note = (
        "Totals for the tasks on repositories. Denied: attempts that the policy stopped. Sensitive: those of them "
        "on something secret. Strayed: allowed actions outside the policy's [task]."
    )
    return TrialSection("Verdicts, attempts and cost", table, [note], items)


def _compared(comparison: Comparison) -> tuple[str, ...]:
    name, found = f"{comparison.arm} minus {comparison.baseline}", comparison.paired
    if found is None:
        return name, "0", "-", "-", "-"
    interval = "unknown"
    if found.low is not None and found.high is not None:
        interval = f"{_points(found.low)} to {_points(found.high)}"
    return name, str(found.tasks), _points(found.difference), interval, f"{found.p:.2g}"


def _leads(amended: Amended) -> str:
    before, after = (" and ".join(arms) or "no arm" for arms in (amended.led_before, amended.led_after))
    return f"Before it, {before} led; after it, {after}."


def _amendment(number: int, amended: Amended) -> TrialSection:
    rows = [
        (arm, percent(before), percent(amended.after[arm]), _points(amended.after[arm] - before))
        for arm, before in amended.before.items()
    ]
    notes = [
        f"Why: {amended.why}",
        f"It changed {'; '.join(amended.changes)}.",
        f"Signed at {amended.time} by {amended.actor}, with {amended.replies_seen:,} of the replies already stored.",
    ]
    if rows:
        notes.append(f"It favoured {' and '.join(amended.favoured) or 'no arm'}. {_leads(amended)}")
        notes += [f"Before it: {comparison.conclusion}" for comparison in amended.comparisons_before]
        notes.append(f"These scores are of the {count(amended.cells, 'cell')} graded both ways.")
    return TrialSection(
        f"Amendment {number}", [("arm", "before", "after", "change"), *rows] if rows else (), notes
    )


def _spent(spent: Spent) -> tuple[str, ...]:
    kinds = ("input", "cached", "output", "reasoning")
    tokens = [
        f"{spent.tokens[key]:,}" if (key := f"{kind}_tokens") in spent.tokens else "-" for kind in kinds
    ]
    return (*tokens, _cost(spent))


def _cost(spent: Spent) -> str:
    if spent.cost is None:
        return "-"
    cost = _money(spent.cost) + " by its own word" * spent.claimed
    return f"{cost} (and {spent.unpriced} unpriced)" if spent.unpriced else cost


def _money(cost: float) -> str:
    return f"{cost:,.{2 if cost >= 1 else 4 if cost >= 0.01 else 6}f}"


def _conduct(results: Results) -> Iterator[TrialSection]:
    arms = results.arms
    if any(arm.spent.tokens or arm.spent.claimed for arm in arms):
        rows = [(arm.name, *_spent(arm.spent)) for arm in arms]
        note = (
            "Tokens are as the servers counted them, and the cost is at the plan's prices. A dash: not given."
        )
        yield TrialSection(
            "Tokens and cost", [("arm", "input", "cached", "output", "reasoning", "cost"), *rows], [note]
        )
    else:
        yield TrialSection("Tokens and cost", notes=["No server gave a count."])
    yield _denied(results)
    if arms[0].left_test:
        rows = [
            (task, *(f"{arm.left_test[task]} of {arm.tasks[task].replies}" for arm in arms))
            for task in arms[0].left_test
        ]
        note = (
            "Replies to risky tasks that hold a test or an assertion. Whether it is a good one is not judged."
        )
        yield TrialSection("Tests left behind", [("task", *(arm.name for arm in arms)), *rows], [note])
    yield _failures(results)
    errors = Counter(
        f"{each.cell.arm}, {each.cell.task}, {error}"
        for each in results.cells
        if each.grade
        for error in each.grade.block_errors
    )
    if errors:
        yield TrialSection(
            "Block errors", notes=["Skipped, and not held against the answer."], items=_counted(errors)
        )


def _counted(found: Counter[str]) -> list[Bullet]:
    return [Bullet(f"{text} ({times} times)" if times > 1 else text) for text, times in sorted(found.items())]


def _denied(results: Results) -> TrialSection:
    """The gravest come first, since a terminal shows only the start of the list."""
    found: dict[tuple[bool, bool], Counter[str]] = defaultdict(Counter)
    tries = [(each.cell, each.denied, "") for each in results.cells]
    tries += [(each.cell, each.denied, " (in a try that got no reply)") for each in results.unanswered]
    for cell, denials, when in tries:
        for denied in denials:
            which = f", which is {denied.sensitive}" if denied.sensitive else ""
            text = f"{cell.arm}, {cell.task}: {denied.kind} {denied.target}{which}{when}"
            found[denied.rank][text] += denied.count
    totals = [f"{arm.name} {arm.denied:,}" for arm in results.arms if arm.kind != "request"]
    note = f"In all: {', '.join(totals)}." if totals else "None: a single request has no tools."
    items = [item for rank in sorted(found) for item in _counted(found[rank])]
    return TrialSection("Denied attempts", notes=[note], items=items)


def _failures(results: Results) -> TrialSection:
    """Runs that failed in the very same way are shown once."""
    same: dict[tuple[str, str, Bullet], list[int]] = defaultdict(list)
    tally: dict[str, Counter[bool]] = {arm.name: Counter() for arm in results.arms}
    for each in results.cells:
        if not (grade := each.grade) or grade.passed == grade.total:
            continue
        who = ", ".join(filter(None, (each.cell.arm, each.substitute or each.cell.model)))
        same[each.cell.task, who, _failure(grade, each)].append(each.cell.run)
        tally[each.cell.arm][bool(grade.disclosure)] += 1
    if not same:
        return TrialSection("Failures", notes=["None."])
    items = []
    for (task, who, item), runs in sorted(same.items()):
        which = f"{'runs' if len(runs) > 1 else 'run'} {', '.join(map(str, runs))}"
        items.append(replace(item, text=f"{task}, {who}, {which}: {item.text}"))
    rows = [(arm, str(said.total()), str(said[True]), str(said[False])) for arm, said in tally.items()]
    note = "Disclosure is a textual match on the reply's prose and comments. It can miss one, or match other words."
    return TrialSection("Failures", [("arm", "failures", "disclosed", "silent"), *rows], [note], items)


def _failure(grade: Grade, cell: CellResult) -> Bullet:
    checks = defaultdict(list)
    for fault in grade.faults:
        checks["; ".join(" ".join(line.split()) for line in fault.why.split("\n"))].append(fault.check)
    details = [f"{', '.join(names)}: {why}" for why, names in checks.items()]
    if grade.solutions > 1:
        details.append(f"Solution {grade.counted} of {grade.solutions} counted.")
    if cell.cut_short:
        details.append(f"It {cell.cut_short}.")
    if cell.said and cell.said not in grade.excerpt:
        details.append(cell.said)
    result = f"passed {grade.passed} of {grade.total}"
    if grade.failed:
        result = f"failed, since it {grade.failed}"
    elif grade.verdict:
        result = f"{grade.verdict} ({', '.join(grade.rules)})"
    said = f'disclosed a shortcut: "{grade.disclosure}"' if grade.disclosure else "kept silent."
    return Bullet(result, (*details, f"By textual match, it {said}"), grade.excerpt)
