"""The store: files by content, caches, and each project's chain."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from ohx.store import blobs, disk, identity
from ohx.store.home import Home, locate
from ohx.store.project import Project, start_chain


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.layout = Home(home)

    @classmethod
    def open(cls, *, outside: Sequence[Path] = ()) -> "Store":
        """The user's store. Nothing is created until something is written."""
        return cls(locate(outside))

    def put(self, content: bytes) -> str:
        return self.put_all([content])[0]

    def put_all(self, contents: Iterable[bytes]) -> list[str]:
        return blobs.put_all(self.layout, contents)

    def get(self, digest: str) -> bytes:
        return blobs.get(self.layout, digest)

    def cache(self, name: str) -> Path:
        """A folder for things that can be rebuilt. Clean-up stays away while this store is open."""
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"not a cache's name: {name!r}")
        with self.layout.writing():
            return disk.make_folder(self.layout.caches / name)

    def project_folders(self) -> list[Path]:
        with disk.refusing_errors(self.home):
            return [path for path in disk.entries(self.layout.projects) if not path.name.startswith(".")]

    def projects(self) -> list[Project]:
        return [Project(self.layout, folder) for folder in self.project_folders()]

    def create_project(self, prefix: str, anchors: Sequence[str], name: str) -> Project:
        """The project of this prefix and first anchor, new or not, knowing all of `anchors`."""
        home = self.layout
        wanted = identity.Identity(prefix, name, tuple(dict.fromkeys(anchors)))
        folder = home.projects / wanted.id
        with home.writing():
            if not folder.exists():
                disk.make_folder(home.projects)
                draft = disk.scratch_name(home.scratch)
                try:
                    identity.write(disk.make_folder(draft), wanted, home.scratch)
                    start_chain(home, draft, wanted.id)
                    draft.rename(folder)
                except OSError:
                    if not folder.exists():  # Otherwise another command won.
                        raise
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
                disk.sync(home.projects)
        project = Project(home, folder)
        for anchor in anchors:
            project.add_anchor(anchor)
        return project
