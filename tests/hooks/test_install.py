import json
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from ohx.doctor.hooks import check_hooks
from ohx.doctor.machine import Machine
from ohx.git.hook_places import AGENT_SETTINGS, GIT_HOOKS
from ohx.hooks.chain import run_earlier

CHECKOUT = Path(__file__).parents[2]
AGENTS = [word for name in AGENT_SETTINGS for word in ("--agent", name)]
EVERYTHING = [*AGENTS, *(word for name in GIT_HOOKS for word in ("--git", name))]


def contents(top):
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in top.rglob("*")}


def executable(shop, path, text):
    shop.write({path: text})
    (shop.root / path).chmod(0o755)


def examined(shop):
    return [(result.state, result.code) for result in check_hooks(Machine(shop.root, "auto"))]


def test_twice_changes_nothing_and_uninstall_restores_every_byte(shop, hook):
    executable(shop, ".git/hooks/pre-push", "#!/bin/sh\necho mine\n")
    (shop.root / ".git/hooks/pre-commit").symlink_to("../../not-here-yet")
    theirs = {"hooks": [{"type": "command", "command": "say done"}]}
    shop.write({".claude/settings.local.json": json.dumps({"model": "é", "hooks": {"Stop": [theirs]}})})
    shop.write({".gemini/settings.json": '{\n\t"hooks": {}\n}'})
    (shop.root / ".gemini/settings.json").chmod(0o600)
    before = contents(shop.root)

    hook("install", *EVERYTHING)
    once = contents(shop.root)
    hook("install", *EVERYTHING)
    assert contents(shop.root) == once
    claude = json.loads((shop.root / AGENT_SETTINGS["claude"]).read_text())
    assert (claude["model"], claude["hooks"]["Stop"][0], len(claude["hooks"]["Stop"])) == ("é", theirs, 2)
    assert examined(shop) == [("ok", "")] * 8

    hook("uninstall")
    assert contents(shop.root) == before
    assert "No hook" in hook("uninstall").output


def test_uninstall_keeps_settings_added_since(shop, hook):
    hook("install", "--agent", "codex")
    assert not (shop.root / ".git/hooks/pre-push").exists()
    path = shop.root / AGENT_SETTINGS["codex"]
    settings = json.loads(path.read_text()) | {"new": 1}
    settings["hooks"]["Stop"][0]["hooks"].append({"command": "theirs"})
    path.write_text(json.dumps(settings))
    hook("uninstall")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": [{"command": "theirs"}]}]}, "new": 1}


def test_a_stop_hook_is_no_part_of_the_tree_that_is_locked_or_judged(shop, hook):
    hook("install", *AGENTS)
    shop.write({".claude/settings.json": "{}"})
    assert shop.git("status", "--porcelain", "-uall") == "?? .claude/settings.json"


def test_settings_that_cannot_be_kept_stop_the_whole_install(shop, hook):
    for text in ("// mine\n{}", "[]", '{"hooks": []}', '{"hooks": {"AfterAgent": 1}}', '{"a": 1, "a": 2}'):
        before = contents(shop.write({".gemini/settings.json": text}).root)
        assert "left alone" in hook("install", *EVERYTHING, status=2).output
        assert contents(shop.root) == before


def test_a_link_is_followed_only_within_the_working_tree(shop, hook):
    (shop.root / ".cursor").symlink_to(shop.scratch)
    assert "leads out" in hook("install", "--agent", "cursor", status=2).output
    (shop.root / ".codex").symlink_to("shop")
    hook("install", "--agent", "codex")
    assert (shop.root / "shop/hooks.json").exists() and not (shop.scratch / "hooks.json").exists()


def test_a_second_foreign_hook_is_never_overwritten(shop, hook):
    executable(shop, ".git/hooks/pre-push", "first")
    hook("install")
    executable(shop, ".git/hooks/pre-push", "second")
    before = contents(shop.root)
    hook("install", status=2)
    hook("uninstall")
    assert contents(shop.root) == before


