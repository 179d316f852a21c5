"""What the lab starts for one run of a module's tests."""

import json
import os
import re
import secrets
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from ohx.core.commands import Command, Place, TimeLimits
from ohx.core.paths import parent
from ohx.core.results import Result
from ohx.core.runs import Selection
from ohx.core.settings import Settings
from ohx.core.toolchains import Need
from ohx.core.tree import Tree
from ohx.formats import go_control
from ohx.suites.go.reader import Expectation, GoReader, Habits

TOOLCHAIN = "go"
_HERE = Path(__file__).parent
_LONGEST_PATTERN = 100_000  # The kernel refuses an argument of 128 KiB.


def go_test(
    *,
    tree: Tree,
    folder: str,
    workspace: str | None,
    place: Place,
    selection: Selection,
    settings: Settings,
    limits: TimeLimits,
    guarded: Collection[str],
    habits: Habits | None = None,
    baseline: Sequence[Result] = (),
    variables: dict[str, str] | None = None,
    tags: str = "",
) -> Command:
    """Without `habits`, it is a run at locking. The smallest thing that a file selects is its package."""
    nonce = secrets.token_hex(6)
    files = selection.files if selection.tests is None else [test.file for test in selection.tests]
    folders = None if files is None else {parent(file) for file in files}
    names = {test.test.name for test in selection.tests or ()}
    pattern = f"^({'|'.join(map(re.escape, [*sorted(names), *go_control.TESTS]))}|.*{nonce}.*)$"
    is_filtered = bool(names) and len(pattern) < _LONGEST_PATTERN
    orders = {
        "top": place.top,
        "folders": None if folders is None else sorted(folders),
        # With `-failfast` in GOFLAGS, the control's failure would hold back other tests.
        "flags": ["-failfast=false", *([f"-run={pattern}"] if is_filtered else [])],
        "build_flags": [f"-tags={tags}"] if tags else [],
        "rounds": selection.rounds,
        "imports": habits is None,
        "guarded": sorted(guarded),
        "scratch": place.folder,
        "control": {
            "file": go_control.FILE,
            "package": go_control.PACKAGE,
            "source": Path(go_control.SOURCE).read_text(),
        },
        "variables": {go_control.NONCE_VARIABLE: nonce},
    }
    asked = [
        test
        for test in baseline
        if (folders is None or parent(test.file) in folders) and (not is_filtered or test.test.name in names)
    ]
    expected = Expectation(
        top=place.top,
        folder=folder,
        nonce=nonce,
        habits=habits,
        tests=asked,
        is_filtered=is_filtered,
        tags=tags,
    )
    # Every sandbox shows the interpreter that ohx itself runs on.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    return Command(
        tree=tree,
        argv=(python, "-I", "-S", "-B", f"{place.folder}/driver.py", f"{place.folder}/orders.json"),
        folder=folder,
        needs=(Need(TOOLCHAIN, folder),),
        services=settings.services,
        reader=GoReader(expected),
        limits=limits,
        files={"driver.py": (_HERE / "driver.py").read_bytes(), "orders.json": json.dumps(orders).encode()},
        variables={"GOWORK": f"{place.top}/{workspace}" if workspace else "off", **(variables or {})},
    )
