"""Steps that the commands which sign share."""

import os
import sys
from pathlib import Path

import click

from ohx.cli import out_file
from ohx.core.errors import SetupError
from ohx.formats.escape import line

git_key = click.option(
    "--git-key",
    is_flag=True,
    help="Make the SSH key that git signs with the owner's. This commits its line in .ohx/allowed_signers.",
)


def announce(text: str) -> None:
    click.echo(line(text), err=True)


def confirm(question: str, command: str, yes: bool, verb: str = "") -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        cause = "There is no terminal to ask on, so nothing changed."
        raise SetupError("not-confirmed", cause, f"Add --yes to {verb or command.partition('-')[0]} this.")
    try:
        agreed = click.confirm(question)
    except click.Abort:
        agreed = False
    if not agreed:
        raise SetupError(
            "not-confirmed", "Nothing changed.", f"Run `ohx {command}` again when you are ready."
        )


def require_writable(out: Path) -> None:
    if not os.access(out if os.path.exists(out) else out.parent, os.W_OK) or not os.path.isdir(out.parent):
        cause = f"{out} cannot be written: its folder is missing or closed to you."
        raise SetupError("out-unwritable", cause, "Give --out a path in an existing folder.")


def write(out: Path, content: bytes) -> None:
    out_file.write(out, content)
