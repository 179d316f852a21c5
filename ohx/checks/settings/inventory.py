"""Every job, task, hook and script that runs a check, on one side of a change."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ohx.checks.settings.follow import PRE_COMMIT, RUNNER_FILES, Follower, ToolCall
from ohx.checks.settings.pipelines import Reach, github_jobs, gitlab_jobs
from ohx.core.paths import ancestors, join, name, parent
from ohx.formats.agent_hooks import hook_commands, parse_agent_settings
from ohx.formats.shell.steps import Step, read_steps
from ohx.formats.syntax.reader import language_of
from ohx.formats.values import truth

_GIT_HOOKS = ("pre-commit", "pre-push", "pre-merge-commit", "pre-receive", "update")


def is_git_hook(path: str) -> bool:
    return name(path) in _GIT_HOOKS and bool(re.search(r"hook|husky", parent(path)))


def is_agent_settings(path: str) -> bool:
    return bool(re.search(r"(^|/)\.(claude|codex|cursor|gemini)/[^/]+\.(json|toml)$", path))


class Unit(Struct, frozen=True):
    """A job, a task, a hook or a script."""

    kind: str
    path: str
    title: str
    checks: list[ToolCall]
    reach: Reach | None = None
    platform: str = ""  # of a job in CI

    @property
    def place(self) -> tuple[str, str, str]:
        return self.path, self.title, self.platform


def units(side: Follower, folder: str, source: frozenset[str]) -> list[Unit]:
    found: list[Unit] = []

    def add(
        kind: str,
        path: str,
        title: str,
        checks: Iterator[ToolCall],
        reach: Reach | None = None,
        platform: str = "",
    ) -> None:
        found.append(Unit(kind, path, title, [], reach, platform))
        with side.reading():
            found[-1].checks.extend(checks)

    for above in ancestors(folder):
        outer = Step(folder=above)
        for runner in RUNNER_FILES:
            if loaded := side.runner(runner, above):
                path, tasks = loaded
                for title in tasks.names:
                    with side.reading():
                        add("task", path, f"{runner} {title}", side.follow(tasks.steps(title), outer))
                if runner in ("tox", "nox"):  # The first target of a Makefile is often just `help`.
                    add("task", path, runner, side.follow([Step((runner,), path)], outer))
        for title, checks in side.hooks(outer):
            add("hook", join(above, PRE_COMMIT), f"hook {title}", checks)
    for path in sorted(path for path in side.paths if name(path) == "package.json"):
        if parent(path) not in ancestors(folder) and (loaded := side.runner("npm", parent(path))):
            for title in loaded[1].names:
                with side.reading():
                    add(
                        "task",
                        path,
                        f"npm {title}",
                        side.follow(loaded[1].steps(title), Step(folder=parent(path))),
                    )
    first_caller = len(found)
    # GitLab's rules must cover all of the source, which for a job of Python's is only Python.
    python = frozenset(path for path in source if not language_of(path)) or source
    for path, title, steps, reach, platform in (*github_jobs(side, source), *gitlab_jobs(side, python)):
        add("ci", path, f"job {title}", side.follow(steps, Step()), reach, platform)
    agents = {
        p: side.load(p, parse_agent_settings) or {} for p in sorted(filter(is_agent_settings, side.paths))
    }
    for path, settings in agents.items():
        off = any(
            truth(each.get("disableAllHooks")) for p, each in agents.items() if parent(p) == parent(path)
        )
        outer = Step(ignored="`disableAllHooks` is set" if off else "")
        for event, script in hook_commands(settings):
            with side.reading():
                add(
                    f"agent {parent(path)} {event}",
                    path,
                    f"hook {event}",
                    side.follow(read_steps(script, path), outer),
                )
    callers, found[first_caller:] = found[first_caller:], []
    for path in sorted(side.scripts | set(filter(is_git_hook, side.paths))):
        add(
            "git" if is_git_hook(path) else "task",
            path,
            name(path),
            side.follow(side.script(path), Step(folder=folder)),
        )
    # A loss is reported for the first unit that has it, so those that call others come last.
    return found + callers
