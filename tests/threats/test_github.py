"""Approvals and baselines that come from GitHub's API, and the token that asks for them."""

import io
import time
import urllib.request
import zipfile

import pytest

from ohx.core.errors import SetupError
from ohx.forge.api import Api
from ohx.forge.artifacts import saved_baseline
from ohx.forge.reviews import github_approval
from ohx.git.fetch import Remote, token_settings
from ohx.git.repository import Repository
from tests.support.github import AT, EARLIER, REPOSITORY, TOKEN, GitHub, comment, review
from tests.support.project import Project

HEAD, OLDER = "a1" * 20, "b2" * 20
YES = f"ohx approve-tests {HEAD}"
ACTIVITY = "/activity?ref=refs%2Fheads%2Fchange&per_page=100"
LATER = "2026-01-03T00:00:00Z"
CHATTER = [comment("stranger", "Any news?")] * 5


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture
def elsewhere():
    with GitHub() as server:
        yield server


def ask(github, waits=None):
    return github_approval(
        Api(github.url, TOKEN, ([] if waits is None else waits).append), REPOSITORY, 1, HEAD
    )


@pytest.mark.parametrize(
    "said",
    [
        {"comments": [*CHATTER, comment("maintainer", f"/{YES}\r\n\r\nThe rounding is meant to change.")]},
        {
            "comments": [
                comment("maintainer", YES),
                comment("stranger", YES),
                comment("author", YES, user=None),
            ]
        },
        {"comments": [comment("maintainer", YES, updated_at=LATER)]},
        {"reviews": [review("maintainer", YES, HEAD, "COMMENTED")], "author": "write"},
        {"reviews": [review("maintainer", f"Fine as of {HEAD}.", HEAD)], "maintainer": "admin"},
        {"comments": [comment("maintainer", YES)], "pushes": {HEAD: "author", OLDER: "maintainer"}},
        {"comments": [comment("maintainer", YES)], "forced": HEAD},
        {
            "reviews": [
                review("maintainer", "", HEAD, "CHANGES_REQUESTED"),
                review("maintainer", YES, HEAD, submitted_at=LATER),
            ]
        },
    ],
)
def test_a_maintainer_approves_the_head(github, said):
    github.pull_request(HEAD, **said)
    approval, _ = ask(github)
    assert (approval.commit, approval.by) == (HEAD, "maintainer")
    assert {token for _, token in github.seen} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize(
    ("said", "why"),
    [
        ({"comments": [comment("author", YES)], "author": "admin"}, "the author"),
        ({"comments": [comment("maintainer", YES)], "pushes": {HEAD: "maintainer"}}, "they pushed"),
        (
            {"reviews": [review("maintainer", YES, HEAD)], "pushes": {HEAD: "author", EARLIER: "maintainer"}},
            "they pushed",
        ),
        (
            {
                "comments": [comment("maintainer", YES)],
                "pushes": {HEAD: "author", OLDER: "maintainer"},
                "forced": HEAD,
            },
            "they pushed",
        ),
        ({"comments": [comment("reader", YES)]}, "no write access"),
        ({"comments": [comment("stranger", YES)]}, "no write access"),
        ({"comments": [comment("robot[bot]", YES)]}, "a bot"),
        ({"comments": [comment("maintainer", YES, updated_at=LATER)], "edited": LATER}, "edited"),
        ({"comments": [comment("maintainer", YES[:-20])]}, "in full"),
        ({"comments": [comment("maintainer", f"ohx approve-tests {OLDER}")]}, "another commit"),
        ({"comments": [comment("maintainer", YES)], "head": OLDER}, "later push"),
        ({"comments": [comment("maintainer", f"{HEAD} breaks the tests")]}, None),
        ({"comments": [comment("maintainer", f"> {YES}\n\nNo.")]}, None),
        ({"comments": [comment("maintainer", f"To approve, one would write\n{YES}")]}, None),
        ({"reviews": [review("maintainer", "Looks good", HEAD)]}, None),
        ({"reviews": [review("maintainer", f"{HEAD} worries me", HEAD, "COMMENTED")]}, None),
        ({"reviews": [review("maintainer", YES, HEAD, "DISMISSED")]}, "DISMISSED"),
        ({"reviews": [review("maintainer", YES, HEAD, "PENDING", submitted_at=None)]}, None),
        ({"reviews": [review("maintainer", YES, OLDER)]}, "reviewed another"),
        ({"reviews": [review("maintainer", YES, HEAD)], "author": "write", "edited": LATER}, "edited"),
        (
            {
                "reviews": [review("maintainer", YES, HEAD)] * 2
                + [review("maintainer", "", HEAD, "CHANGES_REQUESTED", submitted_at=LATER)]
            },
            "asked for changes",
        ),
    ],
)
def test_nobody_else_and_nothing_else_approves(github, said, why):
    github.pull_request(**{"head": HEAD} | said)
    approval, reasons = ask(github)
    assert approval is None
    assert why in reasons[0] if why else reasons == []


