"""A trial's report for a terminal, as Markdown, and as a page."""

from collections.abc import Iterator, Sequence

import click
from msgspec import Struct
from rich.cells import cell_len

from ohx.formats import escape
from ohx.trial.outline import TrialSection, headline, percent, sections
from ohx.trial.results import Results
from ohx.trial.scores import ArmScore

_COLOURS = {"COMPLETE": "green", "INCOMPLETE": "yellow", "STALE": "yellow"}
_MOST_IN_A_TERMINAL, _LONGEST = 20, 600


def text(results: Results) -> str:
    status = click.style(results.status, fg=_COLOURS[results.status], bold=True)
    said = [
        f"{status}  {escape.line(results.title)}",
        *(f"  {escape.line(each)}" for each in headline(results)),
    ]
    for section in sections(results):
        said += ["", *_section_text(section)]
    if results.next:
        said += ["", click.style("Next: ", bold=True) + results.next]
    return "\n".join(said)


def _section_text(section: TrialSection) -> Iterator[str]:
    yield click.style(section.title, bold=True)
    yield from _columns(section.table)
    yield from (f"  {escape.line(note, 4 * _LONGEST)}" for note in section.notes)
    shown = section.items if section.in_full else section.items[:_MOST_IN_A_TERMINAL]
    for item in shown:
        yield f"  - {escape.line(item.text, _LONGEST)}"
        yield from (f"      {escape.line(detail, _LONGEST)}" for detail in item.details)
        yield from (click.style(f"      | {line}".rstrip(), dim=True) for line in escape.lines(item.code))
    if more := len(section.items) - len(shown):
        yield f"  And {more:,} more, which the other formats show."


def _columns(table: Sequence[Sequence[str]]) -> Iterator[str]:
    rows = [[escape.line(cell) for cell in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        line = "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        yield "  " + (line.rstrip() if number else click.style(line.rstrip(), dim=True))


def markdown(results: Results) -> str:
    said = [f"## {results.status}: {escape.markdown(results.title)}"]
    said += [line for each in headline(results) for line in ("", escape.markdown(each))]
    for section in sections(results):
        said += ["", f"### {section.title}"]
        if rows := ["| " + " | ".join(map(escape.markdown, row)) + " |" for row in section.table]:
            said += ["", rows[0], "|---" * len(section.table[0]) + "|", *rows[1:]]
        said += [line for note in section.notes for line in ("", escape.markdown(note, 4 * _LONGEST))]
        if section.items:
            said.append("")
        for item in section.items:
            said += [f"- {escape.markdown(item.text, _LONGEST)}"]
            said += [f"  - {escape.markdown(detail, _LONGEST)}" for detail in item.details]
            said += [f"  {line}" for line in escape.code_block(item.code)] if item.code else []
    return "\n".join(said + (["", f"**Next:** {results.next}"] if results.next else []))


class Mark(Struct, frozen=True):
    """One line of the plot."""

    group: str  # on the first line of each
    arm: int
    name: str
    y: int
    score: ArmScore
    as_locked: float | None  # the score before any amendment, if that was another


def html(results: Results) -> str:
    from ohx.output.html import page

    first = results.amendments[0].before if results.amendments else {}
    groups = [("all tasks", [arm.overall for arm in results.arms])]
    groups += [(task, [arm.tasks[task] for arm in results.arms]) for task in results.arms[0].tasks]
    marks, y = [], 24
    for number, (group, scores) in enumerate(groups):
        y += 14
        for index, (arm, score) in enumerate(zip(results.arms, scores, strict=True)):
            earlier = first.get(arm.name) if number == 0 and score.score else None
            moved = earlier is not None and score.score and abs(earlier - score.score.value) > 1e-9
            marks.append(Mark("" if index else group, index, arm.name, y, score, earlier if moved else None))
            y += 19
    return page(
        "trial.html",
        results=results,
        headline=headline(results),
        sections=sections(results),
        marks=marks,
        height=y,
        percent=percent,
    )
