"""A week of a two-person team, with real git. The owner is asked only when a check is given up."""

import pytest
from uv import find_uv_bin

from tests.support.environments import make_venv
from tests.support.index import Index, wheel
from tests.support.project import Project
from tests.support.ssh import make_key, public

START = {
    ".gitignore": "__pycache__/\n",
    "requirements.txt": "pytest\nfees==1\n",
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "price.py": "def shipping(amount):\n    return 0 if amount >= 50 else 5\n",
    "cart.py": "import fees\n\n\ndef total(prices):\n    return sum(prices) + fees.FEE\n",
    "tests/test_price.py": """
        from price import shipping


        def test_free():
            assert shipping(80) == 0


        def test_paid():
            assert shipping(20) == 5
        """,
    "tests/test_cart.py": "from cart import total\n\n\ndef test_total():\n    assert total([4, 6]) == 13\n",
}
RIGHTS = {
    "rights.py": "def may_edit(user, owner):\n    return user == owner\n",
    "tests/test_rights.py": """
        from rights import may_edit


        def test_stranger():
            assert may_edit("eve", "ann") is False
        """,
}
NOTES = "refs/notes/ohx-approvals"


class Team:
    """Ann owns the contract. Bob has a clone and a store of his own, and so does the forge, which merges."""

    def __init__(self, ann, bob, forge):
        self.ann, self.bob, self.forge = ann, bob, forge
        self.asked = []

    def start(self, person, branch):
        person.git(
            "fetch", "-q", "origin", "+refs/heads/*:refs/remotes/origin/*", "+refs/notes/*:refs/notes/*"
        )
        person.git("switch", "-q", "--no-track", "-c", branch, "origin/main")
        return person

    def propose(self, person, branch):
        """The rules that block the branch. The author's machine and the forge must agree on the verdict."""
        local = person.verify()
        person.git("push", "-q", "--force", "--no-verify", "origin", branch)
        self.forge.git("fetch", "-q", "origin", f"+{branch}:{branch}", "+refs/notes/*:refs/notes/*")
        gate = self.forge.judged("gate", "--base", "main", "--head", branch)
        assert local.verdict == gate.verdict, (branch, local, gate)
        return gate.rules if gate.verdict != "READY" else set()

    def approve(self, branch):
        self.asked.append(branch)
        self.ann.git("fetch", "-q", "origin")
        done = self.ann.ohx("approve-tests", f"origin/{branch}", "--base", "origin/main", "--yes")
        assert done.returncode == 0, done.stderr
        self.ann.git("push", "-q", "origin", NOTES)
        self.bob.git("fetch", "-q", "origin", f"+{NOTES}:{NOTES}")
        return done.stdout + done.stderr

    def land(self, person, branch, squash=True):
        assert self.propose(person, branch) == set(), branch
        self.forge.git("merge", "-q", "--squash" if squash else "--no-ff", "--no-commit", branch)
        merged = self.forge.commit(f"Merge {branch}")
        self.forge.git("push", "-q", "origin", "main")
        return merged


@pytest.fixture
def team(make_project, locked_shop, tmp_path):
    with Index(tmp_path / "index").add_pytest() as index:
        index.add(*wheel("fees", "1", {"fees.py": "FEE = 3\n"}))
        index.add(*wheel("fees", "2", {"fees.py": "FEE = 1 + 2\n"}))
        key, venv = make_key(tmp_path, "ann"), make_venv(tmp_path / "venv")
        ann = make_project(START | {".ohx/allowed_signers": f"ann {public(key)}\n"}, venv)
        install = ["pip", "install", "--no-cache", "--no-config", "--index-url", index.url, "fees==1"]
        assert ann.run(find_uv_bin(), *install).returncode == 0
        origin = tmp_path / "origin.git"
        ann.git("clone", "-q", "--bare", ".", origin)
        ann.git("remote", "add", "origin", origin)
        ann.git("fetch", "-q", "origin")
        ann.git("branch", "-q", "--set-upstream-to", "origin/main")
        ann.git("config", "ohx.signingKey", key)
        bob, forge = (Project(tmp_path / name, venv) for name in ("bob", "forge"))
        for other in (bob, forge):
            ann.git("clone", "-q", origin, other.root)
            other.warmed_by(locked_shop)
        bob.git("config", "ohx.contributor", "true")
        for each in (ann, bob, forge):
            each.variables = {"UV_DEFAULT_INDEX": index.url}
        ann.lock(), bob.lock()
        yield Team(ann, bob, forge)


def test_the_owner_is_asked_only_when_a_check_is_given_up(team):
    ann, bob = team.ann, team.bob
    contract = ann.status().data["contract"]

    # Monday: Ann starts a branch that will stay open all week, and Bob's feature is merged.
    team.start(ann, "slow").replace("cart.py", "sum(prices) + fees.FEE", "fees.FEE + sum(prices)").commit()
    team.start(bob, "rights").write(RIGHTS).commit()
    team.land(bob, "rights", squash=False)

    # Tuesday: Bob's test guards his feature on Ann's machine too. Then she renames a module.
    team.start(ann, "careless").write({"tests/test_rights.py": None})
    ann.replace("rights.py", "user == owner", "True").commit()
    assert "test-failed" in team.propose(ann, "careless")
    team.start(ann, "rename").git("mv", "price.py", "pricing.py")
    ann.replace("tests/test_price.py", "from price ", "from pricing ").commit()
    team.land(ann, "rename")

    # Wednesday: Bob changes a price. The approval outlives a bump of main, a rebase and a squash.
    team.start(bob, "dearer").replace("pricing.py", "else 5", "else 7")
    bob.replace("tests/test_price.py", "== 5", "== 7").commit()
    assert team.propose(bob, "dearer")
    shown = team.approve("dearer")
    assert "shipping(20) == 5" in shown and "shipping(20) == 7" in shown
    team.start(ann, "bump").replace("requirements.txt", "fees==1", "fees==2").commit()
    bump = team.land(ann, "bump")
    bob.git("pull", "-q", "--rebase", "origin", "main")
    team.land(bob, "dearer")

    # Thursday: the bump is reverted, with no `accept` since the approval. The new price is guarded.
    team.start(bob, "revert").git("revert", "--no-edit", bump)
    release = team.land(bob, "revert")
    team.start(ann, "cheaper").replace("pricing.py", "else 7", "else 6").commit()
    assert "test-failed" in team.propose(ann, "cheaper")

    # Friday: Monday's branch is judged as merged, and a release is tagged past Ann's hook.
    ann.git("switch", "-q", "slow")
    team.land(ann, "slow")
    assert ann.ohx("hook", "install").returncode == 0
    ann.git("fetch", "-q", "origin")
    ann.git("tag", "v1", release)
    ann.git("push", "-q", "origin", "v1")

    assert team.asked == ["dearer"]
    assert ann.status().data["contract"] == contract, "the owner's contract was never signed anew"
