import json
import shutil
import sys

import pytest

from ohx.core.errors import Untrusted
from ohx.doctor import machine as doctor
from tests.support.environments import make_venv, site_packages
from tests.support.project import SHOP


def examined(project, *argv, **options):
    done = project.ohx("doctor", "--json", *argv, **options)
    answer = json.loads(done.stdout)
    assert done.returncode == (0 if answer["ok"] else 2)
    return answer["checks"]


def states(checks, name):
    return {check["state"] for check in checks if check["check"] == name}


def failures(checks):
    return {check["code"]: check for check in checks if check["state"] == "fail"}


@pytest.fixture
def only(shop, monkeypatch):
    """Runs one check on the shop, in this process."""
    monkeypatch.setenv("OHX_HOME", str(shop.home))

    def run(name, sandbox="auto"):
        with monkeypatch.context() as patch:
            patch.setattr(doctor, "CHECKS", {name: doctor.CHECKS[name]})
            return [result for _, result in doctor.examine(doctor.Machine(shop.root, sandbox))]

    return run


def test_a_sound_project(shop):
    checks = examined(shop)
    assert not failures(checks)
    assert all(states(checks, name) == {"ok"} for name in ("store", "keys", "contract", "environment"))


def test_outside_a_repository(shop):
    done = shop.ohx("doctor", cwd=shop.scratch)
    assert done.returncode == 0
    assert "(in use)" in done.stdout
    assert "skip  environment  needs a repository" in done.stdout


def test_the_environment_before_and_after_locking(make_project, tmp_path):
    project = make_project(SHOP, make_venv(tmp_path / "venv"))
    site = site_packages(project.venv)
    checks = examined(project)
    assert (states(checks, "contract"), states(checks, "environment")) == ({"warn"}, {"ok"})
    (site / "pluggy").rename(tmp_path / "pluggy")
    (problem,) = failures(examined(project)).values()
    assert problem["check"] == "environment"
    assert "uv pip install" in problem["remedy"]
    (tmp_path / "pluggy").rename(site / "pluggy")
    project.lock()
    (site / "extra.py").write_text("")
    assert "extra.py added" in failures(examined(project))["environment-changed"]["message"]


@pytest.mark.parametrize(
    ("broken", "wanted", "expected"),
    [
        ({"bubblewrap"}, "auto", ["warn", "ok"]),
        ({"bubblewrap"}, "bubblewrap", ["fail", "ok"]),
        ({"bubblewrap", "landlock"}, "auto", ["fail", "fail"]),
        (set(), "none", ["ok", "ok", "fail"]),
    ],
)
def test_only_a_sandbox_that_is_needed_fails(only, monkeypatch, broken, wanted, expected):
    def choose(name):
        if name in broken:
            raise Untrusted("sandbox-missing", "Broken.", f"Mend {name}.")

    monkeypatch.setattr(doctor, "choose_sandbox", choose)
    results = only("sandbox", wanted)
    assert [result.state for result in results] == expected
    assert all(bool(result.remedy) == (result.state != "ok") for result in results)


def test_the_remedy_for_an_exposed_key_works(shop, only):
    (shop.home / "keys/owner.key").chmod(0o644)
    (result,) = only("keys")
    assert result.state == "fail"
    shop.run("sh", "-c", result.remedy.split("`")[1])
    assert {result.state for result in only("keys")} == {"ok"}


def test_a_damaged_key_and_a_damaged_record(shop, only):
    next(shop.home.glob("projects/*/chain/00000001.json")).write_text("{}")
    for name in ("store", "contract"):
        (result,) = only(name)
        assert result.state == "fail"
        assert "ohx store reset" in result.remedy
    (shop.home / "keys/owner.key").write_text("short")
    assert [result.code for result in only("keys")] == ["key-damaged"]


@pytest.mark.parametrize(
    ("home", "code"), [("repo/store", "store-inside-repository"), ("file/a", "store-unusable")]
)
def test_an_unusable_store_does_not_stop_the_other_checks(shop, home, code):
    (shop.scratch / "file").touch()
    shop.variables["OHX_HOME"] = str(shop.scratch / home)
    checks = examined(shop)
    assert "OHX_HOME" in failures(checks)[code]["remedy"]
    assert states(checks, "repository") == {"ok"}
    assert not (shop.root / "store").exists()


@pytest.mark.parametrize(
    ("script", "mode", "expected"),
    [
        ('exec "{bin}/ohx" verify', 0o755, ("ok", "")),
        ("{python} -P -m ohx verify", 0o755, ("ok", "")),
        ('OHX="{bin}/ohx"\n"$OHX" verify', 0o755, ("ok", "")),
        ("uvx ohx verify", 0o755, ("ok", "")),
        ('exec "{bin}/ohx" verify', 0o644, ("fail", "hook-not-executable")),
        ("ohx verify||exit 1", 0o755, ("fail", "hook-lost-ohx")),
        ("/gone/python -m ohx verify", 0o755, ("fail", "hook-lost-ohx")),
        ('"$TOOLS_HERE/ohx" verify', 0o755, ("warn", "hook-unknown")),
        ("# not ohx\necho 'ohx is not here'", 0o644, ("skip", "")),
    ],
)
@pytest.mark.parametrize("folder", [".git/hooks", "own hooks"])
def test_hooks(shop, only, monkeypatch, script, mode, expected, folder):
    tools, path = shop.scratch / "my tools", shop.scratch / "path"
    for program in (tools / "ohx", path / "uvx"):
        program.parent.mkdir()
        program.touch(0o755)
    (path / "git").symlink_to(shutil.which("git"))
    if folder != ".git/hooks":
        shop.git("config", "core.hooksPath", folder)
    shop.write({f"{folder}/pre-push": "#!/bin/sh\n" + script.format(bin=tools, python=sys.executable)})
    (shop.root / folder / "pre-push").chmod(mode)
    monkeypatch.setenv("PATH", str(path))
    assert [(result.state, result.code) for result in only("hooks")] == [expected]
