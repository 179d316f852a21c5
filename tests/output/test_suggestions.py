"""Each command that a message suggests is taken from that message, and run in the state that printed it."""

import re
import shlex

from tests.support.project import BUG

NEW_PRICE = [("shop/prices.py", "10 if", "20 if"), ("tests/test_prices.py", "2700", "2400")]
UNRUN = "".join(f"def unused_{n}(a):\n    return a + {n}\n\n\n" for n in range(4))


def suggested(done):
    return [shlex.split(command) for command in re.findall(r"`ohx ([^`]+)`", done.stdout + done.stderr)]


def follow(project, done, name):
    """Run the one suggested command of this name. `--yes` stands for the answer that a person would type."""
    (argv,) = {tuple(argv) for argv in suggested(done) if argv[0] == name}
    return project.ohx(*argv, *["--yes"] * (name in ("approve-tests", "accept")))


def test_from_stale_through_a_bug_to_ready_on_a_tree_the_index_and_a_commit(shop):
    shop.replace(*BUG).git("add", "-A")
    staged = follow(shop, shop.ohx("status", "--staged"), "verify")
    commit = shop.commit()
    shop.git("reset", "-q", "--soft", "HEAD~")
    by_id = shop.ohx("verify", commit)
    tree = follow(shop, shop.ohx("status"), "verify")
    assert (staged.returncode, by_id.returncode, tree.returncode) == (10, 10, 10)
    explained = follow(shop, tree, "explain")
    assert explained.returncode == 0 and "test-failed" in explained.stdout

    shop.git("checkout", "HEAD", "--", ".")
    shop.append("shop/prices.py", UNRUN).git("add", "-A")
    assert [follow(shop, done, "verify").returncode for done in (tree, by_id)] == [0, 0]
    ready = follow(shop, staged, "verify")
    shop.replace(*BUG)  # The working tree now has no evidence, so only the index has this report.
    full = follow(shop, ready, "report")
    assert (ready.returncode, full.returncode) == (0, 0) and "return a + 3" in full.stdout
    for run in set(re.findall(r"\[--run (\S+)\]", full.stdout)):
        assert shop.ohx("report", "--staged", "--run", run).returncode == 0


def test_from_needs_approval_to_ready_in_verify_gate_and_pr(shop):
    shop.git("clone", "-q", "--bare", ".", shop.scratch / "origin.git")
    shop.git("remote", "add", "origin", shop.scratch / "origin.git")
    shop.git("checkout", "-qb", "work")
    for edit in NEW_PRICE:
        shop.replace(*edit)
    tree = shop.ohx("verify")
    assert tree.stdout.startswith("BLOCKED  needs approval") and "commit it" in tree.stdout
    shop.commit()
    shop.git("push", "-q", "origin", "work")
    gate, pr = shop.ohx("gate", "--base", "main", "--head", "work"), shop.ohx("pr", "work")
    assert (gate.returncode, pr.returncode) == (10, 10)
    assert follow(shop, gate, "explain").returncode == 0
    assert follow(shop, pr, "report").returncode == 10

    approved = follow(shop, tree, "approve-tests")
    assert follow(shop, approved, "verify").returncode == 0
    # One run answers for both, since they suggest the same.
    assert [a for a in suggested(gate) if a[0] == "approve-tests"] == [
        a for a in suggested(pr) if a[0] == "approve-tests"
    ]
    approved = follow(shop, pr, "approve-tests")
    assert approved.returncode == 0, approved.stderr
    assert follow(shop, approved, "gate").returncode == 0


def test_from_invalid_to_ready(shop):
    invalid = shop.ohx("verify", "--sandbox", "none")
    assert invalid.returncode == 12
    assert follow(shop, invalid, "explain").returncode == 0
    assert follow(shop, invalid, "verify").returncode == 0
