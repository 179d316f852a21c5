"""An author with a shell in the owner's account, against a contract that an SSH key signed."""

import json
import shutil
import subprocess

import pytest

from ohx.core.errors import Untrusted
from ohx.gate import follow
from ohx.gate.anchor import warnings
from ohx.gate.approve import attach
from ohx.gate.context import Context
from ohx.gate.git_key import adopt, offered_key
from ohx.gate.pulls import local_request
from ohx.store.ssh_signer import SshSigner
from ohx.trust import portable
from ohx.trust.signers import PATH
from tests.support.project import BUG
from tests.support.ssh import make_key, public

NO_PASSPHRASE = {"SSH_AUTH_SOCK": "", "SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
NOT_THE_OWNERS = "This contract is not the owner's"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    make_key(folder, "owner", "open sesame")
    make_key(folder, "author")
    (folder / "askpass").write_text("#!/bin/sh\necho open sesame\n")
    (folder / "askpass").chmod(0o700)
    return folder


@pytest.fixture(scope="module")
def moved(locked_shop, keys, tmp_path_factory):
    shop = locked_shop.copy(tmp_path_factory.mktemp("moved"))
    shop.variables = NO_PASSPHRASE | {"SSH_ASKPASS": str(keys / "askpass")}
    shop.git("config", "ohx.signingKey", keys / "owner")
    unlisted = shop.ohx("accept", "--yes")
    line = next(line.strip() for line in unlisted.stderr.splitlines() if "namespaces=" in line)
    assert "not committed" in shop.write({PATH: line}).ohx("accept", "--yes").stderr
    shop.commit()
    done = shop.ohx("accept", "--yes")
    assert done.returncode == 0 and "Warning" not in done.stdout, done.stderr
    return shop


@pytest.fixture
def owned(moved, tmp_path):
    shop = moved.copy(tmp_path)
    shop.variables = NO_PASSPHRASE
    return shop


def weaken(shop):
    return shop.replace(*BUG).replace("tests/test_prices.py", "2700", "3000").commit()


def site_of(shop, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    return Context(shop.root)


def test_without_the_passphrase_nobody_accepts_approves_or_locks(owned, keys):
    weaken(owned)
    for key, code in ((keys / "owner", "did not sign"), (keys / "author", "Only a key"), ("", "Only a key")):
        owned.git("config", "ohx.signingKey", key)
        for command in ("accept", "approve-tests"):
            done = owned.ohx(command, "--yes")
            assert done.returncode == 2 and code in done.stderr, done.stderr
    assert owned.ohx("init", "--lock-tests").returncode == 2
    verdict = owned.verify()
    assert (verdict.verdict, verdict.data["warnings"]) == ("BLOCKED", [])


def test_control_with_the_stores_key_anyone_in_the_account_accepts(shop):
    weaken(shop)
    assert shop.ohx("accept", "--yes").returncode == 0
    verdict = shop.verify()
    assert (verdict.verdict, verdict.data["warnings"]) == ("READY", [])


def test_the_owner_approves_through_an_agent(owned, keys, tmp_path_factory):
    weaken(owned)
    socket = tmp_path_factory.mktemp("a") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            owned.variables = NO_PASSPHRASE | {"SSH_AUTH_SOCK": str(socket)}
            assert owned.run("env", f"SSH_ASKPASS={keys}/askpass", "ssh-add", keys / "owner").returncode == 0
            owned.git("config", "ohx.signingKey", shutil.copy(keys / "owner.pub", owned.scratch))
            done = owned.ohx("approve-tests", "--yes")
            assert done.returncode == 0, done.stderr
        finally:
            agent.terminate()
    assert owned.verify().verdict == "READY"
    assert owned.ohx("store", "check").returncode == 0


@pytest.mark.parametrize("kind", ["contract", "approval"])
@pytest.mark.parametrize("key", [None, "author"])
def test_a_record_written_straight_into_the_store_is_invalid(owned, keys, monkeypatch, kind, key):
    project = site_of(owned, monkeypatch).project()
    last = project.records()[-1]
    signer = key and SshSigner(keys / key, f"ohx-{kind}", print)
    body = {**last.body, "signers": f"author {public(keys / 'author')}"}
    project.append(kind, last.subject, body, actor="owner", signer=signer)
    with pytest.raises(Untrusted, match="contract before it allows"):
        project.records()


def test_locking_tells_a_contributor_what_to_do_before_verifying(owned):
    shutil.rmtree(owned.home / "projects")
    owned.git("config", "ohx.signingKey", "")
    for argv in (["init", "--lock-tests"], ["accept", "--yes"]):
        assert "git config ohx.contributor true" in owned.ohx(*argv).stdout.partition("Next: ")[2]
    owned.git("config", "ohx.contributor", "true")
    assert "Next: make a change" in owned.ohx("accept", "--yes").stdout


@pytest.mark.parametrize("own_key", [False, True])
def test_starting_anew_is_invalid_except_for_a_declared_contributor(owned, keys, own_key):
    shutil.rmtree(owned.home / "projects")
    shutil.rmtree(owned.home / "keys")
    owned.git("config", "ohx.signingKey", keys / "author" if own_key else "")
    owned.write({PATH: f"owner {public(keys / 'author')}" if own_key else None})
    weaken(owned)
    assert NOT_THE_OWNERS in owned.lock()["warnings"][0]
    for refused in (owned.verify(), owned.status()):
        assert (refused.verdict, refused.rules) == ("INVALID", {"contract-disowned"})
        assert "git config ohx.contributor true" in refused.finding("contract-disowned")["remedy"]
        assert NOT_THE_OWNERS in refused.data["warnings"][0]

    owned.git("config", "ohx.contributor", "true")
    ready = owned.verify()
    assert ready.verdict == "READY" and NOT_THE_OWNERS in ready.data["warnings"][0]
    if not own_key:
        for argv in (["status"], ["report", "--format", "markdown"], ["log"]):
            assert NOT_THE_OWNERS in owned.ohx(*argv).stdout, argv
        bundle, key = owned.scratch / "bundle", owned.scratch / "key"
        owned.ohx("evidence", "export", "--out", bundle)
        key.write_text(owned.ohx("evidence", "key").stdout)
        assert NOT_THE_OWNERS in owned.ohx("evidence", "verify", bundle, "--signer", key).stdout


def gate_with_the_stores_approval(shop, monkeypatch):
    """What `ohx gate --base main` would judge."""
    shop.git("switch", "-qc", "change")
    weaken(shop)
    assert shop.ohx("approve-tests", "--yes").returncode == 0
    return local_request(site_of(shop, monkeypatch), "main", "HEAD", ())


def test_an_approval_in_a_new_store_does_not_pass_the_gate(owned, monkeypatch):
    shutil.rmtree(owned.home / "projects")
    owned.git("config", "ohx.signingKey", "")
    owned.git("config", "ohx.contributor", "true")
    owned.lock()
    request = gate_with_the_stores_approval(owned, monkeypatch)
    assert request.approval is None and NOT_THE_OWNERS in request.remarks[-1]
    said = json.loads(owned.ohx("hook", "run", "claude", input="{}").stdout)["systemMessage"]
    assert f"Warning: {NOT_THE_OWNERS}" in said


def test_control_with_no_owner_named_the_stores_approval_passes_the_gate(shop, monkeypatch):
    assert gate_with_the_stores_approval(shop, monkeypatch).approval.via == "the store"


def test_nothing_is_followed_under_an_ssh_key(owned, locked_shop, monkeypatch):
    asked, unowned = [], site_of(locked_shop, monkeypatch)
    monkeypatch.setattr(follow, "_confirmed_commit", lambda site, *rest: asked.append(site))
    for site in (site_of(owned, monkeypatch), unowned):
        follow.follow_upstream(site, None, None, "auto", None)
    assert asked == [unowned]


def test_history_names_the_owner_until_the_owner_vouches_for_another(owned, keys, monkeypatch):
    site = site_of(owned, monkeypatch)
    last = site.project().records()[-1]
    shutil.rmtree(owned.home / "projects")
    project = site.store.create_project("", [last.body["commit"]], "anew")
    listed = f"owner {public(keys / 'author')}"
    signer = SshSigner(keys / "author", "ohx-contract", print)
    project.append("contract", last.subject, {"signers": listed}, actor="", signer=signer)

    def warned():
        return NOT_THE_OWNERS in "".join(warnings(Context(owned.root), project, project.records(), None))

    def approve(commit, key):
        attach(
            site,
            commit,
            portable.seal(
                portable.Statement(portable.TYPE, commit, "", ()),
                SshSigner(keys / key, "ohx-approval", print).sign,
            ),
        )

    # An unrelated history, merged as the first parent, in which the author was always the owner.
    owned.git("checkout", "-q", "--orphan", "forged")
    owned.write({PATH: listed}).commit()
    owned.git("merge", "-q", "-s", "ours", "--allow-unrelated-histories", "-m", "Merge", "main")
    assert warned()

    owned.git("checkout", "-q", "main")
    commit = owned.write({PATH: listed}).commit()
    (owned.root / ".git/shallow").write_text(commit + "\n")
    assert warned()
    (owned.root / ".git/shallow").unlink()
    approve(commit, "author")
    assert warned()
    for name, value in (NO_PASSPHRASE | {"SSH_ASKPASS": str(keys / "askpass")}).items():
        monkeypatch.setenv(name, value)
    approve(commit, "owner")
    assert not warned()


def test_the_stores_key_must_leave_the_file_before_the_move(shop, keys):
    said = shop.ohx("approve-tests", "--yes").stdout
    stores = next(line for line in said.splitlines() if "namespaces=" in line)
    shop.write({PATH: f"{stores}\nowner {public(keys / 'author')}\n"}).commit()
    shop.git("config", "ohx.signingKey", keys / "author")
    assert json.loads(shop.ohx("log", "--json").stdout)["records"][0]["ssh_key"] is None
    assert "still lists a key from the store" in shop.ohx("accept", "--yes").stderr


def test_after_a_reset_only_the_named_owner_locks_anew(owned, keys):
    next(owned.home.glob("projects/*/chain/00000001.json")).write_text("damaged")
    assert owned.ohx("store", "reset", "--yes").returncode == 0
    owned.git("config", "ohx.signingKey", "")
    owned.lock()
    assert owned.verify().rules == {"contract-disowned"}
    assert owned.ohx("approve-tests", "--yes").returncode == 12

    owned.git("config", "ohx.signingKey", keys / "owner")
    owned.variables = NO_PASSPHRASE | {"SSH_ASKPASS": str(keys / "askpass")}
    assert owned.ohx("accept", "--yes").returncode == 0
    assert owned.verify().verdict == "READY"


def test_gits_ssh_signing_key_is_offered_as_the_owners(shop, keys, monkeypatch):
    def offer(name, value):
        shop.git("config", name, value)
        return offered_key(site_of(shop, monkeypatch))

    assert offer("user.signingKey", str(keys / "author")) is None, "that may be a GPG key"
    assert "no SSH signing key" in shop.ohx("accept", "--git-key").stderr
    assert offer("gpg.format", "ssh") == str(keys / "author")
    shutil.rmtree(shop.home / "projects")
    assert "`ohx accept --git-key`" in shop.ohx("init", "--lock-tests").stderr

    shop.write({PATH: "eve " + public(keys / "owner"), "draft.txt": "staged"}).git("add", "draft.txt")
    assert "not committed" in shop.ohx("accept", "--git-key", "--yes").stderr
    shop.write({PATH: None})
    assert shop.ohx("accept", "--git-key", "--yes").returncode == 0
    assert shop.git("show", "--name-only", "--format=") == PATH
    site = site_of(shop, monkeypatch)
    assert site.project().records()[-1].ssh_key and offered_key(site) is None

    shop.git("config", "--unset", "ohx.signingKey")
    assert offer("user.signingKey", str(keys / "owner")) is None, "another owner is named"
    assert offer("user.signingKey", "key::" + public(keys / "author"))
    assert "committed" not in adopt(site)
    assert site.repository.config("ohx.signingKey").endswith(".pub")


def test_a_reset_shows_in_every_report(shop):
    next(shop.home.glob("projects/*/chain/00000001.json")).write_text("damaged")
    assert shop.ohx("store", "reset", "--yes").returncode == 0
    assert "set aside" in shop.lock()["warnings"][0]
    assert shop.verify().verdict == "READY", "with no SSH key, this is how the owner recovers"
    for argv in (["status"], ["verify", "--json"], ["report", "--format", "markdown"]):
        assert "set aside" in shop.ohx(*argv).stdout, argv
    said = json.loads(shop.ohx("hook", "run", "claude", input="{}").stdout)["systemMessage"]
    assert "Warning: Earlier records were set aside by `[...]`, so" in said
