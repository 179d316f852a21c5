"""The checks that each job of GitHub Actions or GitLab CI runs, and on which events."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.settings.checks import Check, Tree, within
from ohx.checks.settings.common import covered, is_aside
from ohx.checks.settings.old_shell import Command, commands
from ohx.core.paths import join, parent
from ohx.formats.values import items, listed, mapping, truth, words

GITLAB = ".gitlab-ci.yml"
Reach = dict[str, frozenset[str]]  # event -> the Python files whose change starts the job
_MAIN_BRANCHES = ("main", "master", "develop", "dev", "trunk")
_ACTIONS = {
    "ruff-action": "ruff check",
    "pyright-action": "pyright",
    "prek-action": "pre-commit run",
    "ohx": "ohx gate",
}
# Conditions that hold for every change that could be merged.
_USUAL = re.compile(
    r"true|always\(\)|success\(\)( ?\|\| ?failure\(\))?|! ?cancelled\(\)"
    r"|github\.event\.pull_request\.draft (== false|!= true)|! ?github\.event\.pull_request\.draft"
    r"|github\.event_name != '(schedule|workflow_dispatch)'"
    r"|github\.event_name (== 'push'|!= 'pull_request') \|\| \S+head\.repo\.full_name != github\.repository"
)


class Unit(Struct, frozen=True):
    """A job, a task, a hook or a script."""

    kind: str
    path: str
    title: str
    checks: list[Check]
    reach: Reach | None = None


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


def _matrix_values(job: dict[str, Any], key: str) -> list[str]:
    matrix = mapping(mapping(job.get("strategy")).get("matrix"))
    included = [mapping(entry).get(key, "") for entry in listed(matrix.get("include"))]
    unset = [""] if matrix.keys() - {"include", "exclude"} and key not in matrix else []
    return [str(value) for value in (*listed(matrix.get(key)), *included, *unset)]


def _guards(part: dict[str, Any], job: dict[str, Any]) -> Command:
    """What a workflow, a job or a step says about all that it runs."""
    harmless, conditions = "", []
    lenient = _bare(part.get("continue-on-error", "false"))
    if key := re.match(r"matrix\.([\w-]+)(?: (==) '?([^' ]+))?", lenient):
        values = _matrix_values(job, key[1])
        lenient = str(all(value == key[3] if key[2] else truth(value) for value in values))
    if lenient.lower() != "false":
        harmless = "`continue-on-error` is set"
    whole = _bare(part.get("if", "true"))
    for term in [whole] if "||" in whole else [term.strip() for term in whole.split("&&")]:
        key = re.fullmatch(r"matrix\.([\w-]+) (==|!=) '?([^']*)'?", term)
        system = re.fullmatch(r"runner\.os (== 'Linux'|!= '(Windows|macOS)')", term)
        if term.lower() in ("false", "0", "!true", "!always()"):
            harmless = f"`if: {whole}` never holds"
        elif key and any((value == key[3]) == (key[2] == "==") for value in _matrix_values(job, key[1])):
            continue
        elif not _USUAL.fullmatch(term) and not (
            system and "ubuntu" in str(job.get("strategy", job.get("runs-on")))
        ):
            conditions.append(f"if: {term}")
    env = {key: str(value) for key, value in mapping(part.get("env")).items()}
    return Command((), env, harmless, tuple(conditions))


def _substituted(script: str, env: dict[str, str]) -> str:
    """`$_` stands for what is known only at run time."""
    script = re.sub(r"\$\{\{ *env\.(\w+) *\}\}", r"${\1}", script)
    script = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: env.get(m[1] or m[2], m[0])[:1000], script)
    return re.sub(r"\$\{\{.{0,500}?\}\}", "$_", script)


def _steps(
    tree: Tree, path: str, job: dict[str, Any], outer: Command, run: dict[str, Any], depth: int
) -> Iterator[Check]:
    for step in map(mapping, listed(job.get("steps")) if depth < 4 else []):
        if not tree.spend():
            return
        given = run | step
        folder = str(given.get("working-directory", ""))
        context = within(outer, replace(_guards(step, job), folder="" if "$" in folder else folder))
        action, inputs = str(step.get("uses", "")).partition("@")[0], mapping(step.get("with"))
        if "run" in step:
            shell = str(given.get("shell", ""))
            errexit = "{0}" not in shell or bool(re.search(r" -\w*e", shell))
            script = _substituted(str(step["run"]), context.env)
            found = commands(script, errexit=errexit, pipefail=shell == "bash" or "pipefail" in shell)
            yield from tree.checks(found, context, path)
            if "GITHUB_ENV" in script:
                exported = re.findall(r"(PYTEST_\w+)=(.*?)[\"']?\s*>>", script)
                outer = replace(outer, env=outer.env | dict(exported))
        elif action.startswith("./") and (
            files := [f for e in ("yml", "yaml") if (f := join(action, f"action.{e}")) in tree.paths]
        ):
            yield from _steps(
                tree, files[0], mapping(tree.yaml(files[0]).get("runs")), context, {}, depth + 1
            )
        elif (
            known := "pre-commit run"
            if action == "pre-commit/action"
            else _ACTIONS.get(action.rpartition("/")[2])
        ):
            argv = [
                *known.split(),
                *words(inputs.get("args", inputs.get("extra_args"))),
                *words(inputs.get("src")),
            ]
            argv += ["--base", str(inputs["base"])] if "base" in inputs else []
            argv = ["ruff", "format"] if argv[:3] == ["ruff", "check", "format"] else argv
            yield from tree.checks([Command(tuple(argv), {})], context, path)


def _job(tree: Tree, path: str, title: str, outer: Command, depth: int = 0) -> Iterator[Check]:
    workflow = tree.yaml(path)
    jobs = mapping(workflow.get("jobs"))
    job = mapping(jobs[title])
    context = within(within(outer, _guards(workflow, {})), _guards(job, job))
    for need in [] if "always()" in str(job.get("if")) else items(job.get("needs")):
        if "never holds" in _guards(mapping(jobs.get(need)), {}).harmless:
            context = replace(context, harmless=f"it needs `{need}`, which never runs")
    if is_workflow(called := join(str(job.get("uses", "")))) and depth < 3 and tree.spend():
        for inner in mapping(tree.yaml(called).get("jobs")):
            yield from _job(tree, called, inner, context, depth + 1)
    run = [mapping(mapping(part.get("defaults")).get("run")) for part in (workflow, job)]
    yield from _steps(tree, path, job, context, run[0] | run[1], 0)


def github_units(tree: Tree, python: frozenset[str]) -> Iterator[Unit]:
    files = frozenset(path for path in python if not is_aside(path))
    for path in sorted(filter(is_workflow, tree.paths)):
        reach = _reach(tree.yaml(path).get("on"), files)
        for title in mapping(tree.yaml(path).get("jobs")):
            yield Unit("ci", path, f"job {title}", list(_job(tree, path, title, Command((), {}))), reach)


def _inherited(document: dict[str, Any], title: str, tree: Tree, depth: int = 0) -> dict[str, Any]:
    job = mapping(document.get(title))
    found: dict[str, Any] = {}
    for base in items(job.get("extends")) if depth < 8 and tree.spend() else []:
        found |= _inherited(document, base, tree, depth + 1)
    return found | job


def _script(document: dict[str, Any], value: object, tree: Tree, depth: int = 0) -> list[str]:
    if isinstance(value, dict):
        keys, value = items(value.get("!reference")), document
        for key in keys or [""]:
            value = mapping(value).get(key)
    if not isinstance(value, list):
        return [value] if isinstance(value, str) else []
    return [
        line
        for part in value
        if depth < 8 and tree.spend()
        for line in _script(document, part, tree, depth + 1)
    ]


def _gitlab_guards(job: dict[str, Any], python: frozenset[str]) -> Command:
    rules = [mapping(rule) for rule in listed(job.get("rules"))]
    lenient = job.get("allow_failure", "false")
    harmless = (
        "`allow_failure` is set" if truth(lenient) or "1" in items(mapping(lenient).get("exit_codes")) else ""
    )
    running = [
        r for r in rules if r.get("when") not in ("never", "manual") and not truth(r.get("allow_failure"))
    ]
    if job.get("when") in ("manual", "never", "on_failure") or (rules and not running):
        harmless = "it does not run by itself, or may fail"

    def usual(rule: dict[str, Any]) -> bool:
        changes = rule.get("changes")
        globs = items(mapping(changes).get("paths", changes))
        source = {path for path in python if not is_aside(path)}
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
    return Command((), {}, harmless, tuple(conditions))


def gitlab_units(tree: Tree, python: frozenset[str]) -> Iterator[Unit]:
    document: dict[str, Any] = dict(tree.yaml(GITLAB))
    homes = {}
    for entry in listed(document.get("include")):
        path = str(mapping(entry).get("local", entry)).lstrip("/")
        for title, job in tree.yaml(path).items() if path in tree.paths else ():
            homes[title] = GITLAB if title in document else path
            document[title] = mapping(job) | mapping(document.get(title)) or job
    overall = _gitlab_guards(mapping(document.get("workflow")), python)
    for title in document:
        job = mapping(document.get("default")) | _inherited(document, title, tree)
        if not title.startswith(".") and "script" in job:
            env = {k: str(v) for part in (document, job) for k, v in mapping(part.get("variables")).items()}
            context = within(overall, replace(_gitlab_guards(job, python), env=env))
            script = _script(
                document, [job.get("before_script", document.get("before_script")), job["script"]], tree
            )
            # The runner checks the exit code of every line.
            text = "\n".join(line.replace(" && ", " ; ") if "||" not in line else line for line in script)
            path = homes.get(title, GITLAB)
            checks = list(tree.checks(commands(text, pipefail=True), context, path))
            yield Unit(
                "ci",
                path,
                f"job {title}",
                checks,
                {"pull_request": frozenset(p for p in python if not is_aside(p))},
            )