def test_worktrees_and_hooks_path(shop, hook, monkeypatch):
    shop.git("worktree", "add", "-q", "../linked")
    monkeypatch.chdir(shop.scratch / "linked/tests")
    assert "Warning" not in hook("install").output
    assert (shop.root / ".git/hooks/pre-push").exists()
    shop.git("config", "core.hooksPath", "my hooks")
    assert "Warning" in hook("install").output
    assert (shop.scratch / "linked/my hooks/pre-push").exists()
    shop.git("config", "core.hooksPath", "/dev/null")
    hook("install", status=2)


def test_hooks_that_all_repositories_share_are_left_alone(shop, hook, monkeypatch):
    folder, settings = shop.scratch / "everyone", shop.scratch / "gitconfig"
    settings.write_text(f"[core]\nhooksPath = {folder}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    hook("install", status=2)
    assert not folder.exists()
    shop.git("config", "core.hooksPath", str(folder))
    hook("install")
    assert (folder / "pre-push").exists()


def test_an_ohx_inside_the_repository_writes_no_hook(shop, hook, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(shop.root / ".venv/bin/python"))
    assert "inside the repository" in hook("install", status=2).output


def test_the_doctor_reads_what_install_writes(shop, hook, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(shop.scratch / "ohx"))
    assert "ohx init" in hook("install", "--git", "pre-merge-commit").output
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    (shop.root / ".git/hooks/pre-commit").unlink()
    monkeypatch.setattr(sys, "executable", str(shop.scratch / "gone/python"))
    hook("install", "--agent", "cursor")
    assert sorted(examined(shop)) == [
        ("fail", "hook-lost-ohx"),
        ("warn", "hook-merge-open"),
        ("warn", "hook-other-store"),
    ]


@pytest.mark.parametrize("first_line", ["#!/bin/sh\n", ""])
def test_an_earlier_hook_keeps_its_name_and_its_neighbours(shop, hook, first_line):
    executable(shop, "manager/_/pre-push", first_line + '. "$(dirname "$0")/dispatch"\n')
    dispatch = (
        'script="$(dirname "$(dirname "$0")")/$(basename "$0")"\n[ -f "$script" ] || exit 0\nsh "$script"\n'
    )
    shop.write({"manager/_/dispatch": dispatch, "manager/pre-push": "exit 1\n"})
    shop.git("config", "core.hooksPath", "manager/_")
    hook("install")
    ours, before = shop.root / "manager/_/pre-push", contents(shop.root / "manager")
    assert not run_earlier(ours, "pre-push", (), b"")
    assert contents(shop.root / "manager") == before
    ours.with_suffix(".before-ohx").chmod(0o644)  # which git would have ignored
    assert run_earlier(ours, "pre-push", (), b"")


def test_the_wheel_has_the_templates(shop):
    built = shop.run(find_uv_bin(), "build", "--wheel", CHECKOUT, "--out-dir", shop.scratch)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(shop.scratch.glob("*.whl"))) as wheel:
        for name in ("git-hook.sh", *(f"{agent}.json" for agent in AGENT_SETTINGS)):
            assert wheel.read(f"ohx/hooks/templates/{name}") == (CHECKOUT / "hooks" / name).read_bytes()


def test_gemini_gets_a_hook_in_the_subfolder_where_it_is_installed(shop, hook, monkeypatch):
    monkeypatch.chdir(shop.root / "shop")
    hook("install", "--agent", "gemini", "--agent", "claude")
    for folder in (shop.root, shop.root / "shop"):
        assert "ohx hook run gemini" in (folder / ".gemini/settings.json").read_text()
    assert not (shop.root / "shop/.claude").exists() and not shop.git("status", "--porcelain")
    monkeypatch.chdir(shop.root)
    hook("uninstall")
    assert not list(shop.root.rglob(".gemini"))
