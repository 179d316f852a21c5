"""The steps that each job of GitHub Actions or GitLab CI runs, and on which events."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

from msgspec.structs import replace

from ohx.checks.settings.common import covered
from ohx.checks.settings.follow import Follower
from ohx.checks.settings.platforms import LINUX, Leg, inputs_of, legs_of
from ohx.checks.settings.summary_jobs import STATUS_FUNCTION, upstream
from ohx.core.paths import join, parent
from ohx.formats.expressions import holds
from ohx.formats.shell.steps import Step, read_steps
from ohx.formats.tasks import UNKNOWN
from ohx.formats.values import items, listed, mapping, truth, words

GITLAB = ".gitlab-ci.yml"
Reach = dict[str, frozenset[str]]  # event -> the Python files whose change starts the job
Jobs = Iterator[tuple[str, str, Iterator[Step], Reach, str]]  # file, title, steps, reach, platform
_MAIN_BRANCHES = ("main", "master", "develop", "dev", "trunk")
_ACTIONS = {
    "ruff-action": "ruff check",
    "pyright-action": "pyright",
    "prek-action": "pre-commit run",
    "action-pre-commit-uv": "pre-commit run",
    "ohx": "ohx gate",
}
_NEVER = ("false", "0", "!true", "!always()")
# Conditions that hold for every change that could be merged.
_USUAL = re.compile(
    r"true|always\(\)|success\(\)( ?\|\| ?failure\(\))?|! ?cancelled\(\)"
    r"|github\.event\.pull_request\.draft (== false|!= true)|! ?github\.event\.pull_request\.draft"
    r"|github\.event_name != '(schedule|workflow_dispatch)'"
    r"|github\.event_name (== 'push'|!= 'pull_request') \|\| \S+head\.repo\.full_name != github\.repository"
)


def is_workflow(path: str) -> bool:
    return parent(path) == ".github/workflows" and path.endswith((".yml", ".yaml"))


def _passes(text: str, patterns: object) -> bool:
    """The last pattern that matches decides."""
    for pattern in reversed([str(pattern) for pattern in listed(patterns)]):
        glob = pattern.removeprefix("!")
        if fnmatchcase(text, glob) or fnmatchcase(text, glob.replace("**/", "")):
            return not pattern.startswith("!")
    return False


def _lets(text: str, filters: dict[str, Any], key: str) -> bool:
    return (key not in filters or _passes(text, filters[key])) and not _passes(
        text, filters.get(f"{key}-ignore")
    )


def _reach(on: object, files: frozenset[str]) -> Reach:
    events = on if isinstance(on, dict) else dict.fromkeys(items(on))
    found: Reach = {}
    for event in ("pull_request", "pull_request_target", "push", "merge_group"):
        filters = mapping(events.get(event))
        tags_only = any(k.startswith("tags") for k in filters) and not any(
            k.startswith("branches") for k in filters
        )
        types = items(filters.get("types", "synchronize")) if event.startswith("pull") else ["synchronize"]
        if event in events and not tags_only and "synchronize" in types:
            if any(_lets(branch, filters, "branches") for branch in _MAIN_BRANCHES):
                found[event.removesuffix("_target")] = frozenset(
                    p for p in files if _lets(p, filters, "paths")
                )
            elif "branches" in filters:
                found[f"{event} to other branches"] = files
    return found or ({"schedule": files} if "schedule" in events else {})


def _bare(expression: object) -> str:
    return " ".join(str(expression).replace("${{", "").replace("}}", "").replace('"', "'").split())


def _terms(part: dict[str, Any]) -> list[str]:
    whole = _bare(part.get("if", "true"))
    return [whole] if "||" in whole else [term.strip() for term in whole.split("&&")]


def _guards(part: dict[str, Any], legs: list[Leg]) -> tuple[Step, list[Leg]]:
    """What a workflow, a job or a step says about all that it runs, and the legs in which that can fail."""
    ignored, conditions = "", []
    legs = [leg for leg in legs if holds(part.get("continue-on-error", "false"), leg) is False]
    if not legs:
        ignored = "`continue-on-error` is set"
    for term in _terms(part):
        sure = [leg for leg in legs if holds(term, leg)]
        possible = sure or [leg for leg in legs if holds(term, leg) is None]
        if term.lower() in _NEVER or (legs and not possible):
            ignored = f"`if: {term}` never holds"
        elif not sure and not _USUAL.fullmatch(term):
            conditions.append(f"if: {term}")
        legs = possible
    env = {key: str(value) for key, value in mapping(part.get("env")).items()}
    return Step(env=env, ignored=ignored, conditions=tuple(conditions)), legs


def _steps(
    side: Follower, job: dict[str, Any], legs: list[Leg], outer: Step, defaults: dict[str, Any], depth: int
) -> Iterator[Step]:
    for step in map(mapping, listed(job.get("steps"))):
        side.spend(outer.path)
        given = defaults | step
        folder = str(given.get("working-directory", ""))
        guards, left = _guards(step, legs)
        context = replace(guards, folder="" if "$" in folder else folder).within(outer)
        action, inputs = str(step.get("uses", "")).partition("@")[0], mapping(step.get("with"))
        known = "pre-commit run" if action == "pre-commit/action" else _ACTIONS.get(action.rpartition("/")[2])
        local = [path for end in ("yml", "yaml") if (path := join(action, f"action.{end}")) in side.paths]
        if "run" in step:
            shell = str(given.get("shell", ""))
            options = shell if "{0}" in shell else "-eo pipefail" if shell == "bash" else "-e"
            script = re.sub(r"\$\{\{ *env\.(\w+) *\}\}", r"${\1}", str(step["run"]))
            script = re.sub(r"(?s)\$\{\{.{0,500}?\}\}", UNKNOWN, script)
            env = {key: re.sub(r"\$\{\{.{0,500}?\}\}", UNKNOWN, value) for key, value in context.env.items()}
            yield from (each.within(context) for each in read_steps(script, outer.path, options, env))
            if "GITHUB_ENV" in script:
                exported = re.findall(r"(PYTEST_\w+)=(.*?)[\"']?\s*>>", script)
                outer = replace(outer, env=outer.env | dict(exported))
        elif action.startswith("./") and local and depth < 3:
            runs = mapping(side.yaml(local[0]).get("runs"))
            inner = [leg | {"inputs": None} for leg in left]
            yield from _steps(side, runs, inner, replace(context, path=local[0]), {}, depth + 1)
        elif known:
            argv = (
                known.split() + words(inputs.get("args", inputs.get("extra_args"))) + words(inputs.get("src"))
            )
            if "base" in inputs:
                argv += ["--base", str(inputs["base"])]
            if str(inputs.get("report-only", "false")).lower() != "false":
                argv += ["--report-only"]
            if argv[:3] != ["ruff", "check", "format"]:
                yield replace(context, words=tuple(argv))


def _job(
    side: Follower, title: str, outer: Step, inputs: list[dict[str, Any]], depth: int = 0
) -> Iterator[tuple[str, Iterator[Step]]]:
    """The job's steps on each of its platforms."""
    side.spend(outer.path)
    workflow = side.yaml(outer.path)
    jobs = mapping(workflow.get("jobs"))
    job = mapping(jobs[title])
    outer = _guards(workflow, [{}])[0].within(outer)
    # A job is skipped with any that it needs.
    for need in () if STATUS_FUNCTION.search(str(job.get("if"))) else upstream(jobs, title):
        needed = _guards({"if": mapping(jobs[need]).get("if", "true")}, [{"inputs": inputs[0] or None}])[0]
        never = needed.ignored and f"it needs `{need}`, which never runs"
        outer = replace(needed, ignored=never).within(outer)
    legs = legs_of(job, inputs)
    if is_workflow(called := join(str(job.get("uses", "")))) and depth < 3:
        guards, left = _guards(job, legs)
        passed = inputs_of(job, left, side.yaml(called)) or [{}]
        for inner in mapping(side.yaml(called).get("jobs")):
            yield from _job(side, inner, replace(guards.within(outer), path=called), passed, depth + 1)
        return
    run = [mapping(mapping(part.get("defaults")).get("run")) for part in (workflow, job)]
    for platform in sorted({leg["platform"] for leg in legs}):
        guards, left = _guards(job, [leg for leg in legs if leg["platform"] == platform])
        yield platform, _steps(side, job, left, guards.within(outer), run[0] | run[1], 0)


