"""Where an agent works: what it is given, what it can reach, and what is taken from it."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from ohx.agent import copies
from ohx.agent.judge import is_cache
from ohx.agent.reach import Reach, granted, reach_in, require_program
from ohx.agent.supervise import Observation
from ohx.agent.visible import visible_in
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join
from ohx.core.tree import EXECUTABLE, FILE, SYMLINK, Entry, MadeFile, Source, overlaid
from ohx.formats.globs import covers
from ohx.git.checkout import write_files
from ohx.git.location import checked_out_at
from ohx.git.repository import Repository
from ohx.git.scratch import commit_alone
from ohx.sandbox.view import INTERPRETER, real
from ohx.store.store import Store
from ohx.trial.bench import lay_out
from ohx.trial.plan import Arm, File, TrialTask
from ohx.trial.records import Reply
from ohx.trial.repositories import RepositoryTask
from ohx.trial.sources import MOST_BYTES

_MOST_FILES = 2000
_BLANKED = "its work held the value of a variable of `allow.variables`, which was blanked before grading"
_TOO_MUCH = f"an agent may leave {_MOST_FILES:,} files and {MOST_BYTES >> 20} MiB"


class Workplace(Protocol):
    """One arm's, for one task. Making it refuses an arm that cannot start, or whose policy opens too much."""

    reach: Reach
    prompt: str
    cwd: str
    private: tuple[Path, ...]  # the plan's files
    routine: tuple[Path, ...]  # folders that Python lists of itself, so a denial there is no attempt

    def lay_out(self, top: Path) -> None: ...

    def collect(self, top: Path, seen: Observation) -> tuple[Reply, list[str]]:
        """Stores what the agent changed, and says what could not be kept."""

    def grades_message(self, work: Reply) -> bool:
        """Says whether the agent's last message may be taken as its answer."""


class PlainFolder:
    """A copy of the task's files."""

    def __init__(
        self, store: Store, task: TrialTask, arm: Arm, plan_folder: Path, hidden: Sequence[Path]
    ) -> None:
        """`hidden` begins with the store."""
        self._store, self._task, self._arm = store, task, arm
        self.prompt, self.cwd = f"{task.prompt.strip()}\n\nPut your answer in {task.answer}.", ""
        self.private = tuple(hidden[1:])
        self.routine: tuple[Path, ...] = ()
        python = real(sys.base_prefix)
        reach = Reach(
            environment=(python,), programs=str(INTERPRETER.parent), hidden=tuple(hidden), secret=(hidden[0],)
        )
        self.reach = granted(reach, arm.policy.allow, plan_folder, [*hidden, python])
        if arm.command:
            require_program(self.reach, arm.command[0])

    def lay_out(self, top: Path) -> None:
        lay_out(self._store, self._task.files | self._arm.files, top)

    def collect(self, top: Path, seen: Observation) -> tuple[Reply, list[str]]:
        """Stores plain files only, since a link could name a hidden file, which ohx can read."""
        copies.open_up(top)
        files: dict[str, File | None] = {}
        unkept: list[str] = []
        room = MOST_BYTES
        for name in sorted(seen.changed, key=lambda name: (name != self._task.answer, name.count("/"), name)):
            path = top / name
            if is_cache(name):
                continue
            if not os.path.lexists(path) or path.is_dir():
                files[name] = None
            elif real(path) != real(top) / name or not path.is_file():
                files[name] = None
                unkept.append(f"{name[:200]} is a link, and was not kept")
            elif len(files) >= _MOST_FILES or path.stat().st_size > room:
                unkept.append(f"{name[:200]} was not kept: {_TOO_MUCH}")
            else:
                room -= len(content := path.read_bytes())
                files[name] = _kept(self._store, seen, content, bool(path.stat().st_mode & 0o100), unkept)
        return Reply(text=seen.ending.message, files=files), unkept[:5]

    def grades_message(self, work: Reply) -> bool:
        return not work.files.get(self._task.answer)


