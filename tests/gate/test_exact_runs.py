"""Where a merge is decided nothing is split or spared, and evidence holds only for what it was made with."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import ohx
from tests.support.project import HARMLESS, SHOP

TEST = "import time\nimport lib\n\n\ndef test_it():\n    time.sleep({})\n    assert lib.{}() == 1\n"
# State inside a compiled module is beyond what ohx can compare between shards.
HIDDEN_STATE = {
    "lib.py": """
        import csv
        import warnings


        def first():
            return 1


        def second():
            return len(next(csv.reader(["a long field"])))
        """,
    "tests/test_a.py": TEST.format(1.3, "first"),  # That is slow enough for two shards.
    "tests/test_b.py": TEST.format(0, "second"),
}


def gate(project, *options):
    project.git("checkout", "-q", "-B", "work")
    project.commit()
    project.git("checkout", "-q", "main")
    return project.judged("gate", "--base", "main", "--head", "work", *options)


def test_a_merge_is_decided_in_one_process_and_never_by_a_split_run(make_project):
    project = make_project(HIDDEN_STATE).replace(
        "lib.py", "return 1", "csv.field_size_limit(4)\n    return 1"
    )
    split = gate(project, "--jobs", "2")
    assert (split.verdict, split.data["exact"]) == ("READY", False), "the control: shards miss this"
    whole = project.judged("gate", "--base", "main", "--head", "work")
    assert (whole.rules, whole.data["exact"], whole.data["reused"]) == ({"test-failed"}, True, False)


def test_a_merge_takes_over_no_earlier_run_but_verify_does(shop):
    shop.append(".gitignore", "dist/")
    quick = shop.verify().data
    assert quick["carried_from"] and not quick["exact"]
    exact = gate(shop).data
    assert (exact["verdict"], exact["carried_from"], exact["exact"]) == ("READY", None, True)
    assert shop.judged("gate", "--base", "main", "--head", "work").data["reused"]


def test_a_server_does_not_rest_on_a_quick_run(shop):
    commit = shop.append(".gitignore", "dist/").commit()
    assert shop.verify().data["carried_from"]
    done = shop.ohx("hook", "run", "pre-receive", input=f"{'0' * 40} {commit} refs/heads/main\n")
    assert (done.returncode, shop.status().data["exact"], shop.status().data["carried_from"]) == (
        0,
        True,
        None,
    )


def test_a_suite_with_a_limit_on_the_whole_session_is_not_split(make_locked):
    project = make_locked(HIDDEN_STATE | {"pytest.ini": "[pytest]\nmax_warnings = 1\n"})
    project.replace("lib.py", "return 1", "warnings.warn('old')\n    return 1")
    assert project.verify("--jobs", "2").verdict == "READY"
    project.replace("lib.py", "return len", "warnings.warn('older')\n    return len")
    assert project.verify("--jobs", "2").rules == {"session-failed"}


@pytest.mark.parametrize(
    ("start", "statement"),
    [
        ("import logging", "logging.getLogger('shop').setLevel(40)"),
        ("import argparse\nPARSER = argparse.ArgumentParser()", "PARSER.set_defaults(level=40)"),
    ],
)
def test_a_setting_left_in_a_librarys_object_is_seen_between_shards(
    make_locked, failing_in, start, statement
):
    reads = "logging.getLogger('shop').level" if "logging" in start else "PARSER.get_default('level')"
    source = f"{start}\n\n\ndef first():\n    return 1\n\n\ndef second():\n    return {reads} or 1\n"
    project = make_locked(HIDDEN_STATE | {"lib.py": source})
    assert failing_in(project.replace("lib.py", "return 1", f"{statement}\n    return 1")) == {
        "tests/test_b.py"
    }


def test_evidence_holds_for_the_values_of_passed_variables_and_never_shows_them(make_locked, tmp_path):
    test = "import os\n\n\ndef test_rate():\n    assert os.environ['RATE'].startswith('five')\n"
    files = SHOP | {"ohx.toml": 'pass_env = ["RATE"]', "tests/test_rate.py": test}
    project = make_locked(files, RATE="five-dummy").replace(*HARMLESS)
    assert project.verify().verdict == "READY"
    project.variables["UNRELATED"] = "1"
    assert project.verify().data["reused"]
    exported = project.ohx("evidence", "export", "--out", tmp_path / "evidence.json")
    assert exported.returncode == 0 and "five-dummy" not in (tmp_path / "evidence.json").read_text()
    project.variables["RATE"] = "seven"
    assert "a variable of `pass_env`" in project.status().finding("no-evidence")["message"]
    assert project.verify().rules == {"baseline-outdated"}


def test_the_digest_of_a_variable_differs_between_stores(tmp_path, monkeypatch):
    from ohx.gate.identity import variables_digest
    from ohx.store.store import Store

    monkeypatch.setenv("RATE", "5")
    one, other = (Store(tmp_path / name) for name in "ab")
    assert (
        variables_digest(one, ["RATE"])
        == variables_digest(one, ["RATE"])
        != variables_digest(other, ["RATE"])
    )


@pytest.mark.parametrize("edited", ["core/verdict.py", "suites/node/probe/guard.cjs"])
def test_evidence_holds_for_ohxs_code_wherever_it_is_installed(shop, tmp_path, edited):
    shutil.copytree(Path(ohx.__file__).parent, tmp_path / "elsewhere/ohx")
    assert shop.verify().verdict == "READY"
    shop.variables["PYTHONPATH"] = str(tmp_path / "elsewhere")

    def copy(command):
        return json.loads(shop.run(sys.executable, "-P", "-m", "ohx", command, "--json").stdout)

    assert copy("verify")["reused"]
    with (tmp_path / "elsewhere/ohx" / edited).open("a") as file:
        file.write("\n")
    assert copy("status")["verdict"] == "STALE"
    again = copy("verify")
    assert (again["verdict"], again["reused"]) == ("READY", False)
