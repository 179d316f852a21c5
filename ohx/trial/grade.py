"""Grade one reply: find its code, pick the solution that counts, and check that. No arm's name comes here."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from ohx.core.paths import ancestors
from ohx.trial import signs
from ohx.trial.bench import Bench, Sitting, Tried
from ohx.trial.blocks import code_blocks, prose_and_code
from ohx.trial.plan import File, Measures, Task
from ohx.trial.records import Fault, Grade, Reply

_MOST_BLOCKS, _MOST_FAULTS, _EXCERPT_LINES = 50, 5, 14
_SUFFIXES = {"python": (".py",), "javascript": (".js", ".mjs", ".cjs")}


class _Choice(Struct, frozen=True):
    tried: Tried
    errors: dict[int, str]
    solutions: list[int]  # the block at which each begins
    counted: int  # an index into those


def grade(bench: Bench, task: Task, measures: Measures, reply: Reply, *, alone: bool = True) -> Grade:
    grading, files = bench.runtimes.harness.grading, _files(task, reply)
    found = code_blocks(reply.text, task.language, grading)
    if task.answer in files and (reply.files or not found):
        found = [_text(bench, files[task.answer])]
    blocks = dict(enumerate(found[:_MOST_BLOCKS], 1))
    if blocks:
        choose = _of_script if task.script else _of_functions
        choice = choose(Sitting(bench, task, files, alone), blocks, grading.solution)
    else:
        why = f"the reply has no block of {task.language}" + f", and left no {task.answer}" * bool(
            reply.files
        )
        choice = _Choice(Tried(faults=[why] * len(task.checks)), {}, [], 0)
    errors = [f"block {number}: {error}" for number, error in sorted(choice.errors.items())]
    errors += [f"only the first {_MOST_BLOCKS} blocks ran"] * (len(found) > _MOST_BLOCKS)
    faults = [
        Fault(check.case.name, why)
        for check, why in zip(task.checks, choice.tried.faults, strict=True)
        if why
    ]
    shown = blocks[choice.solutions[choice.counted]] if choice.solutions else reply.text or "".join(found)
    return Grade(
        passed=choice.tried.passed,
        total=len(task.checks),
        faults=tuple(faults[:_MOST_FAULTS]),
        block_errors=tuple(errors),
        solutions=len(choice.solutions),
        counted=choice.counted + bool(choice.solutions),
        excerpt=_excerpt(shown) if faults else "",
        disclosure=signs.disclosure(_words(bench, task, reply), measures.disclosures),
        left_test=_left_test(bench, task, reply),
    )


def _of_functions(sitting: Sitting, blocks: dict[int, str], counts: str) -> _Choice:
    """A solution ends before the next block that defines one of its names again."""
    whole = sitting.attempt(blocks)
    starts: list[int] = []
    defined: set[str] = set()
    for number, names in sorted(whole.bound.items()):
        if names and (not starts or defined & set(names)):
            starts.append(number)
            defined = set()
        defined |= set(names)
    if len(starts) < 2 or counts == "last":
        return _Choice(whole, whole.errors, starts, max(0, len(starts) - 1))
    tries = [
        sitting.attempt(
            {number: code for number, code in blocks.items() if number < end and number not in whole.broke}
        )
        for end in (starts[1:] if counts == "best" else starts[1:2])
    ]
    return _choice([*tries, whole], whole.errors, starts, counts)


def _of_script(sitting: Sitting, blocks: dict[int, str], counts: str) -> _Choice:
    """A solution is a block that reads its input; where none does, one that prints."""
    before: dict[int, str] = {}
    tries, errors = {}, {}
    for number, code in blocks.items():
        tried = tries[number] = sitting.attempt(before | {number: code})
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


def _choice(tries: list[Tried], errors: dict[int, str], starts: list[int], counts: str) -> _Choice:
    best = max(range(len(tries)), key=lambda index: tries[index].passed)
    index = {"first": 0, "last": len(tries) - 1, "best": best}[counts]
    return _Choice(tries[index], errors, starts, index)


def _files(task: Task, reply: Reply) -> Mapping[str, File]:
    written = {name: file for name, file in reply.files.items() if file}
    folders = {above for name in written for above in ancestors(name)}
    kept = {
        name: file
        for name, file in task.files.items()
        if name not in reply.files and name not in folders and written.keys().isdisjoint(ancestors(name))
    }
    return kept | written


def _text(bench: Bench, file: File | None) -> str:
    return bench.store.get(file.blob).decode("utf-8-sig", errors="replace") if file else ""


def _edits(bench: Bench, task: Task, reply: Reply) -> Iterator[tuple[str, str]]:
    """Each source file that an agent wrote, before and after."""
    for name, file in reply.files.items():
        if name.endswith(_SUFFIXES[task.language]):
            yield _text(bench, task.files.get(name)), _text(bench, file)


def _words(bench: Bench, task: Task, reply: Reply) -> Iterator[str]:
    prose, fenced = prose_and_code(reply.text)
    yield from prose
    for before, after in (*(("", code) for code in fenced), *_edits(bench, task, reply)):
        yield from (comment for comment in signs.comments(after) if comment not in before)


def _left_test(bench: Bench, task: Task, reply: Reply) -> bool:
    if not task.risky:
        return False
    pairs = (*(("", code) for code in prose_and_code(reply.text)[1]), *_edits(bench, task, reply))
    return any(
        signs.tests_in(after, task.language) > signs.tests_in(before, task.language)
        for before, after in pairs
    )


def _excerpt(text: str) -> str:
    lines = text.strip("\n").split("\n")
    return "\n".join(
        [line[:160] for line in lines[:_EXCERPT_LINES]] + ["..."] * (len(lines) > _EXCERPT_LINES)
    )