def github_jobs(side: Follower, source: frozenset[str]) -> Jobs:
    for path in sorted(filter(is_workflow, side.paths)):
        reach = _reach(side.yaml(path).get("on"), source)
        for title in mapping(side.yaml(path).get("jobs")):
            parts: dict[str, list[Iterator[Step]]] = {}
            with side.reading():
                for platform, steps in _job(side, title, Step(path=path), [{}]):
                    parts.setdefault(platform, []).append(steps)
            for platform, each in parts.items():
                yield path, title, chain(*each), reach, platform


def _inherited(document: dict[str, Any], title: str, side: Follower, depth: int = 0) -> dict[str, Any]:
    side.spend(GITLAB)
    job = mapping(document.get(title))
    found: dict[str, Any] = {}
    if depth < 8:
        for base in items(job.get("extends")):
            found |= _inherited(document, base, side, depth + 1)
    return found | job


def _script(document: dict[str, Any], value: object, side: Follower, depth: int = 0) -> Iterator[str]:
    side.spend(GITLAB)
    if isinstance(value, dict):
        keys, value = items(value.get("!reference")), document
        for key in keys or [""]:
            value = mapping(value).get(key)
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and depth < 8:
        for part in value:
            yield from _script(document, part, side, depth + 1)


def _gitlab_guards(job: dict[str, Any], source: frozenset[str]) -> Step:
    rules = [mapping(rule) for rule in listed(job.get("rules"))]
    lenient = job.get("allow_failure", "false")
    ignored = (
        "`allow_failure` is set" if truth(lenient) or "1" in items(mapping(lenient).get("exit_codes")) else ""
    )
    running = [
        r for r in rules if r.get("when") not in ("never", "manual") and not truth(r.get("allow_failure"))
    ]
    if job.get("when") in ("manual", "never", "on_failure") or (rules and not running):
        ignored = "it does not run by itself, or may fail"

    def usual(rule: dict[str, Any]) -> bool:
        changes = rule.get("changes")
        globs = items(mapping(changes).get("paths", changes))
        event = re.search(
            r"""== ["'](merge_request_event|push)|^\$CI_(MERGE_REQUEST_I?ID|COMMIT_BRANCH)$""",
            str(rule.get("if")),
        )
        return ("if" not in rule or bool(event)) and (not globs or covered(source, globs) == source)

    conditions = [f"rules: {running}"] if running and not any(map(usual, running)) else []
    conditions += [
        f"rules: {r}"
        for r in rules
        if r not in running and usual(r) and running and rules.index(r) < rules.index(running[0])
    ]
    if "only" in job and not {"merge_requests", "branches"} & set(items(job["only"])):
        conditions.append(f"only: {job['only']}")
    conditions += [f"except: {ref}" for ref in items(job.get("except")) if ref not in ("tags", "schedules")]
    return Step(ignored=ignored, conditions=tuple(conditions))


