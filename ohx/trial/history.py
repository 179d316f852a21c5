"""A trial's place in the store, and the one function that reads what is on record."""

import fcntl
import getpass
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import decode, from_plain, to_plain
from ohx.core.errors import SetupError, StoreDamaged, Untrusted
from ohx.store import disk, pending
from ohx.store.project import Project
from ohx.store.store import Store
from ohx.trial.plan import Cell, Plan, differences
from ohx.trial.read import read_plan
from ohx.trial.records import Amendment, CellAttempt, Grade, Grades, Harness, Locked, Pin, Proof, Replies
from ohx.trust.record import Record

_ANCHOR = "trial of "  # No commit, so no repository finds its project.


class Stale(Exception):
    """The plan on disk, or the grader, is not the one on record."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy


class Edition(Struct, frozen=True):
    """The harness as it was locked, or as one amendment left it."""

    record: Record
    harness: Harness
    proofs: tuple[Proof, ...]
    why: str = ""
    replies: int = 0
    grades: dict[str, Grade] = {}  # by the cell's key
    gaps: dict[str, None] = {}


class TrialHistory(Struct, frozen=True):
    plan: Plan  # as signed, with the newest edition's grading
    editions: tuple[Edition, ...]
    attempts: tuple[CellAttempt, ...]
    answered: dict[Cell, CellAttempt]
    other_locks: tuple[tuple[Record, int], ...]  # each with its number of replies
    blobs: frozenset[str]
    pins: dict[str, Pin]

    @property
    def lock(self) -> Record:
        return self.editions[0].record

    def ungraded(self, edition: Edition) -> list[CellAttempt]:
        return [attempt for cell, attempt in self.answered.items() if cell.key not in edition.grades]


class Trial:
    def __init__(self, given: Path) -> None:
        self.written, self.sources = read_plan(given)
        self.store = Store.open(outside=self.sources.folders)
        self._anchor = _ANCHOR + str(self.sources.path)
        self._project = self._find()

    @property
    def project(self) -> Project:
        if self._project is None:
            label = f"{self.sources.path.parent.name} (ohx trial)"
            self._project = self.store.create_project("", [self._anchor], label)
        return self._project

    def history(self) -> TrialHistory:
        if (history := self.history_if_locked()) is None:
            cause = f"{self.sources.shown} is not locked."
            raise SetupError("trial-unlocked", cause, "Run `ohx trial lock` on it first.")
        return history

    def history_if_locked(self) -> TrialHistory | None:
        """Reads the newest lock of the plan as it is written, or else the newest lock of any version."""
        if self._project is None:
            return None
        with recoverable():
            waiting = pending.entries(self.store.layout, self._project)
            records = self._project.records()
            locks = [record for record in records if record.kind == "trial-plan"]
            truth = self.written.truth
            fitting = [record for record in locks if record.subject["sha256"] == truth]
            return self._load((fitting or locks)[-1], records, waiting) if locks else None

    def changes(self, history: TrialHistory) -> list[str]:
        return differences(history.plan, self.written)

    def staleness(self, history: TrialHistory) -> Stale | None:
        if not (changed := self.changes(history)):
            return None
        remedy = "Put it back, or start over with `ohx trial lock --again`."
        if history.plan.truth == self.written.truth:
            remedy = "Put it back, or record the change with `ohx trial amend --why TEXT`."
        return Stale(f"The plan changed after it was signed: {listed(changed)}.", remedy)

    def append(self, kind: str, plan: Plan, body: Struct, blobs: Iterable[str] = ()) -> Record:
        return self.project.append(kind, {"sha256": plan.truth}, to_plain(body), blobs=blobs, actor=_user())

    def keep(self, attempt: CellAttempt, blobs: Iterable[str] = ()) -> None:
        """Signs and flushes an attempt, which waits for the chain since an append for each would be slow."""
        name = f"{attempt.lock} {attempt.cell.key} {attempt.time}"
        pending.put(self.store.layout, self.project, name, to_plain(attempt), blobs)

    def chain_what_is_kept(self, plan: Plan, but: Iterable[Cell] = ()) -> None:
        """Appends the waiting attempts as one record, except those of the cells in `but`, which are under way."""
        home, busy = self.store.layout, set(but)
        found = [
            (entry, from_plain(entry.body, CellAttempt)) for entry in pending.entries(home, self.project)
        ]
        if found := [(entry, attempt) for entry, attempt in found if attempt.cell not in busy]:
            attempts = sorted((attempt for _, attempt in found), key=lambda attempt: attempt.time)
            blobs = [blob for entry, _ in found for blob in entry.blobs]
            self.append("trial-replies", plan, Replies(tuple(attempts)), blobs)
            pending.remove(home, self.project, (entry.name for entry, _ in found))

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Two commands at once would pay for the same cells."""
        with self.store.layout.writing():
            lock = disk.open_lock(self.project.folder / "trial-lock")
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                cause = "Another ohx command is working on this trial."
                raise SetupError("trial-busy", cause, "Run this again when that one has ended.") from None
            with recoverable():
                yield
        finally:
            os.close(lock)

    def _find(self) -> Project | None:
        """Finds the trial's project by the plan's path or, if the plan has been moved, by its digest."""
        trials = [project for project in self.store.projects() if project.anchors[0].startswith(_ANCHOR)]
        if found := [project for project in trials if self._anchor in project.anchors]:
            return found[0]
        truth = self.written.truth
        for project in trials:
            if any(os.path.exists(anchor.removeprefix(_ANCHOR)) for anchor in project.anchors):
                continue
            try:
                records = project.records()
            except Untrusted:
                continue  # It may be any other trial's, and `ohx store check` names it.
            if any(record.subject["sha256"] == truth for record in records):
                project.add_anchor(self._anchor)
                return project
        return None

    def _load(
        self, lock: Record, records: Sequence[Record], waiting: Sequence[pending.PendingTry]
    ) -> TrialHistory:
        locked = from_plain(lock.body, Locked)
        editions = {lock.id: Edition(lock, locked.harness, locked.proofs)}
        tried = [from_plain(entry.body, CellAttempt) for entry in waiting]
        for record in records:
            if record.kind == "trial-replies":
                tried += from_plain(record.body, Replies).attempts
            elif record.kind == "trial-amendment" and record.body["lock"] == lock.id:
                made = from_plain(record.body, Amendment)
                editions[record.id] = Edition(record, made.harness, made.proofs, made.why, made.replies)
            elif record.kind == "trial-grades" and (edition := editions.get(record.body["under"])):
                grades = from_plain(record.body, Grades)
                edition.grades.update(decode(self.store.get(grades.marks), dict[str, Grade]))
                edition.gaps.update(dict.fromkeys(grades.gaps))
        # A kill can leave an attempt both in the chain and waiting for it.
        tried = sorted(
            {(a.lock, a.cell, a.time): a for a in tried}.values(), key=lambda attempt: attempt.time
        )
        attempts = tuple(attempt for attempt in tried if attempt.lock == lock.id)
        others = tuple(
            (record, sum(attempt.lock == record.id and bool(attempt.reply) for attempt in tried))
            for record in records
            if record.kind == "trial-plan" and record.id != lock.id
        )
        grading = [*editions.values()][-1].harness.grading
        plan = replace(decode(self.store.get(locked.plan), Plan), grading=grading)
        answered = {attempt.cell: attempt for attempt in attempts if attempt.reply}
        blobs = frozenset(blob for each in (records, waiting) for holder in each for blob in holder.blobs)
        return TrialHistory(plan, tuple(editions.values()), attempts, answered, others, blobs, locked.pins)


@contextmanager
def recoverable() -> Iterator[None]:
    """Replaces the usual remedy for a damaged store, since `ohx store reset` needs a repository."""
    try:
        yield
    except StoreDamaged as damage:
        damage.remedy = "Restore the store from a backup, or set OHX_HOME to a new folder and start over."
        raise


def listed(keys: Sequence[str]) -> str:
    shown = ", ".join(f"`{key}`" for key in keys[:6])
    return shown if len(keys) <= 6 else f"{shown} and {len(keys) - 6} more"


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
