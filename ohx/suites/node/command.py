"""The command that starts a runner through `probe/start.cjs`."""

import functools
import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from msgspec import Struct

from ohx.core.commands import Command, Place, TimeLimits
from ohx.core.runs import Selection
from ohx.core.services import Service
from ohx.core.toolchains import Need
from ohx.core.tree import Tree
from ohx.suites.node.events import SEPARATOR, NodeReader, Sighting
from ohx.suites.node.files import node_test_files
from ohx.suites.node.scripts import Invocation, RunnerName

_CONCURRENCY = "--test-concurrency="
_LONGEST_PATTERN = 20_000


class Start(Struct, frozen=True, kw_only=True):
    """How a suite is started. Its baseline keeps this as its facts."""

    runner: RunnerName
    folder: str
    invocation: Invocation
    label: str = ""  # begins the id of each test, if another suite runs the same files
    left_out: tuple[str, ...] = ()  # test files that another suite runs
    members: tuple[str, ...] = ()  # folders below this one that have a suite of their own
    test_folders: tuple[str, ...] = ()  # locked whole
    usual: tuple[str, ...] = ()  # the `Sighting.key` of all that the guard saw at locking


class Fallback(Struct, frozen=True, kw_only=True):
    """Lets a locked run resolve what only the change's settings know. See `probe/*/fallback.cjs`."""

    copies: Mapping[str, str] = {}  # a file of settings -> where the tree has the change's version
    added: Collection[str] = ()
    old_files: Collection[str] = ()
    old_imports: Collection[str] = ()


def node_command(
    start: Start,
    tree: Tree,
    place: Place,
    selection: Selection,
    limits: TimeLimits,
    *,
    services: Mapping[str, Service],
    counts: Callable[[Sighting], bool],
    coverage: bool,
    guarded: Collection[str] = (),
    fallback: Fallback | None = None,
) -> Command:
    def absolute(paths: Collection[str]) -> list[str]:
        return [f"{place.top}/{path}" for path in paths]

    invocation, fallback = start.invocation, fallback or Fallback()
    wanted = None if selection.tests is None else {result.test for result in selection.tests}
    reader = NodeReader(place.top, start.label, counts, wanted)
    plan: dict[str, object] = {
        "key": reader.key,
        "runner": start.runner,
        "flags": invocation.flags,
        "by_react_scripts": invocation.by_react_scripts,
        "coverage": coverage,
        "only": None if selection.files is None else absolute(selection.files),
        "left_out": absolute(start.left_out),
        "titles": _titles(selection),
        "guarded": absolute(guarded),
        "changed_settings": dict(
            zip(absolute(fallback.copies), absolute(fallback.copies.values()), strict=True)
        ),
        "added": absolute(fallback.added),
        "old_files": absolute(fallback.old_files),
        "old_imports": list(fallback.old_imports),
    }
    if start.runner == "node":
        files = node_test_files(tree, start.folder, invocation.patterns)
        # By itself, Node takes TypeScript only in a version that can run it.
        typescript = set() if invocation.patterns else {path for path in files if path.endswith("ts")}
        counted = [
            flag.removeprefix(_CONCURRENCY) for flag in invocation.flags if flag.startswith(_CONCURRENCY)
        ]
        plan |= {
            "files": absolute([path for path in files if path not in typescript]),
            "typescript_files": absolute(sorted(typescript)),
            "concurrency": next((int(count) for count in counted if count.isdecimal()), None),
            "c8": invocation.c8,
        }
    return Command(
        tree=tree,
        argv=("node", *invocation.node_flags, f"{place.folder}/probe/start.cjs"),
        folder=start.folder,
        needs=(Need("node", start.folder),),
        services=services,
        reader=reader,
        limits=limits,
        files={**_probe(), "plan.json": json.dumps(plan).encode(), "guard.log": b""},
        variables={**invocation.variables, "CI": "true"},
    )


def _titles(selection: Selection) -> str | None:
    """A pattern for the selected tests' own titles, since the runners join the titles around them differently."""
    titles = sorted({result.test.name.rpartition(SEPARATOR)[2] for result in selection.tests or ()})
    pattern = "|".join(re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", title) for title in titles)
    is_usable = titles and len(pattern) < _LONGEST_PATTERN and pattern.isprintable()
    return f"({pattern})$" if is_usable else None


@functools.cache
def _probe() -> dict[str, bytes]:
    here = Path(__file__).parent
    return {str(path.relative_to(here)): path.read_bytes() for path in (here / "probe").rglob("*.?js")}