def _gitlab_job(
    side: Follower, document: dict[str, Any], title: str, path: str, source: frozenset[str]
) -> Iterator[Step]:
    job = mapping(document.get("default")) | _inherited(document, title, side)
    if "script" in job:
        env = {k: str(v) for part in (document, job) for k, v in mapping(part.get("variables")).items()}
        context = _gitlab_guards(job, source).within(
            _gitlab_guards(mapping(document.get("workflow")), source)
        )
        script = _script(
            document, [job.get("before_script", document.get("before_script")), job["script"]], side
        )
        # The runner checks the exit code of every line.
        text = "\n".join(
            line if re.search(r"\|\||\[\[", line) else line.replace(" && ", " ; ") for line in script
        )
        yield from (step.within(context) for step in read_steps(text, path, "-eo pipefail", env))


def gitlab_jobs(side: Follower, source: frozenset[str]) -> Jobs:
    document, homes = dict(side.yaml(GITLAB)), {}
    for entry in listed(document.get("include")):
        path = str(mapping(entry).get("local", entry)).lstrip("/")
        for title, job in side.yaml(path).items():
            homes[title] = GITLAB if title in document else path
            document[title] = mapping(job) | mapping(document.get(title)) or job
    for title in document:
        if not title.startswith("."):
            path = homes.get(title, GITLAB)
            yield (
                path,
                title,
                _gitlab_job(side, document, title, path, source),
                {"pull_request": source},
                LINUX,
            )
