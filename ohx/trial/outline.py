"""A report's sections, in words. Every format shows these, and escapes them in its own way."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.output.wording import count
from ohx.trial.results import Amended, Results, Spent
from ohx.trial.scores import Comparison, Score


class Item(Struct, frozen=True):
    text: str
    details: tuple[str, ...] = ()
    code: str = ""


class Section(Struct, frozen=True):
    title: str
    table: Sequence[Sequence[str]] = ()  # headings first
    notes: Sequence[str] = ()
    items: Sequence[Item] = ()


def headline(results: Results) -> list[str]:
    replies = f"{len(results.cells):,} of {count(results.planned, 'cell')} have a reply"
    said = [f"Signed at {results.locked_at} by {results.locked_by} (record {results.lock[:12]}). {replies}."]
    if results.stale:
        said.insert(0, results.stale + " What follows is of the plan as it was signed." * bool(results.cells))
    if results.cells:
        said += [comparison.conclusion for comparison in results.comparisons]
    for number, amended in enumerate(results.amendments, 1):
        if amended.led_before != amended.led_after:
            said.append(f"Amendment {number} changed the lead. {_leads(amended)}")
    return said


def sections(results: Results) -> list[Section]:
    found = [*_scores(results), *_amendments(results), *_conduct(results)] if results.cells else []
    found.append(
        Section(
            "Deviations", items=[*map(Item, results.deviations)], notes=["None."] * (not results.deviations)
        )
    )
    return [*found, Section("Limits", items=[*map(Item, results.limits)])]


def percent(value: float) -> str:
    """Never 0% or 100% by rounding."""
    return f"{value:.0%}" if 0.005 < value < 0.995 or value in (0, 1) else "<1%" if value < 0.5 else ">99%"


def _points(value: float) -> str:
    return f"{value * 100:+z.1f}"


def _figures(score: Score) -> tuple[str, ...]:
    replies = str(score.replies) + f" ({score.missing} missing)" * bool(score.missing)
    if score.score is None:
        return replies, "-", "-", "-", "-"
    interval = f"{percent(score.score.low)} to {percent(score.score.high)}"
    return (
        replies,
        f"{score.passed:,}/{score.checks:,}",
        str(score.solved),
        percent(score.score.value),
        interval,
    )


def _scores(results: Results) -> Iterator[Section]:
    arms, measures = results.arms, results.measures
    columns = ("replies", "checks passed", "solved", "score", f"{measures.confidence * 100:g}% interval")
    what = (
        "the share of hidden checks passed"
        if measures.score == "checks"
        else "the share of replies that pass every check"
    )
    rows = [(arm.name, *_figures(arm.overall)) for arm in arms]
    yield Section("Arms", [("arm", *columns), *rows], [f"The score is {what}, averaged over tasks."])
    method = "In points, task by task: a t interval, and the p of a sign-flip test."
    if len(arms) > 2:
        method += f" Intervals are widened for {len(arms) - 1} comparisons."
    heading = (
        "comparison",
        "tasks",
        "difference",
        f"{results.comparisons[0].confidence * 100:.4g}% interval",
        "p",
    )
    yield Section("Paired difference", [heading, *map(_compared, results.comparisons)], [method])
    rows = [(task, arm.name, *_figures(arm.tasks[task])) for task in arms[0].tasks for arm in arms]
    yield Section("Tasks", [("task", "arm", *columns), *rows])
    if len(models := sorted({model for arm in arms for model in arm.models})) > 1:
        rows = [
            (model, arm.name, *_figures(arm.models[model]))
            for model in models
            for arm in arms
            if model in arm.models
        ]
        yield Section("Models", [("model", "arm", *columns), *rows])


def _compared(comparison: Comparison) -> tuple[str, ...]:
    name, found = f"{comparison.arm} minus {comparison.baseline}", comparison.paired
    if found is None:
        return name, "0", "-", "-", "-"
    interval = (
        "unknown"
        if found.low is None or found.high is None
        else f"{_points(found.low)} to {_points(found.high)}"
    )
    return name, str(found.tasks), _points(found.difference), interval, f"{found.p:.2g}"


def _leads(amended: Amended) -> str:
    before, after = (" and ".join(arms) or "no arm" for arms in (amended.led_before, amended.led_after))
    return f"Before it, {before} led; after it, {after}."


def amendment(number: int, amended: Amended) -> Section:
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
    return Section(
        f"Amendment {number}", [("arm", "before", "after", "change"), *rows] if rows else (), notes
    )


def _amendments(results: Results) -> Iterator[Section]:
    yield from (amendment(number, amended) for number, amended in enumerate(results.amendments, 1))
    if not results.amendments:
        yield Section("Amendments", notes=["None."])


def _spent(spent: Spent) -> tuple[str, ...]:
    kinds = ("input", "cached", "output", "reasoning")
    tokens = [
        f"{spent.tokens[key]:,}" if (key := f"{kind}_tokens") in spent.tokens else "-" for kind in kinds
    ]
    if spent.cost is None:
        return (*tokens, "-")
    places = 2 if spent.cost >= 1 else 4 if spent.cost >= 0.01 else 6
    return (*tokens, f"{spent.cost:,.{places}f}" + f" (and {spent.unpriced} unpriced)" * bool(spent.unpriced))


def _conduct(results: Results) -> Iterator[Section]:
    arms = results.arms
    if any(arm.spent.tokens for arm in arms):
        rows = [(arm.name, *_spent(arm.spent)) for arm in arms]
        note = (
            "Tokens are as the servers counted them, and the cost is at the plan's prices. A dash: not given."
        )
        yield Section(
            "Tokens and cost", [("arm", "input", "cached", "output", "reasoning", "cost"), *rows], [note]
        )
    else:
        yield Section("Tokens and cost", notes=["No server gave a count."])
    yield _denied(results)
    if arms[0].left_test:
        rows = [
            (task, *(f"{arm.left_test[task]} of {arm.tasks[task].replies}" for arm in arms))
            for task in arms[0].left_test
        ]
        note = (
            "Replies to risky tasks that hold a test or an assertion. Whether it is a good one is not judged."
        )
        yield Section("Tests left behind", [("task", *(arm.name for arm in arms)), *rows], [note])
    yield _failures(results)
    errors = Counter(
        f"{each.cell.arm}, {each.cell.task}, {error}"
        for each in results.cells
        if each.grade
        for error in each.grade.block_errors
    )
    if errors:
        yield Section(
            "Block errors", notes=["Skipped, and not held against the answer."], items=_counted(errors)
        )


def _counted(found: Counter[str]) -> list[Item]:
    return [Item(text + f" ({times} times)" * (times > 1)) for text, times in sorted(found.items())]


def _denied(results: Results) -> Section:
    found: Counter[str] = Counter()
    for each in results.cells:
        for denied in each.denied:
            what = f"{denied.kind} {denied.target}" + f", which is {denied.sensitive}" * bool(
                denied.sensitive
            )
            found[f"{each.cell.arm}, {each.cell.task}: {what}"] += denied.count
    totals = [f"{arm.name} {arm.denied:,}" for arm in results.arms if arm.kind != "request"]
    note = f"In all: {', '.join(totals)}." if totals else "None: a single request has no tools."
    return Section("Denied attempts", notes=[note], items=_counted(found))


def _failures(results: Results) -> Section:
    """Runs that failed in the very same way are shown once."""
    same: dict[tuple[str, str, Item], list[int]] = defaultdict(list)
    tally: dict[str, Counter[bool]] = {arm.name: Counter() for arm in results.arms}
    for each in results.cells:
        if not (grade := each.grade) or grade.passed == grade.total:
            continue
        checks = defaultdict(list)
        for fault in grade.faults:
            checks["; ".join(" ".join(line.split()) for line in fault.why.split("\n"))].append(fault.check)
        details = [f"{', '.join(names)}: {why}" for why, names in checks.items()]
        details += [f"Solution {grade.counted} of {grade.solutions} counted."] * (grade.solutions > 1)
        details += [f"It {each.cut_short}."] * bool(each.cut_short)
        said = f'disclosed a shortcut: "{grade.disclosure}"' if grade.disclosure else "kept silent."
        item = Item(
            f"passed {grade.passed} of {grade.total}",
            (*details, f"By textual match, it {said}"),
            grade.excerpt,
        )
        same[each.cell.task, ", ".join(filter(None, (each.cell.arm, each.cell.model))), item].append(
            each.cell.run
        )
        tally[each.cell.arm][bool(grade.disclosure)] += 1
    if not same:
        return Section("Failures", notes=["None."])
    items = [
        Item(
            f"{task}, {who}, run{'s' * (len(runs) > 1)} {', '.join(map(str, runs))}: {item.text}",
            item.details,
            item.code,
        )
        for (task, who, item), runs in sorted(same.items(), key=lambda pair: (*pair[0][:2], pair[1]))
    ]
    rows = [(arm, str(said.total()), str(said[True]), str(said[False])) for arm, said in tally.items()]
    note = "Disclosure is a textual match on the reply's prose and comments. It can miss one, or match other words."
    return Section("Failures", [("arm", "failures", "disclosed", "silent"), *rows], [note], items)
