"""Where an agent's own files lie. To load them is no step outside its task."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ohx.agent.reach import Reach
from ohx.core.ledger import Command
from ohx.sandbox.view import SYSTEM, real

_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|(python|pypy|node|nodejs|bun|deno|ruby|perl|php|java)[\d.]*")
_BEFORE_A_SCRIPT = ("run", "-jar")
_INLINE = ("-c", "-e", "-m", "-p", "--eval")


class Installation:
    """It grows with each program that the agent's first process becomes, as a launcher does with `exec`."""

    def __init__(self, reach: Reach) -> None:
        self._granted = [real(path) for path in (*reach.readable, *reach.writable)]
        self._folders: set[Path] = set()

    def learn(self, command: Command) -> bool:
        """Returns whether the command starts something that is installed."""
        found = [folder for file in _files_run(command) if (folder := self._folder_of(file))]
        self._folders.update(found)
        return bool(found)

    def holds(self, target: str) -> bool:
        return os.path.isabs(target) and not self._folders.isdisjoint((Path(target), *Path(target).parents))

    def _folder_of(self, file: Path) -> Path | None:
        """The program's package, and no more of a wider grant than that."""
        parts = file.parent.parts
        if "node_modules" in parts:  # Its dependencies lie beside it.
            package = Path(*parts[: parts.index("node_modules") + 1])
        else:
            package = file.parent.parent if file.parent.name == "bin" else file.parent
        if grants := [each for each in self._granted if file.is_relative_to(each)]:
            return max(package, min(grants), key=lambda path: len(path.parts))
        # `/usr` and `/usr/local` are every program's.
        return package if len(package.parts) > 3 and any(map(package.is_relative_to, SYSTEM)) else None


def _files_run(command: Command) -> Iterator[Path]:
    program = command.program
    script = _script(command.words[1:]) if _INTERPRETER.fullmatch(os.path.basename(program)) else ""
    for file in filter(os.path.isabs, (program, script)):
        for each in filter(os.path.isfile, (file, _interpreter_of(file))):
            # A virtual environment's Python is a link, and both of its ends are loaded.
            yield from (real(Path(each).parent) / Path(each).name, real(each))


def _script(words: Sequence[str]) -> str:
    for word in words:
        if word in _INLINE:
            break
        if word not in _BEFORE_A_SCRIPT and not word.startswith("-"):
            return word
    return ""


def _interpreter_of(file: str) -> str:
    """The kernel starts it, so no command names it."""
    with suppress(OSError):
        if os.path.isfile(file):
            with open(file, "rb") as opened:
                if found := re.match(rb"#! *(/[^\s\0]+)", opened.read(256)):
                    return os.fsdecode(found[1])
    return ""
