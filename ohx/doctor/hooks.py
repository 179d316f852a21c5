"""The doctor's check of hooks. They are read, never run: they may be the candidate's code."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from ohx.doctor.machine import Machine, Result
from ohx.git.hook_places import AGENT_SETTINGS, hooks_folder
from ohx.store import disk

_MAX_BYTES = 1 << 20
_COMMAND = re.compile(r'"command"\s*:\s*("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")')


def check_hooks(machine: Machine) -> Iterator[Result]:
    git = machine.repository
    folder = hooks_folder(git, "pre-push")
    folders = filter(Path.is_dir, dict.fromkeys((folder, hooks_folder(git, "pre-receive"))))
    # The pre-commit framework renames a hook that it finds to NAME.legacy, and runs it.
    files = [path for found in folders for path in disk.entries(found) if path.suffix in ("", ".legacy")]
    scripts = {path: text for path in files if _programs_for_ohx(text := _read(path))}
    for path, text in scripts.items():
        if os.access(path, os.X_OK):
            yield _check_call(machine, path.name, path, text)
        else:
            remedy = f"Run `chmod +x {shlex.quote(str(path))}`."
            yield Result("fail", f"Git ignores {path}: it is not executable.", remedy, "hook-not-executable")
    names = {path.stem for path in scripts}
    if "pre-merge-commit" in names and "pre-commit" not in names:
        yield Result(
            "warn",
            "No pre-commit hook calls ohx, so `git commit` finishes a merge that was refused.",
            "Run `ohx hook install --git pre-merge-commit`.",
            "hook-merge-open",
        )
    stops = {
        name: text
        for name, file in AGENT_SETTINGS.items()
        if _programs_for_ohx(text := "\n".join(map(json.loads, _COMMAND.findall(_read(git.top / file)))))
    }
    for name, text in stops.items():
        yield _check_call(machine, f"{name}'s stop hook", git.top / AGENT_SETTINGS[name], text)
    if not scripts and not stops:
        yield Result("skip", f"no hook in {folder} calls ohx")


def _check_call(machine: Machine, name: str, path: Path, text: str) -> Result:
    programs, top = _programs_for_ohx(text), machine.repository.top
    found = next(filter(None, (shutil.which(top / p if "/" in p else p) for p in programs)), None)
    if found is None and any("$" in program for program in programs):
        message = f"{path} finds ohx through a variable, which was not followed."
        return Result("warn", message, "Try the hook once by hand.", "hook-unknown")
    if found is None:
        remedy = "Run `ohx hook install` again for it; or, in a hook of your own, write ohx's full path."
        return Result("fail", f"{path} calls {programs[0]}, which is not found.", remedy, "hook-lost-ohx")
    for word in (word for words in _lines_about_ohx(text) for word in words):
        option, _, store = word.partition("=")
        if option == "--store" and store != str(machine.store.home):
            message = f"{name} uses the store at {store}, not this one at {machine.store.home}."
            return Result("warn", message, "Run `ohx hook install` again for it.", "hook-other-store")
    return Result("ok", f"{name} finds {found}")


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return os.fsdecode(file.read(_MAX_BYTES)).replace("\0", "")


def _lines_about_ohx(script: str) -> Iterator[list[str]]:
    for line in (line for line in script.splitlines() if "ohx" in line):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            yield list(lexer)
        except ValueError:
            continue


def _programs_for_ohx(script: str) -> list[str]:
    """The programs through which a shell script starts ohx."""
    programs = []
    for words in _lines_about_ohx(script):
        for place, named in enumerate(words):
            if os.path.basename(named) != "ohx" or named.startswith("-"):
                continue
            starters = [word for word in words[:place] if os.path.basename(word) in ("uv", "uvx", "pipx")]
            if words[place - 1] == "-m":
                starters += [word for word in reversed(words[:place]) if not word.startswith("-")]
            word = next(iter(starters), named)
            programs.append(
                word.partition("=")[2] if word.partition("=")[0].isidentifier() and "=" in word else word
            )
    return [os.path.expanduser(os.path.expandvars(program)) for program in programs]
