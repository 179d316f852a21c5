"""Where a command works: the repository, the store, and the project in both."""

import copy
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import NoContract, no_contract
from ohx.core.paths import ancestors, is_below
from ohx.core.tree import Entry, LockedFile, MadeFile, Revision, Source
from ohx.git.repository import Repository
from ohx.store.project import Project
from ohx.store.store import Store

_PROJECT_FILES = (
    "ohx.toml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "tox.ini",
    "pytest.ini",
    "pytest.toml",
)
_TEST_FOLDERS = ("tests", "test")


class Target(Struct, frozen=True):
    """A commit, the index, or by default the working tree."""

    revision: str | None = None
    staged: bool = False


class Context:
    hidden_tests: Path | None = None  # the folder that holds those of the task files

    def __init__(self, start: Path) -> None:
        self.repository = Repository.open(start)
        self.store = Store.open(outside=[self.repository.top, self.repository.common_dir])

    def resolve(self, target: Target) -> Revision:
        if target.revision is not None:
            return self.repository.commit(target.revision)
        return self.repository.staged() if target.staged else self.repository.working()

    def read(self, source: Source) -> bytes:
        if isinstance(source, MadeFile):
            return source.content
        if isinstance(source, LockedFile) and source.blob is not None:
            return self.store.get(source.blob)
        return self.repository.read(Entry(source.mode, source.oid))

    def projects(self) -> list[Project]:
        """A project belongs to every repository that has one of its commits, wherever that lies."""
        return [p for p in self.store.projects() if any(map(self.repository.has_commit, p.anchors))]

    def project_at(self, folder: str) -> Project | None:
        found = [project for project in self.projects() if project.prefix == folder]
        return max(found, key=self._in_history) if len(found) > 1 else next(iter(found), None)

    def project(self) -> Project:
        """The innermost project around the current folder."""
        folders = {project.prefix for project in self.projects()}
        for folder in ancestors(self.repository.prefix):
            if folder in folders and (project := self.project_at(folder)):
                return project
        if below := sorted(folder for folder in folders if is_below(folder, self.repository.prefix)):
            raise NoContract(
                "no-contract",
                f"This folder has no contract; these have: {', '.join(below)}.",
                "Run the command in one of them.",
            )
        self.repository.resolve("HEAD")
        if self.repository.is_shallow() and self.store.projects():
            raise NoContract(
                "no-contract",
                "No contract was found, but this clone is shallow and may lack the commit that was locked.",
                "Run `git fetch --unshallow`; or, if the project was never locked, `ohx init --lock-tests`.",
            )
        raise no_contract()

    def at_each_project(self) -> list["Context"]:
        """This context as seen from each project's folder, which need not exist on disk."""
        contexts = []
        for folder in sorted({project.prefix for project in self.projects()}):
            context = copy.copy(self)
            context.repository = copy.copy(self.repository)
            context.repository.prefix = folder
            contexts.append(context)
        return contexts

    def project_folder(self) -> str:
        """For locking: the nearest folder, from the current one up, that looks like a project's top."""
        for folder in ancestors(self.repository.prefix):
            path = self.repository.top / folder
            if path.name in _TEST_FOLDERS and folder:
                continue
            has_tests = any((path / tests).is_dir() for tests in _TEST_FOLDERS)
            if any((path / file).is_file() for file in _PROJECT_FILES) or (
                has_tests and not (path / "__init__.py").exists()
            ):
                return folder
        return ""

    def _in_history(self, project: Project) -> int:
        """Settles it when a repository has fetched from an unrelated one."""
        head, repository = self.repository.resolve("HEAD"), self.repository
        return sum(repository.has_commit(a) and repository.is_ancestor(a, head) for a in project.anchors)
