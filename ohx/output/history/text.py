"""History for a terminal: a row for each commit, then a summary that fits one screen."""

import textwrap
from collections.abc import Iterator, Sequence

from click import style

from ohx.core.replay import Replayed, Summary
from ohx.formats.escape import line, lines
from ohx.output.history import words
from ohx.output.wording import count

_COLOURS = {"ready": "green", "needs_approval": "yellow", "blocked": "red", "not_judged": "magenta"}
_MOST = 4  # entries of a list; the page and the JSON have them all
_REST = "`--out history.html` lists all"


def row(each: Replayed, uses_ohx: bool, width: int) -> str:
    evidence = f"{'evidence' if each.evidence else 'no evidence':<13}" if uses_ohx else ""
    marks = [words.PROOFS[each.answer]] if each.answer else []
    marks += [f"{count(each.lines_not_run, 'line')} not run"] * bool(each.lines_not_run)
    mark = f"  [{', '.join(marks)}]" if marks else ""
    verdict = f"{words.verdict(each):<12}"
    subject = _cut(each.subject, width - 12 - len(verdict + evidence + mark))
    said = f"{each.commit[:10]}  {style(verdict, fg=_COLOURS[each.outcome])}{evidence}{subject}"
    said += style(mark, dim=True) if mark else ""
    if reason := words.reason(each):
        approval = "needs approval, " if each.outcome == "needs_approval" else ""
        said += "\n  " + style(_cut(approval + reason.partition("\n")[0], width - 2), dim=True)
    return said


def summary(total: Summary, commits: Sequence[Replayed], width: int) -> str:
    said = [style(text, bold=True) for text in _wrapped(words.headline(total), width)]
    facts = words.caveats(total) + ([words.without_evidence(commits)] if total.uses_ohx and commits else [])
    said += [text for fact in facts for text in _wrapped(fact, width)]
    said += ["", *_sections(total, width), ""] if commits else []
    for number, step in enumerate(words.next_steps(total)):
        said += _wrapped(step, width, "      " if number else "Next: ", "      ")
    return "\n".join(said)


def _sections(total: Summary, width: int) -> Iterator[str]:
    def section(title: str, text: str = "") -> Iterator[str]:
        first, *rest = _wrapped(f"{title} {text}", width, later="  ")
        yield style(first[: len(title)], bold=True) + first[len(title) :]
        yield from rest

    if total.stops:
        yield from section("Stops by rule:")
        kinds = {True: "the owner can approve it", False: "needs a fix"}
        for stop in total.stops:
            yield _counted(len(stop.commits), f"{stop.rule} ({kinds[stop.approvable]})", width)
    for group in total.unjudged:
        yield from section(f"Not judged, {count(len(group.commits), 'commit')}:", f"[{group.code}]")
        cause = lines(group.cause, 400)
        for text in (*cause[:_MOST], *["..."] * bool(cause[_MOST:]), *lines(group.remedy)):
            yield from _wrapped(text, width, "  ", "  ")
    if total.not_judged == total.replayed:
        return
    yield from section("Fixes that a test proves:", words.proof(total))
    yield from section("Changed lines that nothing ran:", words.lines_not_run(total))
    yield from _listed([(number, path) for path, number in total.lines_not_run.items()], "file", width)
    if total.locked_at:
        yield from section("Tests that ohx could not protect:", words.protection(total))
        causes = [(len(group.tests), words.cause(group)) for group in total.unprotected]
        yield from _listed(causes, "cause", width)
    for hint in total.hints[:_MOST]:
        yield from _wrapped(hint, width, "  ", "  ")
    if total.settings:
        yield from section("Settings that may mend that:", words.PASTE)
        # These are neither wrapped nor cut, so that they can be pasted.
        yield from ("  " + style(line(text), fg="cyan") for text in words.setting_lines(total.settings))


def _listed(entries: Sequence[tuple[int, str]], noun: str, width: int) -> Iterator[str]:
    shown = entries if len(entries) <= _MOST else entries[: _MOST - 1]
    yield from (_counted(number, text, width) for number, text in shown)
    if rest := entries[len(shown) :]:
        yield _counted(
            sum(number for number, _ in rest), f"in {count(len(rest), f'more {noun}')}: {_REST}", width
        )


def _counted(number: int, text: str, width: int) -> str:
    """A long text loses its middle, since a cause ends with what would mend it."""
    shown = line(text, 2 * width - 40)
    return textwrap.fill(shown, width, initial_indent=f"{number:>6,}  ", subsequent_indent=" " * 8)


def _wrapped(text: str, width: int, first: str = "", later: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(width, first, later, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(line(text))


def _cut(text: str, width: int) -> str:
    text, width = line(text), max(width, 12)
    return text if len(text) <= width else text[: width - 3] + "..."
