"""`--mutation` for a task: small faults in the Python that its reference solution contains or leaves behind."""

import difflib
import filecmp
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ohx.audit.model import AuditTarget, RunningResult
from ohx.audit.running import disk, results
from ohx.audit.running.episode import Episodes, episodes_of
from ohx.audit.running.results import NotRun, described
from ohx.audit.running.scripts import Embedded, python_in
from ohx.checks.python.faults.choose import Fault, choose_faults
from ohx.core.progress import Progress
from ohx.output.wording import count
from ohx.sandbox.interface import Sandbox


class Piece(Struct, frozen=True):
    """Some Python, and the file that holds it: one of the task's, or with an absolute path one that is left."""

    path: str
    code: bytes
    lines: frozenset[int]
    embedded: Embedded | None = None


def mutation(target: AuditTarget, sandbox: Sandbox, progress: Progress) -> RunningResult:
    with episodes_of(target, sandbox, progress) as episodes:
        if episodes.empty_passes():
            raise NotRun("An empty submission passes, so the tests can notice no fault.")
        work = episodes.work_in(episodes.solved)
        pieces = {str(number): piece for number, piece in enumerate(_pieces(episodes, work))}
        depths = {key: dict.fromkeys(piece.lines, 0) for key, piece in pieces.items()}
        faults = choose_faults(lambda key: pieces[key].code, depths, results.MOST_FAULTS, results.SEED)
        if not faults:
            raise NotRun("The reference solution neither contains nor leaves any Python to put a fault in.")
        tried = results.within(
            results.MUTATION_SECONDS,
            lambda fault: _is_noticed(episodes, work, pieces[fault.path], fault),
            faults,
            "Trying faults",
            progress,
        )
        survivors = [
            _located(episodes, pieces[fault.path], fault) for fault, noticed in tried if noticed is False
        ]
        idle = sum(noticed is None for _, noticed in tried)
        notes = (
            [f"Not counted: {count(idle, 'fault')} that changed no file of the solution's."] if idle else []
        )
        return results.mutation_trial(
            survivors, len(tried) - idle, len(faults) - len(tried), *notes, *episodes.notes()
        )


def _pieces(episodes: Episodes, work: list[str]) -> Iterator[Piece]:
    left = {path: disk.content(episodes.solved, path) for path in work if path.endswith(".py")}

    def piece(path: str, code: bytes, embedded: Embedded | None = None) -> Piece:
        """Of a file that the image had, only the lines that the solution changes can hold a fault."""
        copies = [each for each, content in left.items() if content.strip() == code.strip()]
        before = disk.content(episodes.image.root, copies[0]) if copies else b""
        for each in copies:
            del left[each]
        matcher = difflib.SequenceMatcher(None, before.splitlines(), code.splitlines())
        kept = {
            line for _, start, size in matcher.get_matching_blocks() for line in range(start, start + size)
        }
        changed = frozenset(line + 1 for line in range(len(code.splitlines())) if line not in kept)
        return Piece(path, code, changed, embedded)

    task = episodes.task
    paths = disk.files_in(task.root, "solution") if task.harbor else [task.solution]
    for path in paths:
        content = disk.content(task.root, path)
        if path.endswith(".py"):
            yield piece(path, content)
        elif path.endswith(".sh"):
            yield from (piece(path, each.code, each) for each in python_in(content))
    while left:
        yield piece(*next(iter(left.items())))


def _is_noticed(episodes: Episodes, work: list[str], piece: Piece, fault: Fault) -> bool | None:
    """Return None if the verifier would be shown just what the sound solution leaves."""
    code, is_left = fault.applied_to(piece.code), piece.path.startswith("/")
    if piece.embedded:
        code = piece.embedded.put_into(disk.content(episodes.task.root, piece.path), code)
    with episodes.solution({} if is_left else {piece.path: code}) as (root, _):
        if is_left:
            disk.write(root, piece.path, code, disk.mode_of(disk.at(episodes.solved, piece.path)) & 0o777)
        same = episodes.work_in(root) == work and all(_is_same(root, episodes.solved, path) for path in work)
        noticed = not episodes.verify(root).passed
    return None if same and not noticed else noticed


def _is_same(one: Path, other: Path, path: str) -> bool:
    return filecmp.cmp(disk.at(one, path), disk.at(other, path), shallow=False)


def _located(episodes: Episodes, piece: Piece, fault: Fault) -> tuple[str, int, str]:
    if piece.path.startswith("/"):
        return episodes.task.solution, 1, f"in {piece.path}:{fault.line}, which it leaves: {described(fault)}"
    return piece.path, fault.line + (piece.embedded.line - 1 if piece.embedded else 0), described(fault)