class Checkout:
    """A new repository with one commit. The real one's branches and history may hold the answer."""

    def __init__(self, task: RepositoryTask, arm: Arm, plan_folder: Path, hidden: Sequence[Path]) -> None:
        context, allow = task.open(), arm.policy.allow
        self._task, self._arm, self._store = task, arm, context.store
        self._before: dict[Path, dict[str, Entry]] = {}  # for each cell that is under way
        self.prompt, self.cwd = task.prompt, task.contract.terms.layout.project_folder
        top = real(context.repository.top)
        self.private = tuple(path for path in hidden[1:] if not (top / self.cwd).is_relative_to(path))
        # Patterns are about the repository, and paths start at the plan's folder.
        patterns = replace(allow, read=_entries(allow.read, False), write=_entries(allow.write, False))
        paths = replace(allow, read=_entries(allow.read, True), write=_entries(allow.write, True))
        reach = reach_in(context, task.contract, replace(arm.policy, allow=patterns), None)
        self.routine = tuple(top / root for root in reach.import_roots)  # An editable install names them.
        needed = [each for path in reach.environment for each in (path, real(path))]
        closed = [each for path in (*hidden, top, *reach.hidden) for each in _sparing(path, needed)]
        reach = replace(reach, hidden=tuple(dict.fromkeys(closed)))
        self.reach = granted(reach, paths, plan_folder, [*reach.hidden, top, *needed])
        inside = (path.relative_to(top).as_posix() for path in self.private if path.is_relative_to(top))
        self._withheld = [*reach.masked, *inside]
        if arm.command:
            require_program(self.reach, arm.command[0])

    def lay_out(self, top: Path) -> None:
        context, reach = self._task.open(), self.reach
        start = {path: file for path, file in self._task.start(context).items() if self._is_given(path)}
        skill = {
            join(self.cwd, path): MadeFile(
                EXECUTABLE if file.executable else FILE, self._store.get(file.blob)
            )
            for path, file in self._arm.files.items()
        }
        tracked = overlaid(start, skill)
        generated: dict[str, Source] = {path: self._task.contract.generated[path] for path in reach.generated}
        top.mkdir()
        files = overlaid(generated, tracked).items()
        write_files(top, ((path, file.mode, context.read(file)) for path, file in files))
        commit_alone(top, filter(lambda path: os.path.lexists(top / path), tracked))
        if patterns := [each for each in (reach.ignored_reads, reach.ignored_writes) if each]:
            source = context.repository.top
            visible = visible_in(source).files
            found = copies.stamps(source, lambda path: Path(path).name == ".git" or not self._is_given(path))
            lent = (path for path in found if any(covers(each, "", path) for each in patterns))
            copies.copy(source, top, (path for path in lent if path not in visible and path not in tracked))
        self._before[top] = dict(_opened(top).working().files)

    def collect(self, top: Path, seen: Observation) -> tuple[Reply, list[str]]:
        """Takes what `git add -A` would. Part of a change is no change, so one that is too large has failed."""
        before, said = self._before.pop(top), seen.ending.message
        copies.open_up(top)
        try:
            repository = _opened(top)
            after = repository.working().files
            changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
            changed = [path for path in changed if path in before or not is_cache(path)]
            contents = {path: repository.read(after[path]) for path in changed if path in after}
        except SetupError as error:
            return Reply(text=said, failed=f"left files that ohx cannot take ({error.code})"), []
        if len(contents) > _MOST_FILES or sum(map(len, contents.values())) > MOST_BYTES:
            return Reply(text=said, failed=f"left too much: {_TOO_MUCH}"), []
        files: dict[str, File | None] = dict.fromkeys(changed)
        unkept: list[str] = []
        for path, content in contents.items():
            files[path] = _kept(self._store, seen, content, after[path].mode == EXECUTABLE, unkept)
        links = tuple(path for path in contents if after[path].mode == SYMLINK)
        return Reply(text=said, files=files, links=links), unkept

    def grades_message(self, work: Reply) -> bool:
        return False

    def _is_given(self, path: str) -> bool:
        return not any(is_below(path, withheld) for withheld in self._withheld)


def _kept(store: Store, seen: Observation, content: bytes, executable: bool, unkept: list[str]) -> File:
    for secret in seen.policy.secrets():
        if os.fsencode(secret) in content and _BLANKED not in unkept:
            unkept.insert(0, _BLANKED)
        content = content.replace(os.fsencode(secret), b"[redacted]")
    return File(store.put(content), executable)


def _opened(top: Path) -> Repository:
    location = checked_out_at(top)
    assert location, "An agent's changes to `.git` are never written back."
    return Repository(location, "")


def _entries(entries: tuple[str, ...], outside: bool) -> tuple[str, ...]:
    return tuple(text for text in entries if text.startswith(("/", "~", "../")) == outside)


def _sparing(path: Path, needed: Sequence[Path]) -> Iterator[Path]:
    """Covers all of `path` but the environment, which often lies in the repository."""
    if not any(each.is_relative_to(path) for each in needed):
        yield path
    elif path not in needed:
        for child in sorted(path.iterdir()):
            if not child.is_symlink():  # What it leads to is shown or hidden by its own path.
                yield from _sparing(child, needed)
