"""The further commands of `npm test`: all that it runs besides the runners that ohx starts."""

import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any, get_args

from ohx.core.change import Change
from ohx.core.findings import Gap
from ohx.core.paths import join
from ohx.core.rules import SUITE_NOT_RUN
from ohx.formats.text import Unreadable
from ohx.suites.node.discovery import packages_among
from ohx.suites.node.scripts import Invocation, RunnerName, commands_of_test, invocation_in, manifest_in

# These words of the shell itself start no program, and test nothing.
_INERT = ("set", "cd", "echo", "exit", "true", ":")
_MOST_NAMED, _LONGEST = 10, 100


def further_commands(manifest: dict[str, Any]) -> list[tuple[str, ...]]:
    """ohx cannot tell a linter from an unknown runner, so both are among them."""
    try:
        commands = [each for each in commands_of_test(manifest) if each.words[0] not in _INERT]
    except Unreadable:
        return [("npm", "test")]
    found, starts = [], dict[tuple[str, str], Invocation]()
    for command in commands:
        is_run = False
        for runner in get_args(RunnerName):
            if start := invocation_in(runner, command):
                # Of two starts with the same flags, only the first becomes a suite.
                first = starts.setdefault((runner, repr(start.choice)), start)
                is_run |= (first.variables, first.node_flags) == (start.variables, start.node_flags)
        if not is_run:
            found.append(command.words)
    return found


def gains_a_command(folder: str, change: Change) -> bool:
    """New arguments for the same program are no new command."""
    if (path := join(folder, "package.json")) not in change.paths:
        return False
    before, after = (
        Counter(words[0] for words in further_commands(manifest_in(read(path))))
        for read in (change.before, change.after)
    )
    return bool(after - before)


def gains_a_start(runner: RunnerName, folder: str, start: Invocation, change: Change) -> bool:
    if (path := join(folder, "package.json")) not in change.paths:
        return False
    earlier = (invocation_in(runner, each) for each in commands_of_test(manifest_in(change.before(path))))
    return all(each.choice != start.choice for each in earlier if each)


def gaps_in(paths: Collection[str], top: str, read: Callable[[str], bytes | None]) -> Iterator[Gap]:
    for folder in packages_among(paths, top):
        path = join(folder, "package.json")
        texts = [f"`{shlex.join(words)[:_LONGEST]}`" for words in further_commands(manifest_in(read(path)))]
        texts = list(dict.fromkeys(texts))
        for start in range(0, len(texts), _MOST_NAMED):
            named = ", ".join(texts[start : start + _MOST_NAMED])
            yield SUITE_NOT_RUN.gap(f"The `test` script runs {named}, which ohx does not run", path)
