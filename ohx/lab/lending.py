"""What a run gets from outside its tree: the folders that the settings lend, and a git checkout."""

from pathlib import Path

from ohx.core.commands import Command
from ohx.lab.jobs import Launcher


def lend(launcher: Launcher, command: Command, folder: Path) -> tuple[Launcher, Command]:
    """The tree is already in `folder`."""
    return launcher, command
