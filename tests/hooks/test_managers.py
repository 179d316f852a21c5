import json

import yaml

from ohx.hooks import agent_install
from tests.hooks.test_install import contents, examined, executable


def test_under_husky_the_teams_script_runs_first_with_gits_input(shop, hook):
    executable(shop, ".husky/_/pre-push", "#!/bin/sh\n")
    shop.write({".husky/pre-push": "cat >../seen\nexit 0\n"}).git("config", "core.hooksPath", ".husky/_")
    before = contents(shop.root)
    hook("install")
    once = contents(shop.root)
    hook("install")
    assert contents(shop.root) == once and examined(shop) == [("ok", "")]
    done = shop.run("sh", "-e", ".husky/pre-push", input="nonsense\n")
    assert done.returncode == 2 and "git does not write" in done.stderr
    assert (shop.scratch / "seen").read_text() == "nonsense\n"

    committed = (shop.root / ".husky/pre-push").read_text()
    hook("uninstall")
    assert contents(shop.root) == before
    shop.write({".husky/pre-push": committed})  # as for a colleague without ohx
    assert shop.run("sh", "-e", ".husky/pre-push", input="").returncode == 0

    hook("install")
    (shop.root / ".husky/pre-push").unlink()
    assert examined(shop) == [("fail", "hook-lost-ohx")]
    (shop.root / ".husky/pre-push").symlink_to(shop.scratch / "seen")
    assert "left alone" in hook("install", status=2).output


def test_under_lefthook_the_personal_settings_keep_what_they_had(shop, hook):
    executable(shop, ".git/hooks/pre-push", "call_lefthook run pre-push\n")
    shop.write({"lefthook.yml": "", "lefthook-local.yml": "# Mine\ncolors: false"})
    before = contents(shop.root)
    hook("install")
    hook("install")
    settings = yaml.safe_load((shop.root / "lefthook-local.yml").read_text())
    assert settings == {
        "colors": False,
        "pre-push": {"scripts": {"ohx": {"runner": "sh", "use_stdin": True}}},
    }
    assert examined(shop) == [("ok", "")]
    assert shop.git("ls-files", "--others", "--exclude-standard") == "lefthook.yml"
    hook("uninstall")
    assert contents(shop.root) == before
    shop.write({"lefthook-local.yml": "pre-push: {parallel: true}\n"})
    assert "left alone" in hook("install", status=2).output


def test_stop_hooks_are_where_the_agents_read_them(shop, hook, monkeypatch):
    shop.git("worktree", "add", "-q", "../linked")
    monkeypatch.chdir(shop.scratch / "linked")
    hook("install", "--agent", "codex", "--agent", "gemini")
    assert (shop.root / ".codex/hooks.json").exists()
    (entry,) = json.loads((shop.scratch / "linked/.gemini/settings.json").read_text())["hooks"]["AfterAgent"]
    # Gemini takes any other status for a denial.
    assert shop.run("sh", "-c", "/gone" + entry["hooks"][0]["command"]).returncode == 1
    hook("uninstall")
    assert not (shop.root / ".codex").exists()


def test_the_deadline_of_a_hook_that_the_user_wrote(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".claude").mkdir()
    for call, seconds in (
        ({"command": "ohx hook run claude"}, 600),
        ({"command": "ohx hook run claude", "timeout": 30}, 30),
        ({"command": "say done", "timeout": 30}, 3600),
    ):
        (tmp_path / ".claude/settings.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [call]}]}}))
        assert agent_install.timeout("claude", []) == seconds
