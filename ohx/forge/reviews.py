"""An approval of test changes, given on GitHub in a review or a comment."""

import functools
import re
from collections.abc import Iterator
from urllib.parse import quote

from msgspec import Struct

from ohx.core.evidence import Approval
from ohx.forge.api import Api, NoAnswerError

# Only as the first line, so that quoting or explaining the command approves nothing.
_COMMAND = re.compile(r"/?ohx approve(?:-tests)?[ \t]+([0-9a-f]{7,40})", re.IGNORECASE | re.ASCII)
_EDITED = "query($id: ID!) { node(id: $id) { ... on Comment { lastEditedAt } } }"
_MOST_REASONS = 10
_MOST_COMMITS = 250  # GitHub lists no more of a pull request.


class User(Struct, frozen=True):
    id: int
    login: str
    type: str


class _Commit(Struct, frozen=True):
    sha: str


class _Repository(Struct, frozen=True):
    full_name: str


class _Branch(Struct, frozen=True):
    sha: str
    ref: str = ""
    repo: _Repository | None = None  # None: the fork was deleted, and its record of pushes with it


class _Pull(Struct, frozen=True):
    user: User
    head: _Branch


class _Push(Struct, frozen=True):
    after: str
    actor: User | None
    timestamp: str = ""
    activity_type: str = ""


class _Review(Struct, frozen=True):
    id: int
    node_id: str
    user: User | None
    state: str
    body: str | None = None
    commit_id: str | None = None
    submitted_at: str | None = None


class _Comment(Struct, frozen=True):
    id: int
    node_id: str
    user: User | None
    created_at: str
    updated_at: str
    body: str | None = None


class _Access(Struct, frozen=True):
    permission: str


class _Edit(Struct, frozen=True, rename="camel"):
    last_edited_at: str | None


class _Node(Struct, frozen=True):
    node: _Edit


class _Answer(Struct, frozen=True):
    data: _Node


class _Claim(Struct, frozen=True):
    """Someone wrote that they approve `commit`."""

    user: User
    commit: str
    time: str
    via: str
    flaw: str | None = None
    review: str | None = None  # its node id
    updated_comment: str | None = None  # its node id


def github_approval(api: Api, repository: str, number: int, head: str) -> tuple[Approval | None, list[str]]:
    """The approval of `head`, and why others do not count. The reasons are not yet escaped."""
    try:
        return _approval(api, f"/repos/{repository}", number, head)
    except NoAnswerError as error:
        return None, [f"GitHub gave no answer, so no review or comment counts as an approval: {error}."]


def has_write_access(api: Api, at: str, user: User) -> bool:
    """`at` is the repository's path in the API."""
    try:
        access = api.get(f"{at}/collaborators/{quote(user.login, safe='')}/permission", _Access)
    except NoAnswerError as error:
        if error.status == 404:
            return False
        raise
    return access.permission in ("admin", "write")


def _approval(api: Api, at: str, number: int, head: str) -> tuple[Approval | None, list[str]]:
    pull = api.get(f"{at}/pulls/{number}", _Pull)
    if pull.head.sha != head:
        return None, [f"A later push ({pull.head.sha[:10]}) voids every approval of {head[:10]}."]
    reviews = api.pages(f"{at}/pulls/{number}/reviews", list[_Review])
    comments = api.pages(f"{at}/issues/{number}/comments", list[_Comment])

    @functools.cache
    def may_write(user: User) -> bool:
        return has_write_access(api, at, user)

    @functools.cache
    def pushed(user: User) -> bool:
        """By GitHub's record of the branch, since anyone can write any name into a commit."""
        if pull.head.repo is None:
            return False
        activity = f"/repos/{quote(pull.head.repo.full_name)}/activity"
        try:
            pushes = api.pages(activity, list[_Push], ref=f"refs/heads/{pull.head.ref}")
        except NoAnswerError as error:
            raise NoAnswerError(f"who pushed to {pull.head.repo.full_name} is unknown ({error})") from None
        theirs = [push for push in pushes if push.actor and push.actor.id == user.id]
        # A rebase or an amended commit keeps their work, under an id that they never pushed.
        rewrites = [push.timestamp for push in pushes if push.activity_type == "force_push"]
        if theirs and rewrites and min(push.timestamp for push in theirs) <= max(rewrites):
            return True
        tips = {push.after for push in theirs}
        if not tips or head in tips:
            return bool(tips)
        # A long-lived branch also has pushes that were merged before this pull request.
        commits = api.pages(f"{at}/pulls/{number}/commits", list[_Commit])
        return len(commits) >= _MOST_COMMITS or any(commit.sha in tips for commit in commits)

    def objection(claim: _Claim) -> str | None:
        if claim.commit != head:
            return (
                "it must name the commit in full"
                if head.startswith(claim.commit)
                else "it names another commit"
            )
        if claim.user.id == pull.user.id:
            return "the author cannot approve"
        if claim.user.type != "User":
            return "a bot cannot approve"
        if any(
            r.user
            and r.user.id == claim.user.id
            and r.state == "CHANGES_REQUESTED"
            and (r.submitted_at or "~") >= claim.time
            for r in reviews
        ):
            return "they asked for changes afterwards"
        if claim.flaw or not may_write(claim.user):
            return claim.flaw or "they have no write access"
        if pushed(claim.user):
            return "they pushed to this pull request"
        # An author with write access can edit the reviews of others, which only GraphQL shows.
        could_edit = pull.user.type != "User" or may_write(pull.user)
        in_doubt = claim.updated_comment or (claim.review if could_edit else None)
        if in_doubt and api.query(_EDITED, {"id": in_doubt}, _Answer).data.node.last_edited_at:
            return "it was edited"
        return None

    reasons = []
    for claim in sorted(_claims(reviews, comments, head), key=lambda claim: claim.time, reverse=True):
        if (why := objection(claim)) is None:
            return Approval(head, claim.user.login, claim.via), []
        reasons.append(f"The approval by {claim.user.login} in {claim.via} does not count: {why}.")
    return None, reasons[:_MOST_REASONS]


def _claims(reviews: list[_Review], comments: list[_Comment], head: str) -> Iterator[_Claim]:
    for review in reviews:
        # `commit_id` alone is not enough: "Update branch" can move it.
        body = review.body or ""
        named = _commanded(body) or (head if review.state == "APPROVED" and head in body.lower() else None)
        if named and review.user and review.submitted_at:
            flaw = None if review.commit_id == head else "it reviewed another commit"
            if review.state not in ("APPROVED", "COMMENTED"):
                flaw = f"its state is {review.state}"
            yield _Claim(
                review.user, named, review.submitted_at, f"GitHub review {review.id}", flaw, review.node_id
            )
    for comment in comments:
        if (named := _commanded(comment.body or "")) and comment.user:
            # Anyone with write access can edit a comment, and it keeps its writer's name.
            # The two times can also differ without an edit, so GraphQL decides.
            updated = None if comment.created_at == comment.updated_at else comment.node_id
            via = f"GitHub comment {comment.id}"
            yield _Claim(comment.user, named, comment.created_at, via, updated_comment=updated)


def _commanded(body: str) -> str | None:
    found = _COMMAND.fullmatch(body.lstrip("\r\n").partition("\n")[0].rstrip())
    return found[1].lower() if found else None
