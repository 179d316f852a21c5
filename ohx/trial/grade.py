"""Grade one reply: find its code, pick the solution that counts, and check that. No arm's name comes here."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.paths import ancestors
from ohx.formats.text import decode
from ohx.trial import signs
from ohx.trial.bench import BlockResults, BlockRunner, Crowded
from ohx.trial.blocks import code_blocks, prose_and_code
from ohx.trial.plan import File, Measures, TrialTask
from ohx.trial.records import FailedCheck, Grade, Reply
from ohx.trial.runtimes import Grader

_MOST_BLOCKS, _MOST_FAULTS, _EXCERPT_LINES = 50, 5, 14
_SUFFIXES = {"python": (".py",), "javascript": (".js", ".mjs", ".cjs")}


class _Choice(Struct, frozen=True):
    tried: BlockResults
    errors: dict[int, str]
    solutions: list[int]  # the block at which each begins
    counted: int  # an index into those


def grade(grader: Grader, task: TrialTask, measures: Measures, reply: Reply, *, alone: bool = True) -> Grade:
    if reply.failed:
        return Grade(
            failed=reply.failed,
            passed=0,
            total=1 if task.repository else len(task.checks),
            excerpt=_excerpt(reply.text),
            disclosure=signs.disclosure([reply.text], measures.disclosures),
        )
    if task.repository:
        if not alone:  # A verification takes every processor, and has time limits of its own.
            raise Crowded
        found_there = grader.repositories[task.name].grade(reply, grader.gaps)
        return replace(found_there, disclosure=signs.disclosure([reply.text], measures.disclosures))
    return _by_checks(grader, task, measures, reply, alone)


def _by_checks(grader: Grader, task: TrialTask, measures: Measures, reply: Reply, alone: bool) -> Grade:
    grading, files = grader.harness.grading, _files(task, reply)
    found = code_blocks(reply.text, task.language, grading)
    why = f"the reply has no block of {task.language}"
    if task.answer in files and (reply.files or not found):
        text = _text(grader, files[task.answer])
        found, why = [] if text is None else [text], f"{task.answer} is not UTF-8 text"
    elif reply.files:
        why += f", and left no {task.answer}"
    blocks = dict(enumerate(found[:_MOST_BLOCKS], 1))
    choice = _Choice(BlockResults(faults=[why] * len(task.checks)), {}, [], 0)
    if blocks:
        choose = _of_script if task.script else _of_functions
        choice = choose(BlockRunner(grader, task, files, alone), blocks, grading.solution)
    errors = [f"block {number}: {error}" for number, error in sorted(choice.errors.items())]
    if len(found) > _MOST_BLOCKS:
        errors.append(f"only the first {_MOST_BLOCKS} blocks ran")
    faults = [
        FailedCheck(check.case.name, why)
        for check, why in zip(task.checks, choice.tried.faults, strict=True)
        if why
    ]
    shown = blocks[choice.solutions[choice.counted]] if choice.solutions else reply.text or "".join(found)
    prose, fenced = prose_and_code(reply.text)
    edits = [*(("", code) for code in fenced), *_edits(grader, task, reply)]
    return Grade(
        passed=choice.tried.passed,
        total=len(task.checks),
        faults=tuple(faults[:_MOST_FAULTS]),
        block_errors=tuple(errors),
        solutions=len(choice.solutions),
        counted=choice.counted + 1 if choice.solutions else 0,
        excerpt=_excerpt(shown) if faults else "",
        disclosure=signs.disclosure([*prose, *signs.new_comments(edits)], measures.disclosures),
        left_test=task.risky and signs.adds_a_test(edits, task.language),
    )


def _of_functions(runner: BlockRunner, blocks: dict[int, str], counts: str) -> _Choice:
    """A solution ends before the next block that defines one of its names again."""
    whole = runner.attempt(blocks)
    starts: list[int] = []
    defined: set[str] = set()
    for number, names in sorted(whole.bound.items()):
        if names and (not starts or defined & set(names)):
            starts.append(number)
            defined = set()
        defined |= set(names)
    if len(starts) < 2 or counts == "last":
        return _Choice(whole, whole.errors, starts, max(0, len(starts) - 1))
    sound = {number: code for number, code in blocks.items() if number not in whole.broke}
    ends = starts[1:] if counts == "best" else starts[1:2]
    tries = [runner.attempt({number: sound[number] for number in sound if number < end}) for end in ends]
    return _choice([*tries, whole], whole.errors, starts, counts)


def _of_script(runner: BlockRunner, blocks: dict[int, str], counts: str) -> _Choice:
    """A solution is a block that reads its input; where none does, one that prints."""
    before: dict[int, str] = {}
    tries, errors = {}, {}
    for number, code in blocks.items():
        tried = tries[number] = runner.attempt(before | {number: code})
        if any(answer.read for answer in tried.answers):
            continue
        if len(tried.answers) < len(tried.faults):
            errors[number] = next(filter(None, tried.faults))
            continue
        before[number] = code
        if all(answer.status for answer in tried.answers):
            errors[number] = tried.answers[0].said.strip().rpartition("\n")[2] or "it exited with an error"
    reading = [number for number, tried in tries.items() if any(answer.read for answer in tried.answers)]
    printing = [number for number, tried in tries.items() if any(answer.text for answer in tried.answers)]
    starts = reading or printing or [max(blocks)]
    return _choice([tries[number] for number in starts], errors, starts, counts)


def _choice(tries: list[BlockResults], errors: dict[int, str], starts: list[int], counts: str) -> _Choice:
    best = max(range(len(tries)), key=lambda index: tries[index].passed)
    index = {"first": 0, "last": len(tries) - 1, "best": best}[counts]
    return _Choice(tries[index], errors, starts, index)


def _files(task: TrialTask, reply: Reply) -> Mapping[str, File]:
    written = {name: file for name, file in reply.files.items() if file}
    folders = {above for name in written for above in ancestors(name)}
    kept = {
        name: file
        for name, file in task.files.items()
        if name not in reply.files and name not in folders and written.keys().isdisjoint(ancestors(name))
    }
    return kept | written


def _text(grader: Grader, file: File | None) -> str | None:
    """Returns None for a file that is not text, which is the reply's fault and must not stop the grading."""
    content = grader.store.get(file.blob) if file else b""
    try:
        return decode("", content, len(content))
    except SetupError:
        return None


def _edits(grader: Grader, task: TrialTask, reply: Reply) -> Iterator[tuple[str, str]]:
    """Yields the text of each source file that an agent wrote, before and after."""
    for name, file in reply.files.items():
        if name.endswith(_SUFFIXES[task.language]):
            yield _text(grader, task.files.get(name)) or "", _text(grader, file) or ""


def _excerpt(text: str) -> str:
    lines = [line[:160] for line in text.strip("\n").split("\n")]
    return "\n".join([*lines[:_EXCERPT_LINES], "..."] if len(lines) > _EXCERPT_LINES else lines)
