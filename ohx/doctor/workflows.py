"""The doctor's check of CI: could a pull request rewrite the job that judges it?"""

import re
from collections.abc import Iterator, Mapping

from ohx.doctor.machine import Diagnosis, Machine
from ohx.forge import gate_calls
from ohx.formats.code_owners import read_code_owners
from ohx.formats.text import Unreadable
from ohx.formats.values import listed, mapping, walk
from ohx.formats.yaml_text import parse_yaml
from ohx.trust.signers import PATH as SIGNERS

# A new workflow can hold a job with the required check's name.
_ANY_NEW = ".github/workflows/any-new-file.yml"
_GITLAB = ".gitlab-ci.yml"


def _pins(document: object) -> list[str]:
    """The revision of each use of ohx's action."""
    uses = (str(mapping(step).get("uses")).partition("@") for step in walk(document))
    return [pin for action, _, pin in uses if action.endswith("/ohx") and pin]


def _is_apart(pipeline: dict[str, object]) -> bool:
    """Whether no branch pipeline can answer for a merge request, and the gate's jobs take no artifacts."""
    jobs = list(map(mapping, pipeline.values()))
    rules = [str(rule) for job in jobs for rule in listed(job.get("rules"))]
    gates = [job for job in jobs if gate_calls.find({"script": job.get("script")})]
    return (
        "workflow" in pipeline
        and any("CI_OPEN_MERGE_REQUESTS" in rule and "manual" in rule for rule in rules)
        and all(job.get("dependencies", job.get("needs")) == [] for job in gates)
    )


def _follows_approvals(workflows: Mapping[str, object]) -> bool:
    """Whether one workflow hears of reviews without judging, and one re-runs the gate."""
    on_review = [each for each in workflows.values() if "pull_request_review" in _events(each)]
    reruns = any(mapping(step).get("mode") == "rerun" for each in workflows.values() for step in walk(each))
    return reruns and not any(map(_pins, on_review)) and bool(on_review)


def _events(workflow: object) -> list[object]:
    events = mapping(workflow).get("on")
    return [*events] if isinstance(events, dict | list) else [events]


def check_workflows(machine: Machine) -> Iterator[Diagnosis]:
    git = machine.context.repository
    files = (git.commit("HEAD") if git.bare else git.working()).files

    def read(path: str) -> bytes | None:
        return git.read(files[path]) if path in files else None

    workflows, gates = {}, {}
    for path in filter(gate_calls.CI_FILE.fullmatch, files):
        try:
            document = workflows[path] = parse_yaml(path, read(path) or b"")
            if _pins(document) or gate_calls.find(document):
                gates[path] = document
        except Unreadable as error:
            yield Diagnosis("warn", error.cause, error.remedy, error.code)
    if not gates:
        yield Diagnosis("skip", "no CI workflow here runs `ohx gate`")
        return
    for path, document in gates.items():
        if any(call.report_only for call in gate_calls.find(document)):
            message = f"In {path}, the gate only reports, and enforces nothing."
            yield Diagnosis("warn", message, "To enforce it, run `ohx ci install`.", "report-only")
        for pin in _pins(document):
            if not re.fullmatch(r"[0-9a-f]{40}", pin) or not pin.strip("0"):
                message = f"{path} takes ohx from {pin!r}, which is not a commit."
                yield Diagnosis("warn", message, "Pin the action by its full commit id.", "action-unpinned")
    if _GITLAB in gates and not _is_apart(gates[_GITLAB]):
        yield Diagnosis(
            "warn",
            f"In {_GITLAB}, the gate may take other jobs' artifacts, or a branch pipeline may answer for it.",
            "Take `workflow:` and both jobs from `ohx gate --template gitlab`.",
            "workflow-outdated",
        )
    if any(map(_pins, gates.values())) and not _follows_approvals(workflows):
        yield Diagnosis(
            "warn",
            "When an approval is given or taken back on GitHub, the earlier check stays until someone re-runs it.",
            "Take the workflows from `ohx gate --template` with github, github-review and github-rerun.",
            "workflow-outdated",
        )
    owners = read_code_owners(read)
    needed = [*gates, *([_ANY_NEW] if any(path.startswith(".github/") for path in gates) else [])]
    needed += filter(None, [owners.path, SIGNERS if SIGNERS in files else None])
    if unowned := [path for path in needed if not owners.of(path)[1]]:
        named = ", ".join("any new workflow" if path == _ANY_NEW else path for path in unowned)
        yield Diagnosis(
            "warn",
            f"A pull request can change how it is judged: no code owner must review {named}.",
            "Name owners for them in CODEOWNERS and require their review. "
            "A ruleset workflow closes this too, but cannot be seen from here.",
            "workflow-unprotected",
        )
    else:
        yield Diagnosis(
            "ok", f"{', '.join(gates)} has code owners; whether their review is required is not seen here"
        )
