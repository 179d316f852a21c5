"""Full disks, resource limits, signals and conflicts get a clear error, and leave nothing behind."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from ohx.git.limits import MAX_FILE_BYTES, MAX_TREE_BYTES
from tests.support.project import BUG, HARMLESS

OHX = (sys.executable, "-P", "-m", "ohx")
GREEDY = """
    import pathlib
    import tempfile

    pathlib.Path(tempfile.gettempdir(), "large").write_bytes(bytes(3 << 20))
    """


@pytest.fixture
def shop(shop):
    """With a temporary folder of its own, which must be empty afterwards."""
    (temp := shop.scratch / "tmp").mkdir()
    shop.variables["TMPDIR"] = str(temp)
    yield shop
    assert not os.listdir(temp) and not os.listdir(shop.home / "tmp")
    assert shop.ohx("store", "check").returncode == 0


def in_shell(project, script, *argv):
    """`"$@"` in the script is the ohx command."""
    done = project.run("bash", "-c", script, "bash", *OHX, *argv)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
    return done


def limited(project, limit, *argv):
    return in_shell(project, f'ulimit {limit}; exec "$@"', *argv)


def error_code(project, *argv):
    done = project.ohx(*argv, "--json")
    assert done.returncode == 2, done.stdout + done.stderr
    return json.loads(done.stdout)["error"]["code"]


@pytest.mark.parametrize("argv", [("status", "--json"), ("verify", "absent", "--json"), ("--help",)], ids=str)
def test_output_to_a_full_disk(shop, argv):
    done = in_shell(shop, '"$@" >/dev/full', *argv)
    assert done.returncode == 2 and "\nNext: " in done.stderr
    assert "absent" in argv or "No space left on device: standard output" in done.stderr
    assert in_shell(shop, '"$@" &>/dev/full', *argv).returncode == 2


def test_a_closed_pipe_is_an_error_and_a_closed_stream_is_none(shop):
    done = in_shell(shop, 'exec > >(:); wait $!; "$@"', "status")
    assert done.returncode == 2 and "Broken pipe" in done.stderr
    assert in_shell(shop, '"$@" <&- >&- 2>&-', "verify").returncode == 0


def test_output_that_is_cut_short_is_noticed_without_a_buffer_too(shop):
    done = in_shell(shop, 'ulimit -f 1; PYTHONUNBUFFERED=1 "$@" >../report', "report", "--format", "html")
    assert done.returncode == 2 and "ulimit -f" in done.stderr


def test_an_out_file_is_whole_or_as_it_was(shop):
    (folder := shop.scratch / "out").mkdir()
    (out := folder / "report.html").write_text("earlier")
    argv = ("report", "--format", "html", "--out", out)
    assert limited(shop, "-f 1", *argv).returncode == 2
    assert os.listdir(folder) == [out.name] and out.read_text() == "earlier"
    assert shop.ohx(*argv).returncode == 11 and "STALE" in out.read_text()
    assert "STALE" in in_shell(shop, '"$@" | cat', "report", "--out", "/dev/stdout").stdout


def test_a_hook_that_finds_no_room_leaves_the_earlier_one_in_place(shop):
    shop.write({".git/hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    assert limited(shop, "-f 0", "hook", "install").returncode == 2
    assert (shop.root / ".git/hooks/pre-push").read_text() == "#!/bin/sh\nexit 1\n"


@pytest.mark.parametrize("limit", ["-f 0", "-f 1", "-n 8", "-n 24"])
def test_a_limit_that_stops_ohx_is_named(shop, limit):
    done = limited(shop.replace(*HARMLESS), limit, "verify")
    assert done.returncode in (2, 12) and f"ulimit {limit[:2]}" in done.stdout + done.stderr


def test_a_merge_under_a_file_size_limit(shop):
    shop.git("switch", "-qc", "work")
    shop.replace(*HARMLESS).commit()
    shop.git("switch", "-q", "main")
    shop.write({"notes.txt": "new"}).commit()
    done = limited(shop, "-f 0", "gate", "--base", "main", "--head", "work")
    assert done.returncode == 2 and "ulimit -f" in done.stderr


def test_a_failure_under_the_callers_limit_is_not_the_changes(shop):
    assert limited(shop.replace(*HARMLESS), "-f 2048", "verify").returncode == 0
    done = limited(shop.append("shop/__init__.py", GREEDY), "-f 2048", "verify", "--json")
    assert [finding["rule"] for finding in json.loads(done.stdout)["findings"]] == ["inherited-limit"]
    assert done.returncode == 12 and shop.verify().verdict == "READY"


@pytest.mark.parametrize("argv", [("verify",), ("hook", "run", "pre-commit")], ids=str)
def test_a_failure_that_leaves_no_file_is_not_the_changes_either(shop, argv):
    greedy = "import tempfile\n    with tempfile.TemporaryFile() as file:\n        file.write(bytes(3 << 20))"
    shop.replace("shop/prices.py", "return price", greedy + "\n    return price").git("add", "-A")
    done = limited(shop, "-f 2048", *argv)
    assert done.returncode == 12 and "inherited-limit" in done.stdout + done.stderr


def test_an_ample_limit_excuses_no_bug(shop):
    shop.replace("shop/prices.py", "10 if", "0 if")
    assert limited(shop, "-v 32000000 -t 7200", "verify").returncode == 10


def test_a_soft_limit_does_not_reach_the_tests(shop):
    shop.append("shop/__init__.py", "import os\n\nPIPES = [os.pipe() for _ in range(100)]")
    assert limited(shop.append("shop/__init__.py", GREEDY), "-S -f 2048 -n 64", "verify").returncode == 0


def started(project, *argv, until):
    process = subprocess.Popen(
        argv, cwd=project.root, env=project.environment(), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while not any(project.scratch.glob(until)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_signals_end_a_run_and_its_folders(shop, number):
    shop.append("shop/__init__.py", "import time\n\nopen('begun', 'w').close()\ntime.sleep(60)")
    process = started(shop, *OHX, "verify", until="tmp/*/r/tree/begun")
    while process.poll() is None:  # The later ones arrive during the clean-up.
        process.send_signal(number)
        time.sleep(0.001)
    assert process.communicate()[1].decode() == f"Interrupted: {signal.strsignal(number)}.\n"
    assert process.returncode == 128 + number and shop.status().verdict == "STALE"


def test_a_hang_up_under_nohup_ends_nothing(shop):
    process = started(shop.replace(*HARMLESS), "nohup", *OHX, "verify", until="tmp/*")
    process.send_signal(signal.SIGHUP)
    process.communicate()
    assert process.returncode == 0


def test_a_signal_waits_for_a_folder_to_be_removed(shop):
    code = """if True:
        import os, signal, sys
        from ohx.cli.main import main
        sys.addaudithook(lambda event, _: event == "os.rmdir" and signal.raise_signal(signal.SIGTERM))
        main()
    """
    shop.git("switch", "-qc", "work")
    shop.replace(*HARMLESS).commit()
    shop.git("switch", "-q", "main")
    shop.write({"notes.txt": "new"}).commit()
    done = shop.run(sys.executable, "-P", "-c", code, "gate", "--base", "main", "--head", "work")
    assert done.returncode == 143, done.stderr


def test_an_earlier_hook_may_clean_up_after_a_signal(shop):
    script = "#!/bin/sh\ntrap 'sleep 0.5; touch ../restored; exit 1' TERM\ntouch ../begun\nwhile sleep 0.1; do :; done\n"
    shop.write({".git/hooks/pre-commit": script})
    (shop.root / ".git/hooks/pre-commit").chmod(0o755)
    assert shop.ohx("hook", "install", "--git", "pre-commit").returncode == 0
    process = started(shop, ".git/hooks/pre-commit", until="begun")
    process.terminate()
    process.communicate()
    assert process.returncode == 143 and (shop.scratch / "restored").exists()
    assert not list(shop.root.glob(".git/.ohx-hooks-*"))


@pytest.mark.parametrize("command", ["merge other", "rebase other", "cherry-pick other", "stash pop"])
def test_a_conflict_is_refused(shop, command):
    shop.write({"rates.py": "RATE = 1\n"}).commit()
    shop.write({"rates.py": "RATE = 2\n"}).git("stash")
    shop.git("switch", "-qc", "other")
    shop.write({"rates.py": "RATE = 3\n"}).commit()
    shop.git("switch", "-q", "main")
    shop.write({"rates.py": "RATE = 4\n"}).commit()
    assert shop.run("git", *command.split()).returncode == 1
    for argv in (["verify"], ["verify", "--staged"], ["status"]):
        assert error_code(shop, *argv) == "unmerged"
    assert "unresolved conflict" in shop.ohx("accept", "--yes").stderr
    assert shop.status("HEAD").verdict == "STALE"
    shop.write({"rates.py": "RATE = 5\n"}).git("add", "rates.py")
    assert shop.status().verdict == "STALE"


def test_a_large_working_tree_is_refused_unread(shop):
    for number in range(MAX_TREE_BYTES // MAX_FILE_BYTES):
        with (shop.root / f"{number}.bin").open("wb") as file:
            file.truncate(MAX_FILE_BYTES)
    done = limited(shop, "-t 3", "verify", "--json")  # Hashing them takes far longer.
    assert json.loads(done.stdout)["error"]["code"] == "tree-too-large"
    assert shop.append(".gitignore", "*.bin").status().verdict == "STALE"


def test_a_large_index_or_commit_is_refused_before_it_is_copied(shop):
    size = 8 << 20
    blob = shop.run("git", "hash-object", "-w", "--stdin", input="x" * size).stdout.strip()
    rows = [f"100644 {blob}\t{number}.bin\n" for number in range(MAX_TREE_BYTES // size)]
    shop.run("git", "update-index", "--index-info", input="".join(rows[:-1]))
    assert shop.status("--staged").verdict == "STALE"
    shop.run("git", "update-index", "--index-info", input=rows[-1])
    commit = shop.git("commit-tree", "-p", "HEAD", "-m", "Large", shop.git("write-tree"))
    assert error_code(shop, "status", "--staged") == error_code(shop, "status", commit) == "tree-too-large"
    assert error_code(shop, "gate", "--base", "HEAD", "--head", commit) == "tree-too-large"


def test_a_stop_hook_answers_before_the_agent_gives_up(shop):
    assert shop.ohx("hook", "install", "--agent", "gemini").returncode == 0
    shop.replace(".gemini/settings.json", "3600000", "4500")
    shop.replace(*BUG).append("shop/__init__.py", "import time\n\ntime.sleep(60)")
    done = shop.ohx("hook", "run", "gemini", input="{}")
    (said,) = json.loads(done.stdout).values()
    assert done.returncode == 0 and "NOT verified" in said and "4.5 s" in said
