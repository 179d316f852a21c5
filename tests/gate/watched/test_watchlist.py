"""Which failures belong to a line of work. No test runs here: the failures are written into the store."""

import pytest
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import encode, to_plain
from ohx.core.results import Result, TestId
from ohx.core.sightings import SeenFailing
from ohx.gate.context import Context, Target
from ohx.gate.watched.commits import earlier_versions
from ohx.gate.watched.record import tests_of as sort_paths
from ohx.gate.watched.watchlist import watchlist
from ohx.git.branches import Branches
from ohx.store.contracts import load_contract

PATH = "tests/test_new.py"
FAILURE = Result(TestId(f"{PATH}::", "test_new"), PATH, "failed")
TEST = "def test_new():\n    assert new() == 2\n"


class Work:
    """A branch with a new function, and a test of it that fails."""

    def __init__(self, project):
        self.project, self.git, self.base = project, project.git, project.git("rev-parse", "HEAD")
        self.records = list(Context(project.root).project().records())
        self.git("checkout", "-qb", "work")
        project.write({"shop/new.py": "def new():\n    return 1\n", PATH: TEST})

    def fail(self):
        context = Context(self.project.root)
        tree, store = context.resolve(Target()), context.store
        change = Change(load_contract(store, self.records), tree, context.read)
        kept = sort_paths(change, change.paths)
        tests = {path: replace(file, blob=store.put(change.after(path))) for path, file in kept.tests.items()}
        blob = store.put(encode(replace(kept, tests=tests, failures={"pytest": (FAILURE,)})))
        seen = SeenFailing(blob, (), Branches(context.repository).position(None))
        body = {"seen_failing": to_plain(seen), "key": {"content": tree.content}}
        self.records.append(context.project().append("evidence", tree.subject(), body, actor="test"))
        return self

    def state(self, root=None, accepted=None):
        context = Context(root or self.project.root)
        contract, records = load_contract(context.store, self.records), list(self.records)
        if accepted:
            records.append(replace(records[0], sequence=len(records) + 1, body={"commit": accepted}))
        seen = watchlist(context, records, contract, context.resolve(Target()), Target()).seen
        return next(("committed" if each.committed else "draft" for each in seen), None)


@pytest.fixture
def work(shop, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    return Work(shop)


@pytest.mark.parametrize("is_detached", [False, True])
def test_a_committed_failure_follows_its_work_through_rewritten_history(work, is_detached):
    if is_detached:
        work.git("checkout", "-q", "--detach")
    work.project.commit()
    assert work.fail().state() is None, "the tree that failed needs no watching"
    work.project.write({PATH: None})
    assert work.state() == "committed"
    work.git("commit", "-qam", "Amended", "--amend")
    assert work.state() == "committed"
    work.git("reset", "-q", "--soft", work.base)
    work.project.commit("Squashed")
    assert work.state() == "committed"
    if not is_detached:
        work.git("checkout", "-qb", "further")
        assert work.state() == "committed"


def test_a_failure_stays_out_of_other_work(work, tmp_path):
    work.project.commit()
    work.fail().git("worktree", "add", "-qb", "beside", tmp_path / "beside", work.base)
    assert work.state(tmp_path / "beside") is None
    work.git("checkout", "-qb", "other", work.base)
    work.project.write({"shop/new.py": "def new():\n    return 1\n"}).commit("The same code")
    assert work.state() is None
    work.git("checkout", "-q", "work")
    work.git("reset", "-q", "--hard", work.base)
    assert work.state() == "draft", "work that was thrown away whole is only named"
    work.git("checkout", "-q", "other")
    work.git("checkout", "-qB", "work", "other")
    assert work.state() is None


def test_only_accepting_this_work_ends_the_watch(work):
    work.project.commit()
    silent = work.fail().project.write({PATH: None}).commit()
    other = work.git("commit-tree", "-p", work.base, "-m", "Other", f"{work.base}^{{tree}}")
    assert (work.state(accepted=other), work.state(accepted=silent)) == ("committed", None)


def test_a_draft_goes_where_its_files_go(work):
    work.fail().project.write({PATH: TEST.replace("2", "1")})
    work.git("checkout", "-qb", "carried")
    assert work.state() == "draft"
    work.project.commit()
    assert work.state() == "draft", "only the corrected version was committed"
    work.git("checkout", "-qb", "other", work.base)
    assert work.state() is None


@pytest.mark.parametrize(
    ("draft", "state"),
    [(f"import os\n{TEST}def test_more(): pass\n", "committed"), (TEST.replace("2", "3"), "draft")],
)
def test_a_test_is_committed_whatever_a_draft_adds_around_it(work, draft, state):
    work.project.commit()
    work.project.write({PATH: draft})
    work.fail().project.write({PATH: None})
    assert work.state() == state


def test_a_gate_looks_only_at_commits_with_other_tests_than_the_head(work):
    def versions():
        context = Context(work.project.root)
        return [
            each.id for each in earlier_versions(context, load_contract(context.store, work.records), "HEAD")
        ]

    work.project.commit()
    last = work.project.append("shop/new.py", "MORE = 1").commit()
    assert versions() == []
    work.project.write({PATH: None}).commit()
    assert versions() == [last]
