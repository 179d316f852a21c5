"""What happens to a verdict when the things behind it are touched."""

import base64
import hashlib
import json
import shutil

import pytest
from click.testing import CliRunner

from ohx.cli.main import ohx
from ohx.sandbox import bubblewrap
from tests.support.environments import make_venv, site_packages
from tests.support.project import BUG, HARMLESS, SHOP


def chain(shop):
    return next(shop.home.glob("projects/*/chain"))


def test_a_change_after_verification_is_stale(shop):
    assert shop.verify().verdict == "READY"
    assert shop.replace(*HARMLESS).status().verdict == "STALE"
    shop.git("checkout", ".")
    assert shop.write({"untracked.py": ""}).status().verdict == "STALE"
    assert shop.write({"untracked.py": None, "__pycache__/ignored": ""}).status().verdict == "READY"


def test_edited_evidence_is_invalid(shop):
    assert shop.replace(*BUG).verify().verdict == "BLOCKED"
    file = chain(shop) / "00000002.json"
    payload = json.loads(file.read_bytes())["payload"].encode()
    forged = base64.b64encode(base64.b64decode(payload).replace(b'"BLOCKED"', b'"READY"'))
    assert forged != payload
    file.write_bytes(file.read_bytes().replace(payload, forged))
    assert (shop.status().verdict, shop.verify().verdict) == ("INVALID", "INVALID")
    file.unlink()
    assert shop.status().verdict == "INVALID"


def test_an_edited_protected_copy_is_invalid(shop):
    assert shop.verify().verdict == "READY"
    content = (shop.root / "tests/test_prices.py").read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    (shop.home / "blobs" / digest[:2] / digest[2:]).write_bytes(content.replace(b"2700", b"3000"))
    assert (shop.status().verdict, shop.verify().verdict) == ("INVALID", "INVALID")
    assert shop.ohx("store", "check").returncode == 12


def test_a_changed_environment_is_invalid_and_names_the_files(make_project, tmp_path):
    project = make_project(SHOP, make_venv(tmp_path / "venv"))
    project.lock()
    edited, added = site_packages(project.venv) / "_pytest/runner.py", site_packages(project.venv) / "x.pth"
    original = edited.read_bytes()
    edited.write_bytes(original + b"\n")
    added.write_text("import os\n")
    for verdict in (project.verify(), project.status()):
        message = verdict.finding("environment-changed")["message"]
        assert verdict.verdict == "INVALID" and "_pytest/runner.py" in message and "x.pth" in message
    edited.write_bytes(original)
    added.unlink()
    assert project.verify().verdict == "READY"


@pytest.mark.parametrize("status", [0, 1])
def test_a_sandbox_that_did_not_start_is_invalid(shop, status, monkeypatch):
    fake = shop.scratch / "bin/bwrap"
    fake.parent.mkdir()
    fake.write_text(f"#!/bin/sh\nexit {status}\n")
    fake.chmod(0o755)
    # In this process, since ohx prefers the system's bwrap to one on the caller's PATH.
    monkeypatch.setattr(bubblewrap, "PLAIN_PATH", str(fake.parent))
    monkeypatch.chdir(shop.root)
    done = CliRunner().invoke(ohx, ["verify", "--json", "--sandbox", "bubblewrap"], env=shop.environment())
    assert done.exit_code == 12, done.output
    assert [finding["rule"] for finding in json.loads(done.stdout)["findings"]] == ["sandbox-not-started"]
    assert shop.status().verdict == "INVALID"


def test_a_run_without_a_sandbox_is_never_ready(shop):
    assert shop.verify("--sandbox", "none").rules == {"no-sandbox"}
    assert shop.status().verdict == "INVALID"


def test_open_an_earlier_head_passes_for_a_restored_backup(shop):
    shutil.copytree(chain(shop), earlier := shop.scratch / "earlier")
    assert shop.replace(*BUG).verify().verdict == "BLOCKED"
    shutil.rmtree(folder := chain(shop))
    earlier.rename(folder)
    assert shop.status().verdict == "STALE"
    assert shop.ohx("store", "check").returncode == 0
    shutil.rmtree(folder.parent)
    assert "no contract" in shop.ohx("status").stderr
