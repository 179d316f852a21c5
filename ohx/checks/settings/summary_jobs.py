"""Which jobs of a workflow make another job fail when they fail.

A branch rule often requires only one job that sums up the others. GitHub skips a job when one that it needs
fails, and counts a skipped job as passed. So that job has to run all the same, and has to look at the results.
"""

import re
from typing import Any

from ohx.formats.expressions import filled, holds
from ohx.formats.values import items, listed, mapping

STATUS_FUNCTION = re.compile(r"\b(always|failure|cancelled|success)\(\)")
_PULL_REQUEST = {"github": {"event_name": "pull_request", "event": {"pull_request": {"draft": False}}}}
_FAILS = re.compile(r"(!\s*)?(exit\s+(?!0\b)|\[|\(\(|(false|test|jq|grep|python[\d.]*|node|bash|sh)\b|\S*/)")


def upstream(jobs: dict[str, Any], title: str) -> list[str]:
    """The jobs that this one waits for, directly or not."""
    found = [title]
    for each in found:
        found += [n for n in items(mapping(jobs.get(each)).get("needs")) if n in jobs and n not in found]
    return found[1:]


def _can_fail(script: str) -> bool:
    for line in re.split(r"[;\n]", script):
        line = re.sub(r"^\s*(then|else|do)\b", "", line).strip()
        if re.fullmatch(r"exit( 0)?", line) and script.lstrip().startswith(line):
            return False
        # Only what follows the last `||` decides, and the test of an `if` fails nothing.
        last = line if line.endswith("]]") else line.rpartition("||")[2]
        parts = (part.strip(" {") for part in re.split(r"&&|\|", last))
        if not re.match(r"(el)?if\b|#", line) and any(map(_FAILS.match, parts)):
            return True
    return False


def _contexts(jobs: dict[str, Any], title: str, failed: str | None) -> dict[str, Any]:
    def result(need: str) -> str:
        if need == failed:
            return "failure"
        runs_anyway = STATUS_FUNCTION.search(str(mapping(jobs.get(need)).get("if")))
        return "skipped" if not runs_anyway and failed in upstream(jobs, need) else "success"

    needs = {need: {"result": result(need), "outputs": None} for need in items(jobs[title].get("needs"))}
    status = {"always()": True, "cancelled()": False, "failure()": bool(failed), "success()": not failed}
    return {"needs": needs, **status}


def _fails(jobs: dict[str, Any], title: str, failed: str, surely: bool) -> bool:
    job, bad, good = jobs[title], _contexts(jobs, title, failed), _contexts(jobs, title, None)
    condition = str(job.get("if"))

    def runs(guard: object, contexts: dict[str, Any]) -> bool:
        return bool(holds(guard, contexts | _PULL_REQUEST)) if surely else holds(guard, contexts) is not False

    if not runs(condition, bad):
        return False
    only_then = holds(condition, good) is False
    for step in map(mapping, listed(job.get("steps"))):
        # Within a job, the status functions tell of its own steps.
        own, guard = {"failure()": False, "success()": True}, step.get("if", "true")
        lenient = any(holds(part.get("continue-on-error", "false"), bad) is not False for part in (job, step))
        if lenient or not runs(guard, bad | own):
            continue
        inputs = mapping(step.get("with"))
        variables = mapping(job.get("env")) | mapping(step.get("env"))
        given = " ".join(map(str, (step.get("run"), *variables.values(), *inputs.values())))
        compared = set(re.findall(r"success|failure|cancelled|skipped", given))
        # A script that looks only for cancelled jobs misses a failed one.
        sees = filled(given, bad) != filled(given, good) and (
            not compared or bool(compared & {"success", "failure"})
        )
        if "alls-green" in str(step.get("uses")):
            failures, skips = (
                re.findall(r"[\w-]+", filled(inputs.get(f"allowed-{key}", ""), bad))
                for key in ("failures", "skips")
            )
            allowed = {"failure": failures, "skipped": failures + skips, "success": bad["needs"]}
            if sees and any(need not in allowed[each["result"]] for need, each in bad["needs"].items()):
                return True
        fails = _can_fail(filled(step.get("run", ""), bad)) or "setFailed" in str(inputs)
        if fails and (sees or only_then or holds(guard, good | own) is False):
            return True
    return False


def summed_up(jobs: dict[str, Any], title: str, surely: bool = False) -> list[str]:
    """The jobs whose failure can fail this one or, with `surely`, does so on every pull request."""
    if not STATUS_FUNCTION.search(str(mapping(jobs.get(title)).get("if"))):
        return []
    return [other for other in upstream(jobs, title) if _fails(jobs, title, other, surely)]


def is_hollow(job: dict[str, Any]) -> bool:
    """Whether the job does no work of its own, so that it serves only to report a status."""
    steps = [mapping(step) for step in listed(job.get("steps"))]
    lines = (line.strip() for step in steps for line in str(step.get("run", "")).splitlines())
    return (
        "uses" not in job
        and all(re.match(r"$|actions/(checkout|setup-)|.*alls-green", str(s.get("uses", ""))) for s in steps)
        and all(re.match(r"$|#|:|(echo|true|exit)\b", line) for line in lines)
    )
