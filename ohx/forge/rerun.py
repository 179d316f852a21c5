"""Re-run a pull request's gate after a review or a comment. The action runs this module.

GitHub keeps a check for each event, so a run that the review started would leave the failed check standing.
This only asks for a new verdict. Whether an approval counts is for the gate to say.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from ohx.forge.actions import PullRequest, Sha, command
from ohx.forge.api import Api, NoAnswerError
from ohx.forge.reviews import User, has_write_access

WORKFLOW = "ohx"
# GitHub ends a cancelled job by force after five minutes.
_POLLS, _POLL_SECONDS = 80, 5


class _Issue(Struct, frozen=True):
    number: int


class _Commented(Struct, frozen=True):
    issue: _Issue
    sender: User


class _ReviewRun(Struct, frozen=True):
    head_sha: Sha
    actor: User


class _Reviewed(Struct, frozen=True):
    workflow_run: _ReviewRun


class _Run(Struct, frozen=True):
    id: int
    name: str | None
    event: str
    status: str | None
    conclusion: str | None
    run_attempt: int = 1


class _Runs(Struct, frozen=True):
    workflow_runs: list[_Run]


def rerun_gate(api: Api, repository: str, head: str, user: User, sleep: Callable[[float], None]) -> str:
    """Return what was done, in words."""
    at = f"/repos/{repository}"
    # Otherwise anyone could ask again until a flaky test passes.
    if not has_write_access(api, at, user):
        return "Nothing was re-run: only someone with write access can give or take back an approval."
    listed = api.get(f"{at}/actions/runs?event=pull_request&head_sha={head}&per_page=100", _Runs)
    runs = [run for run in listed.workflow_runs if (run.name, run.event) == (WORKFLOW, "pull_request")]
    if not runs:
        return f'Nothing was re-run: no workflow named "{WORKFLOW}" has run for {head[:10]}.'
    # An older run may be for an earlier target branch.
    run = max(runs, key=lambda run: run.id)
    if "action_required" in (run.status, run.conclusion):
        # A re-run would start it without the maintainer's consent.
        return f"Run {run.id} starts once a maintainer allows it, and reads the approvals then."
    _restart(api, f"{at}/actions/runs/{run.id}", run, sleep)
    return f"Started run {run.id} again, for {head[:10]}."


def _restart(api: Api, path: str, run: _Run, sleep: Callable[[float], None]) -> None:
    """A run under way has read the approvals already, and GitHub re-runs only one that has ended."""
    if run.status != "completed":
        with contextlib.suppress(NoAnswerError):  # It may have ended meanwhile.
            api.post(f"{path}/cancel")
    for _ in range(_POLLS):
        now = api.get(path, _Run)
        if now.run_attempt > run.run_attempt:
            return  # Another job restarted it, later than this approval.
        if now.status == "completed":
            try:
                api.post(f"{path}/rerun")
            except NoAnswerError:
                if api.get(path, _Run).run_attempt == run.run_attempt:
                    raise
            return
        sleep(_POLL_SECONDS)
    raise NoAnswerError("its run did not stop")


def main(variables: Mapping[str, str], sleep: Callable[[float], None] = time.sleep) -> int:
    repository = variables["GITHUB_REPOSITORY"]
    api = Api(variables["GITHUB_API_URL"], variables["GITHUB_TOKEN"], sleep)
    event = Path(variables["GITHUB_EVENT_PATH"]).read_bytes()
    try:
        if variables["GITHUB_EVENT_NAME"] == "workflow_run":
            review = msgspec.json.decode(event, type=_Reviewed).workflow_run
            head, user = review.head_sha, review.actor
        else:
            comment = msgspec.json.decode(event, type=_Commented)
            pull = api.get(f"/repos/{repository}/pulls/{comment.issue.number}", PullRequest)
            head, user = pull.head.sha, comment.sender
        print(rerun_gate(api, repository, head, user, sleep))
    except (NoAnswerError, msgspec.DecodeError) as error:
        said = (
            f"The gate was not re-run, so its check may be out of date: {error}.\n"
            "Give this job `actions: write`. If the run is over 30 days old, close and reopen the pull request."
        )
        print(command("error", said, {"title": "ohx rerun"}))
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(os.environ))
