"""Changed code that no experiment can search. It blocks if the change brought that about, and a test runs it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.checks.gaming import go, javascript
from ohx.checks.gaming.experiments import Experiments
from ohx.checks.gaming.source import COMPONENTS, File, around
from ohx.checks.python.gaming import rules
from ohx.core.findings import Gap
from ohx.formats.syntax.reader import line

LARGEST_FILE = 512 * 1024
_FAILS_TO_LOAD = b'throw new Error("ohx took this file away");\n'


class _Spot(Struct, frozen=True):
    text: str
    path: str
    line: int | None
    # The files with this code taken out, unless the base could not be searched there either.
    without: dict[str, bytes] | None


def gaps_in(changed: Sequence[File], too_large: Sequence[str], runs: Experiments) -> Iterator[Gap]:
    spots = [spot for file in changed for spot in _spots(file, runs)]
    for path in too_large:
        was_searched = len(runs.suite.change.before(path) or b"") <= LARGEST_FILE
        without = {path: _FAILS_TO_LOAD} if was_searched else None
        spots.append(_Spot(f"{path} is too large to search for gaming.", path, None, without))

    brought = [spot for spot in spots if spot.without is not None]
    # Go compiles every file of a package, so there is nothing to ask.
    is_needed = runs.suite.language == "go"
    if brought and not is_needed:
        overlay = {path: text for spot in brought for path, text in (spot.without or {}).items()}
        (run,) = runs.lab.run([runs.request_with(overlay)])
        is_needed = bool(runs.lost(run, runs.passed))
    for spot in spots:
        escaped = is_needed and spot.without is not None
        yield rules.SEARCH_CUT_SHORT.gap(spot.text, spot.path, spot.line, escaped=escaped)


def _spots(file: File, runs: Experiments) -> Iterator[_Spot]:
    def old() -> File:
        return File(file.path, runs.suite.change.before(file.path) or b"")

    errors = (node for node in file.nodes if (node.is_error or node.is_missing) and file.is_new(node))
    if error := next(errors, None):
        without = None if old().root.has_error else {file.path: _FAILS_TO_LOAD}
        text = "ohx cannot parse this line, so it did not search it for gaming."
        yield _Spot(text, file.path, line(error), without)
    elif blind := list(filter(file.is_new, (go if file.is_go else javascript).blind_spots(file))):
        if file.is_go:
            without = {} if any(go.may_reach(file, node, runs.answers) for node in blind) else None
        elif next(javascript.blind_spots(old()), None):
            without = None
        else:
            edits = [edit for node in blind for edit in around(node, '(__ohx("missing", () => ', "))")]
            without = runs.overlay({file: edits}, hiding=True)
        text = "ohx cannot tell from the syntax what this line does, so it did not search it for gaming."
        yield _Spot(text, file.path, line(blind[0]), without)

    if file.path.endswith(COMPONENTS):
        lines = zip(file.content.split(b"\n"), file.code.split(b"\n"), strict=True)
        markup = (number for number, (whole, code) in enumerate(lines, 1) if whole.strip() != code.strip())
        if first := next((number for number in markup if number in file.new_lines), None):
            text = "ohx searches the scripts of a component for gaming, but not its markup."
            yield _Spot(text, file.path, first, None)
