import json

from tests.support.project import BUG, HARMLESS


def log(shop):
    return json.loads(shop.ohx("log", "--json").stdout)["records"]


def test_verify_changes_no_file_of_the_tree_or_of_git(shop):
    def files():
        paths = (path for path in shop.root.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths}

    shop.replace(*BUG).git("add", "-A")
    shop.git("restore", "--source=HEAD", "--worktree", ".")
    shop.replace(*HARMLESS).write({"untracked.txt": "new"})
    before = files()
    working, staged, head = shop.verify(), shop.verify("--staged"), shop.verify("HEAD")
    assert files() == before
    assert [v.verdict for v in (working, staged, head)] == ["READY", "BLOCKED", "READY"]
    assert [v.data["commit"] for v in (working, staged, head)] == [None, None, shop.git("rev-parse", "HEAD")]
    assert staged.data["tree"] == shop.git("write-tree")
    assert shop.status("--staged").verdict == "BLOCKED"
    shop.git("add", "-A")
    assert working.data["tree"] == shop.git("write-tree")


def test_evidence_is_reused_until_a_fresh_run_is_asked_for(shop):
    first, again = shop.replace(*HARMLESS).verify().data, shop.verify().data
    assert (first["reused"], again["reused"], again["record"]) == (False, True, first["record"])

    commit = shop.commit()
    committed = shop.verify("HEAD").data
    assert (committed["verdict"], committed["reused"], committed["commit"]) == ("READY", True, commit)

    fresh = shop.verify("--fresh", "--jobs", "1").data
    assert not fresh["reused"]
    records = log(shop)
    assert [entry["record"] for entry in records] == [
        *(v["record"] for v in (fresh, committed, first)),
        first["contract"],
    ]
    assert [entry["action"] for entry in records] == ["verified"] * 3 + ["locked"]
    assert records[1]["commit"] == commit


def test_every_view_gives_the_verdict_and_exits_with_it(shop):
    stale = shop.replace(*BUG).ohx("status")
    assert stale.returncode == 11 and stale.stdout.startswith("STALE") and "`ohx verify`" in stale.stdout

    done = shop.ohx("verify")
    assert (done.returncode, done.stderr) == (10, "")
    assert len(done.stdout.splitlines()) <= 24 and done.stdout.splitlines()[-1].startswith("Next: ")
    views = [shop.ohx("status"), shop.ohx("report"), shop.ohx("report", "--format", "markdown")]
    for view in (done, *views):
        assert view.returncode == 10 and "BLOCKED" in view.stdout.splitlines()[0]
        assert "tests/test_prices.py:" in view.stdout and "3000 == 2700" in view.stdout

    out = shop.scratch / "report.json"
    written = shop.ohx("report", "--format", "json", "--out", out)
    assert (written.returncode, written.stdout) == (10, "")
    data = json.loads(out.read_text())
    assert data == shop.status().data
    assert data.keys() >= {"verdict", "commit", "tree", "contract", "findings", "attempts"}
    assert data["findings"][0].keys() >= {"rule", "severity", "path", "line", "message"}
    assert "BLOCKED" in shop.ohx("log").stdout.splitlines()[0]
