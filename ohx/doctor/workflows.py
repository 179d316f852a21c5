"""The doctor's check of CI: could a pull request rewrite the job that judges it?"""

import re
from collections.abc import Iterator

from ohx.checks.settings.code_owners import _lines, _owners
from ohx.core.errors import SetupError
from ohx.doctor.machine import Machine, Result
from ohx.formats.values import lines, mapping
from ohx.formats.yaml_text import parse_yaml
from ohx.trust.signers import PATH as SIGNERS

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml")
_ACTION = re.compile(r"(?m)^[\s-]*uses:\s*['\"]?[^\s'\"]+/ohx@([^\s'\"]+)")
_COMMAND = re.compile(r"(?m)^[^#\n]*\bohx[\"']? gate\b")
# A new workflow can hold a job with the required check's name.
_ANY_NEW = ".github/workflows/any-new-file.yml"
_GITLAB = ".gitlab-ci.yml"


def _is_apart(text: str) -> bool:
    """Whether no branch pipeline can answer for a merge request, and the gate's jobs take no artifacts."""
    try:
        document = parse_yaml(_GITLAB, text.encode())
    except SetupError:
        return False
    jobs = [
        job for job in map(mapping, document.values()) if any(map(_COMMAND.search, lines(job.get("script"))))
    ]
    rules = (
        rule
        for job in map(mapping, document.values())
        if isinstance(job.get("rules"), list)
        for rule in job["rules"]
    )
    holds_branches = any("CI_OPEN_MERGE_REQUESTS" in str(rule) and "manual" in str(rule) for rule in rules)
    return (
        "workflow" in document
        and holds_branches
        and all(job.get("dependencies", job.get("needs")) == [] for job in jobs)
    )


def check_workflows(machine: Machine) -> Iterator[Result]:
    git = machine.context.repository
    files = (git.commit("HEAD") if git.bare else git.working()).files

    def read(path: str) -> bytes | None:
        return git.read(files[path]) if path in files else None

    texts = {p: (read(p) or b"").decode(errors="replace") for p in files if _WORKFLOW.fullmatch(p)}
    gates = [path for path, text in texts.items() if _ACTION.search(text) or _COMMAND.search(text)]
    if not gates:
        yield Result("skip", "no CI workflow here runs `ohx gate`")
        return
    for path in gates:
        for pin in _ACTION.findall(texts[path]):
            if not re.fullmatch(r"[0-9a-f]{40}", pin) or not pin.strip("0"):
                message = f"{path} takes ohx from {pin!r}, which is not a commit."
                yield Result("warn", message, "Pin the action by its full commit id.", "action-unpinned")
    if _GITLAB in gates and not _is_apart(texts[_GITLAB]):
        yield Result(
            "warn",
            f"In {_GITLAB}, the gate may take other jobs' artifacts, or a branch pipeline may answer for it.",
            "Take `workflow:` and both jobs from `ohx gate --template gitlab`.",
            "workflow-outdated",
        )
    owners_file, rules = _lines(read)
    needed = [*gates, *([_ANY_NEW] if any(path.startswith(".github/") for path in gates) else [])]
    needed += filter(None, [owners_file, SIGNERS if SIGNERS in files else None])
    if unowned := [path for path in needed if not _owners(rules, path)[1]]:
        named = ", ".join("any new workflow" if path == _ANY_NEW else path for path in unowned)
        yield Result(
            "warn",
            f"A pull request can change how it is judged: no code owner must review {named}.",
            "Name owners for them in CODEOWNERS and require their review. "
            "A ruleset workflow closes this too, but cannot be seen from here.",
            "workflow-unprotected",
        )
    else:
        yield Result(
            "ok", f"{', '.join(gates)} has code owners; whether their review is required is not seen here"
        )
