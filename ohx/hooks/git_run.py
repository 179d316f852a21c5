"""What a git hook judges."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from ohx.core.errors import SetupError, no_contract
from ohx.core.progress import Progress
from ohx.core.report import Report
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.hooks import known_commits

_OID = "[0-9a-f]{40}"
_UPDATE = {
    # The local name is as the user typed it, and may hold spaces: `HEAD@{1 day ago}`.
    "pre-push": re.compile(rf".+ (?P<new>{_OID}) (?P<ref>[^ ]+) {_OID}"),
    "pre-receive": re.compile(rf"{_OID} (?P<new>{_OID}) (?P<ref>[^ ]+)"),
}
_BRANCHES = "refs/heads/"
_NOTES = "refs/notes/"  # Their commits hold comments and approvals, and none of the project's files.


def reads_input(name: str) -> bool:
    return name in _UPDATE


def pushed(name: str, stdin: bytes) -> list[tuple[str, str]]:
    """Each ref that gets a new tip, with that tip."""
    updates = []
    for line in filter(None, os.fsdecode(stdin).split("\n")):
        update = _UPDATE[name].fullmatch(line)
        if update is None:
            raise _bad_input(name, f"a line that git does not write: {line[:200]!r}")
        if update["new"].strip("0") and not update["ref"].startswith(_NOTES):
            updates.append((update["ref"], update["new"]))
    return updates


def branch_globs(given: Sequence[str]) -> tuple[str, ...]:
    """A glob that no branch could match would switch the hook off in silence."""
    globs = tuple(dict.fromkeys(glob.removeprefix(_BRANCHES) for glob in given))
    for glob in globs:
        if not glob or re.search(r"^(refs/|[-!/])|[\s~^:\\,{]|/$", glob):
            remedy = "Give --branch once for each name or glob, as in `--branch main --branch 'release/*'`."
            raise SetupError("usage", f"{glob!r} is not a branch's name or a glob of names.", remedy)
    return globs


def is_outside(ref: str, globs: Sequence[str]) -> bool:
    """Only a branch can be outside the limit. A tag may be a release, and any other ref may lead to main."""
    branch = ref.removeprefix(_BRANCHES)
    return bool(globs) and branch != ref and not any(fnmatchcase(branch, glob) for glob in globs)


def targets(context: Context, name: str, stdin: bytes, *, through_manager: bool) -> dict[Target, list[str]]:
    """What to judge, each with the refs that it is pushed to."""
    if not reads_input(name):
        return {Target(staged=True): []}
    if stdin.strip():
        updates = pushed(name, stdin)
    elif name == "pre-receive":
        raise _bad_input(name, "no refs on standard input")
    else:
        updates = _pushed_through_manager(os.environ) if through_manager else []
    found: dict[Target, list[str]] = {}
    for ref, tip in updates:
        found.setdefault(Target(context.repository.resolve(tip)), []).append(ref)  # peels a tag
    return found


def only_tagged(
    context: Context, name: str, arguments: Sequence[str], found: Mapping[Target, list[str]]
) -> set[Target]:
    """The targets that get nothing but tags, and whose commit the receiver already has."""
    tagged = [
        target for target, refs in found.items() if refs and all(ref.startswith("refs/tags/") for ref in refs)
    ]
    if not tagged:
        return set()
    git = context.repository
    url = arguments[1] if len(arguments) > 1 else os.environ.get("PRE_COMMIT_REMOTE_URL", "")
    tips = known_commits.own_tips(git) if name == "pre-receive" else known_commits.remote_tips(git, url)
    return {
        target
        for target in tagged
        if target.revision and known_commits.is_reached(git, target.revision, tips)
    }


def judge(
    context: Context, target: Target, options: Options, progress: Progress
) -> Iterator[tuple[str, Report]]:
    """A report for each contract of the repository, with its folder. Having none is a refusal."""
    contexts = context.at_each_project()
    if not contexts:
        context.project()  # says why, where it can
        raise no_contract()
    for each in contexts:
        yield each.repository.prefix, verify(each, target, options, progress)


def _pushed_through_manager(variables: Mapping[str, str]) -> list[tuple[str, str]]:
    """A hook manager may keep git's input to itself, so silence does not mean that nothing is pushed.

    The pre-commit framework names one ref, and gives its commit unless the root commit is pushed too.
    """
    ref = variables.get("PRE_COMMIT_REMOTE_BRANCH", "HEAD")
    tip = variables.get("PRE_COMMIT_TO_REF") or variables.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD"
    return [] if ref.startswith(_NOTES) else [(ref, tip)]


def _bad_input(name: str, what: str) -> SetupError:
    remedy = "Give it the standard input that git gave the hook, or use `ohx verify REV`."
    return SetupError("hook-input", f"The {name} hook got {what}.", remedy)
