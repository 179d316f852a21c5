"""The doctor's check of hooks. They are read, never run: they may be the candidate's code."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from ohx.doctor.machine import Diagnosis, Machine
from ohx.formats.agent_hooks import hook_commands, parse_agent_settings
from ohx.formats.shell.steps import simple_commands
from ohx.formats.text import MAX_BYTES, Unreadable, decode
from ohx.formats.values import flags
from ohx.git.hook_places import (
    AGENT_SETTINGS,
    MANAGED,
    agent_top,
    hooks_folder,
    husky_folder,
    lefthook_settings,
    managed_folder,
)
from ohx.store import disk


def check_hooks(machine: Machine) -> Iterator[Diagnosis]:
    git = machine.repository
    folder = hooks_folder(git, "pre-push")
    folders = filter(
        Path.is_dir, dict.fromkeys((folder, hooks_folder(git, "pre-receive"), managed_folder(git)))
    )
    # The pre-commit framework renames a hook that it finds to NAME.legacy, and runs it.
    scripts = [path for found in folders for path in disk.entries(found) if path.suffix in ("", ".legacy")]
    agents = {agent_top(git, name) / file: f"{name}'s stop hook" for name, file in AGENT_SETTINGS.items()}
    names = set()
    for path in (*scripts, *agents):
        try:
            calls = _calls_of_ohx(path, is_script=path not in agents)
        except Unreadable as error:
            yield Diagnosis("warn", error.cause, "Try the hook once by hand.", "hook-unknown")
        else:
            if not calls:
                continue
            if path.parent == managed_folder(git) and not _is_called(machine, path.name):
                message = f"No hook manager calls {path} in this working tree."
                yield Diagnosis(
                    "fail", message, f"Run `ohx hook install --git {path.name}`.", "hook-lost-ohx"
                )
            elif path in agents or os.access(path, os.X_OK):
                yield _check_call(machine, agents.get(path, path.name), path, calls)
            else:
                remedy = f"Run `chmod +x {shlex.quote(str(path))}`."
                yield Diagnosis(
                    "fail", f"Git ignores {path}: it is not executable.", remedy, "hook-not-executable"
                )
        names.add(path.stem)
    if "pre-merge-commit" in names and "pre-commit" not in names:
        yield Diagnosis(
            "warn",
            "No pre-commit hook calls ohx, so `git commit` finishes a merge that was refused.",
            "Run `ohx hook install --git pre-merge-commit`.",
            "hook-merge-open",
        )
    if not names:
        yield Diagnosis("skip", f"no hook in {folder} calls ohx")


def _is_called(machine: Machine, name: str) -> bool:
    """Whether a manager's file names our script, or git's own hook does the work in its place."""
    git = machine.repository
    callers = [(hooks_folder(git, name) / name, f"ohx hook run {name} ")]
    if folder := husky_folder(git):
        callers.append((folder / name, f"{MANAGED}/{name}"))
    elif settings := lefthook_settings(git):
        callers.append((settings, f"{name}:\n  scripts:\n    ohx:"))
    return any(path.is_file() and call.encode() in path.read_bytes() for path, call in callers)


def _check_call(machine: Machine, name: str, path: Path, calls: list[list[str]]) -> Diagnosis:
    programs = [os.path.expanduser(os.path.expandvars(_starter(words))) for words in calls]
    top = machine.repository.top
    found = next(filter(None, (shutil.which(top / p if "/" in p else p) for p in programs)), None)
    if found is None and any("$" in program for program in programs):
        message = f"{path} finds ohx through a variable, which was not followed."
        return Diagnosis("warn", message, "Try the hook once by hand.", "hook-unknown")
    if found is None:
        remedy = "Run `ohx hook install` again for it; or, in a hook of your own, write ohx's full path."
        return Diagnosis("fail", f"{path} calls {programs[0]}, which is not found.", remedy, "hook-lost-ohx")
    for word in (word for words in calls for word in words):
        option, _, store = word.partition("=")
        if option == "--store" and store != str(machine.store.home):
            message = f"{name} uses the store at {store}, not this one at {machine.store.home}."
            return Diagnosis("warn", message, "Run `ohx hook install` again for it.", "hook-other-store")
    globs = [
        glob
        for words in calls
        for flag, glob in flags(words, frozenset({"--branch"}))[0]
        if flag == "--branch"
    ]
    limit = f", and judges only pushes to {', '.join(globs)}, and tags" if globs else ""
    return Diagnosis("ok", f"{name} finds {found}{limit}")


def _calls_of_ohx(path: Path, *, is_script: bool) -> list[list[str]]:
    """The words of each command in a script or in an agent's settings that starts ohx."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if b"ohx" not in content:
        return []
    if is_script:
        scripts = [decode(str(path), content)]
    else:
        scripts = [script for _, script in hook_commands(parse_agent_settings(str(path), content))]
    return [words for script in scripts for words in simple_commands(script, str(path)) if _starter(words)]


def _starter(words: list[str]) -> str:
    """The program through which this command starts ohx, or "" if it does not."""
    for place, word in enumerate(words):
        if os.path.basename(word) == "ohx" and not word.startswith("-"):
            starters = [each for each in words[:place] if os.path.basename(each) in ("uv", "uvx", "pipx")]
            if words[place - 1] == "-m":
                starters += [each for each in reversed(words[:place]) if not each.startswith("-")]
            return next(iter(starters), word)
    return ""