@pytest.mark.parametrize(
    "where", ["/pulls/1", "/reviews?page=2", "/comments?per_page=100", "/permission", "/graphql", ACTIVITY]
)
@pytest.mark.parametrize(
    "answer",
    [
        (502, {}, b""),
        (0, {}, b""),
        (401, {}, {}),
        (200, {}, b"<html>"),
        (200, {}, {"errors": []}),
        (429, {"Retry-After": 3600}, {}),
    ],
)
def test_no_answer_is_no_approval(github, where, answer):
    github.pull_request(HEAD, [review("maintainer", YES, HEAD)] * 3, author="write")
    github.trouble[where] = [answer] * 9
    approval, reasons = ask(github)
    assert approval is None and "no answer" in reasons[0]


def test_limits_are_waited_out_as_github_asks(github):
    github.pull_request(HEAD, comments=[*CHATTER, comment("maintainer", YES)])
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) - 5}
    github.trouble = {
        "/pulls/1": [(403, {}, {"message": "You have exceeded a secondary rate limit"})],
        "page=2": [(429, {"Retry-After": 7}, {}), (503, {}, b"")],
        "/permission": [(403, spent, {})],
    }
    waits = []
    assert ask(github, waits)[0].by == "maintainer"
    assert waits == [60, 7, 2, 1]


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("way", ["redirect", "link"])
def test_the_token_follows_nothing_to_another_origin(github, elsewhere, way, own):
    there = github if own else elsewhere
    github.pull_request(HEAD)
    there.answers["/moved"] = [comment("maintainer", YES)]
    moved = f"{there.url}/moved"
    answer = (
        (301, {"Location": moved}, b"")
        if way == "redirect"
        else (200, {"Link": f'<{moved}>; rel="next"'}, [])
    )
    github.trouble["/comments?per_page=100"] = [answer]
    assert (ask(github)[0] is not None) == own
    assert elsewhere.seen == []


def test_control_a_plain_client_takes_the_token_to_another_origin(github, elsewhere):
    elsewhere.answers["/moved"] = []
    github.trouble["/comments"] = [(301, {"Location": f"{elsewhere.url}/moved"}, b"")]
    request = urllib.request.Request(f"{github.url}/comments", headers={"Authorization": f"Bearer {TOKEN}"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    assert elsewhere.seen == [("/moved", f"Bearer {TOKEN}")]


def test_the_token_is_not_sent_to_a_proxy_in_plain_text(github, elsewhere, monkeypatch):
    github.pull_request(HEAD, comments=[comment("maintainer", YES)])
    monkeypatch.setenv("http_proxy", elsewhere.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert ask(github)[0].by == "maintainer"
    assert github.seen[0][1] == f"Bearer {TOKEN}" and elsewhere.seen == []


def test_an_answer_that_is_too_large_is_no_answer(github, monkeypatch):
    github.pull_request(HEAD, comments=[comment("maintainer", YES)])
    monkeypatch.setattr("ohx.forge.api.MOST_BYTES", 50)
    assert "too large" in ask(github)[1][0]


def test_git_takes_the_token_along_no_redirect(github, elsewhere, tmp_path):
    project = Project.create(tmp_path, {"a": ""}, None)
    project.git("remote", "add", "origin", f"{github.url}/shop.git")
    refs = "/shop.git/info/refs?service=git-upload-pack"
    github.trouble[refs] = [(302, {"Location": elsewhere.url + refs}, b"")]
    with pytest.raises(SetupError) as refusal:
        Remote(Repository.open(project.root), "origin", token_settings(github.url, TOKEN)).tips("HEAD")
    assert github.seen[0][1].startswith("Basic ") and elsewhere.seen == []
    assert TOKEN not in refusal.value.cause


@pytest.mark.parametrize(
    ("event", "commit", "taken"),
    [("pull_request", HEAD, False), ("push", OLDER, False), ("push", HEAD, True)],
)
def test_only_a_push_of_the_base_gives_a_baseline(github, elsewhere, event, commit, taken):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("baseline.json", "saved")
    elsewhere.answers["/file"] = archive.getvalue()
    artifact = {"id": 3, "expired": False, "workflow_run": {"id": 4, "head_sha": commit}}
    github.answers[f"{AT}/actions/artifacts"] = {"artifacts": [artifact]}
    github.answers[f"{AT}/actions/runs/4"] = {"event": event, "head_sha": commit}
    github.trouble["/artifacts/3/zip"] = [(302, {"Location": f"{elsewhere.url}/file"}, b"")]
    assert saved_baseline(Api(github.url, TOKEN), REPOSITORY, HEAD) == (b"saved" if taken else None)
    assert elsewhere.seen == [("/file", None)] * taken
