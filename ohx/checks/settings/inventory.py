"""Every job, task, hook and script that runs a check, on one side of a change."""

import re
from collections.abc import Iterator

from ohx.checks.settings.checks import PRE_COMMIT, RUNNER_FILES, Tree
from ohx.checks.settings.old_shell import Command, commands
from ohx.checks.settings.pipelines import Unit, github_units, gitlab_units
from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, join, name, parent
from ohx.formats import checkers, tox
from ohx.formats.text import parse_toml
from ohx.formats.values import truth

_GIT_HOOKS = ("pre-commit", "pre-push", "pre-merge-commit", "pre-receive", "update")


def is_git_hook(path: str) -> bool:
    return name(path) in _GIT_HOOKS and bool(re.search(r"hook|husky", parent(path)))


def is_agent_settings(path: str) -> bool:
    return bool(re.search(r"(^|/)\.(claude|codex|cursor|gemini)/[^/]+\.(json|toml)$", path))


def _hook_commands(value: object, event: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Agents nest their hooks differently, but each has a `command` somewhere below the event's name."""
    if isinstance(value, dict) and depth < 10:
        if (
            (command := value.get("command"))
            and not truth(value.get("async"))
            and value.get("enabled") is not False
        ):
            yield event, " ".join(map(str, command)) if isinstance(command, list) else str(command)
        for key, inner in value.items():
            yield from _hook_commands(inner, event or key, depth + 1)
    elif isinstance(value, list) and depth < 10:
        for inner in value:
            yield from _hook_commands(inner, event, depth + 1)


def _agent_units(tree: Tree) -> Iterator[Unit]:
    documents = {}
    for path in sorted(filter(is_agent_settings, tree.paths)):
        try:
            documents[path] = (parse_toml if path.endswith(".toml") else checkers.parse_json)(
                path, tree.read(path) or b""
            )
        except SetupError as error:
            tree.broken[path] = error.cause
    for path, document in documents.items():
        off = any(truth(d.get("disableAllHooks")) for p, d in documents.items() if parent(p) == parent(path))
        outer = Command((), {}, "`disableAllHooks` is set" if off else "")
        for event, script in _hook_commands(document.get("hooks"), ""):
            checks = tree.checks(commands(script, errexit=False), outer, path)
            yield Unit(f"agent {parent(path)} {event}", path, f"hook {event}", list(checks))


def units(tree: Tree, folder: str, python: frozenset[str]) -> list[Unit]:
    found = []
    for above in ancestors(folder):
        outer = Command((), {}, folder=above)
        for runner in RUNNER_FILES:
            if loaded := tree.runner(runner, above):
                path, source = loaded
                tasks = source.tasks() if isinstance(source, tox.Tox) else source
                for title, steps in tasks.named.items():
                    found.append(
                        Unit("task", path, f"{runner} {title}", list(tree.checks(steps, outer, path)))
                    )
                # The first target of a Makefile is often just `help`.
                if runner in ("tox", "nox"):
                    checks = tree.checks([Command((runner,), {})], outer, path)
                    found.append(Unit("task", path, runner, list(checks)))
        found += [
            Unit("hook", join(above, PRE_COMMIT), f"hook {h}", checks)
            for h, checks in tree.hooks(above, outer)
        ]
    callers = [*github_units(tree, python), *gitlab_units(tree, python), *_agent_units(tree)]
    for path in sorted(tree.scripts | set(filter(is_git_hook, tree.paths))):
        kind = "git" if is_git_hook(path) else "task"
        found.append(Unit(kind, path, name(path), list(tree.script(path, Command((), {}, folder=folder)))))
    # A loss is reported for the first unit that has it, so those that call others come last.
    return found + callers
