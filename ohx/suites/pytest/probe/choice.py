"""The probe's pytest plugin that limits a session to the files and tests of its job."""

from __future__ import annotations

import contextlib
import os
import pathlib
from collections.abc import Generator
from typing import Any

import pytest

from .imports import Tree


def top_name(test: str) -> str:
    """The function or class, in its module, that a test belongs to."""
    return test.partition("[")[0].partition("::")[2].partition("::")[0]


def family_of(test: str) -> str:
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]


class Choice:
    def __init__(self, plan: dict[str, Any], job: dict[str, Any], tree: Tree) -> None:
        self._plan, self._job, self._tree = plan, job, tree
        self._withheld = set(job["withheld"])
        self.held_back: list[str | None] = []  # those of them that pytest would have collected
        self._files = None if job["files"] is None else {*job["files"], *self._withheld}
        self._folders = {path[:end] for path in self._files or () for end, c in enumerate(path) if c == "/"}
        self._names = None if job["tests"] is None else set(map(top_name, job["tests"]))
        self._sentinel = plan["sentinel"]["mark"] if plan["sentinel"] else None
        self._others = {file: set(names) for file, names in job["others"].items()}
        self._folder_of: dict[str, Any] = {}  # each plain file's collector
        self._only_asking = False

    def _file(self, node: Any) -> str:
        return self._tree.relative(str(node.path)) or str(node.path)

    def pytest_collectstart(self, collector: Any) -> None:
        if hasattr(pytest, "Directory") and isinstance(collector, pytest.Directory):  # pytest 7 has none.
            with contextlib.suppress(OSError), os.scandir(collector.path) as entries:
                self._folder_of |= {
                    entry.path: collector for entry in entries if entry.is_file(follow_symlinks=False)
                }

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: pathlib.Path) -> bool | None:
        path = self._tree.relative(str(collection_path))
        if not path or collection_path.name == "__init__.py":
            return None
        if self._files is not None and path not in self._files and path not in self._folders:
            return True
        # pytest would look at each file to see if it is a folder, and to the ledger each would then seem to matter.
        folder = self._folder_of.get(str(collection_path))
        return True if folder and not self._would_collect(folder, collection_path) else None

    def _would_collect(self, folder: Any, file: pathlib.Path) -> bool:
        self._only_asking = True
        try:
            return bool(folder.ihook.pytest_collect_file(file_path=file, parent=folder))
        finally:
            self._only_asking = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str) -> list[Any] | None:
        """Making a test that will not run takes longer than running a quick one."""
        if (self._names is None and not self._others) or not isinstance(collector, pytest.Module):
            return None
        unwanted = self._names is not None and name not in self._names and not self._is_sentinel(name)
        return [] if unwanted or name in self._others.get(self._file(collector), ()) else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collect_file(self, file_path: pathlib.Path, parent: Any) -> Generator[None, Any, None]:
        """Only pytest and its plugins know whether a file holds tests. Asking them imports nothing."""
        outcome = yield
        path = self._tree.relative(str(file_path))
        if self._only_asking or path not in self._withheld or outcome.excinfo is not None:
            return
        packages = [node for node in outcome.get_result() if isinstance(node, pytest.Package)]
        if len(packages) < len(outcome.get_result()):
            self.held_back.append(path)
            if not parent.session.isinitpath(file_path):  # pytest refuses an argument that gives nothing.
                outcome.force_result(packages)

    def keep(self, items: list[Any], ids: dict[Any, str]) -> list[Any]:
        job, sentinel = self._job, self._plan["sentinel"]
        if left_out := set(self._plan["left_out"]):
            items = [i for i in items if f"{self._file(i)}::{ids[i].partition('::')[2]}" not in left_out]
        if job["named"]:
            items = [item for item in items if self._file(item) in job["files"]]
        if job["tests"] is not None:
            wanted = set(job["tests"])
            names = {item: family_of(ids[item]) for item in items} if job["by_family"] else ids
            items = [item for item in items if names[item] in wanted or self._is_sentinel(item.nodeid)]
        if job["others"] or job["windows"]:
            items = list(self._of_this_shard(items))
        if not sentinel:
            return items
        # The sentinel runs once, and last. Its class also inherits tests that have run already.
        last = [item for item in items if sentinel["mark"] in item.name][:1]
        return [item for item in items if sentinel["mark"] not in item.nodeid] + last

    def _is_sentinel(self, name: str) -> bool:
        return self._sentinel is not None and self._sentinel in name

    def _of_this_shard(self, items: list[Any]) -> Generator[Any, None, None]:
        counts: dict[str, int] = {}
        for item in items:
            file, name = self._file(item), top_name(item.nodeid)
            start, end = self._job["windows"].get(unit := f"{file}::{name}", (0, None))
            counts[unit] = position = counts.get(unit, -1) + 1
            if (
                name not in self._others.get(file, ())
                and start <= position
                and (end is None or position < end)
            ):
                yield item
