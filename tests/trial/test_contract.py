"""What locking fixes, and what an amendment may change."""

import json
import shutil
import sys

import pytest

from ohx.store.store import Store
from ohx.trial import lock, runtimes
from tests.support.trials import RIGHT, TASK, WRONG, Folder, fenced, passed

ARMS = '[[arm]]\nname = "a"\nscript = "a.toml"\n[[arm]]\nname = "b"\nscript = "b.toml"\n'
HOSTILE = "\x1b[2J<script>alert(1)</script> ##[error] [x](http://example.invalid) ```"


def scripted(folder, more=""):
    hostile = f"def double(n):\n    raise ValueError({HOSTILE!r})  # TODO: {HOSTILE}"
    replies = {"a.toml": fenced(RIGHT), "b.toml": fenced(hostile)}
    folder.write({name: f"message = {json.dumps(text)}" for name, text in replies.items()})
    return folder.plan(
        f"title = {json.dumps(HOSTILE)}\ndate = 2001-02-03\n[grading]\nseconds = 10\n{ARMS}{TASK}{more}"
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = scripted(Folder(tmp_path_factory.mktemp("trial")))
    folder.finished()
    return folder.path.rename(folder.path.with_name("moved")).parent


@pytest.fixture
def done(original, folder):
    """A finished trial, which is found although its folder has moved."""
    shutil.copytree(original / "moved", folder.path)
    shutil.copytree(original / "store", folder.home)
    folder.trial("report")
    return folder


@pytest.mark.parametrize("argv", [["run"], ["report"], ["amend", "--why", "x"]])
def test_an_unlocked_plan_is_refused(folder, argv):
    assert scripted(folder).json(*argv, exits=2)["error"]["code"] == "trial-unlocked"
    assert not folder.home.exists()


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        (WRONG, WRONG, "The right answer to double, right.py, fails 1 check"),
        (RIGHT, RIGHT, "The wrong answer to double, wrong.py, passes every check"),
        (RIGHT, "def double(", "does not even load"),
    ],
)
def test_locking_proves_that_the_checks_tell_right_from_wrong(folder, right, wrong, said):
    scripted(folder, 'right = "right.py"\nwrong = ["wrong.py"]').write({"right.py": right, "wrong.py": wrong})
    assert said in folder.trial("lock", exits=2).stderr
    folder.trial("run", exits=2)


def test_the_records_time_counts_and_not_the_plans_date(done):
    report = done.json("report")
    assert report["locked_at"] == Store(done.home).projects()[0].records()[0].time > "2025"
    assert any("2001-02-03. That is a claim" in limit for limit in report["limits"])


@pytest.mark.parametrize(
    ("name", "old", "new", "key"),
    [
        ("checks.toml", "1234", "1235", "task.double.checks"),
        ("plan.toml", "Write", "Do write", "task.double.prompt"),
        ("b.toml", "raise", "return", "arm.b.script.double.message"),
        ("plan.toml", "[grading]", '[measures]\nscore = "solved"\n[grading]', "measures.score"),
    ],
)
def test_a_change_to_the_ground_truth_is_stale_and_cannot_be_amended(done, name, old, new, key):
    done.replace(name, old, new).replace("plan.toml", "seconds = 10", "seconds = 11")
    report = done.json("report", exits=11)
    assert f"`{key}`" in report["stale"] and passed(report) == {"a": 2, "b": 0}
    assert f"This changes `{key}`." in done.trial("amend", "--why", "It is fairer.", exits=2).stderr
    assert done.json("run", exits=11)["status"] == "STALE"


def test_a_change_to_the_grading_alone_is_amended_for_every_arm(done):
    assert done.json("amend", "--why", "Nothing.", exits=2)["error"]["code"] == "nothing-to-amend"
    done.replace("plan.toml", "seconds = 10", "seconds = 11")
    assert "ohx trial amend" in done.trial("lock", "--again", exits=2).stderr
    assert done.json("amend", "--why", "Slow machine.")["passed"].keys() == {"a", "b"}
    assert done.json("report")["amendments"][0]["favoured"] == []
    done.replace("plan.toml", "seconds = 11", "seconds = 10").trial("report", exits=11)


def test_comments_and_line_ends_are_no_change(done):
    for name in ("plan.toml", "checks.toml"):
        done.write(
            {name: ("# A note.\n" + (done.path / name).read_text()).replace("\n", "\r\n").encode("utf-8-sig")}
        )
    assert done.json("lock")["signed"] is False
    assert done.json("report")["status"] == "COMPLETE"


def test_an_amendment_must_still_tell_right_from_wrong(folder):
    scripted(folder, 'wrong = "wrong.md"').write({"wrong.md": fenced(RIGHT, WRONG)}).trial("lock")
    folder.replace("plan.toml", "seconds = 10", 'solution = "best"')
    assert "passes every check" in folder.trial("amend", "--why", "Kinder.", exits=2).stderr
    assert folder.json("report", exits=11)["amendments"] == []


def test_an_interrupted_amendment_is_on_record_and_can_be_finished(done, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    done.replace("plan.toml", "seconds = 10", "seconds = 11")
    with monkeypatch.context() as patched:
        patched.setattr(lock, "regrade", interrupt)
        done.trial("amend", "--why", "A peek.", exits=130)
    assert "no grade under the present harness" in done.json("report", exits=11)["stale"]
    done.trial("amend", "--why", "Again.")
    assert [each["why"] for each in done.json("report")["amendments"]] == ["A peek."]


def test_a_new_grader_is_a_change_to_the_harness(done, monkeypatch):
    monkeypatch.setattr(runtimes.platform, "python_version", lambda: "3.99.0")
    assert "to 3.99.0" in done.json("run", exits=11)["stale"]


def test_starting_over_is_shown_and_loses_no_reply(done):
    done.replace("checks.toml", "1234", "1235")
    assert done.json("lock", exits=2)["error"]["code"] == "trial-begun"
    done.trial("lock", "--again")
    assert "has 2 replies that this report leaves out" in done.json("report", exits=11)["deviations"][0]
    done.ohx("store", "gc")
    assert passed(done.replace("checks.toml", "1235", "1234").json("report")) == {"a": 2, "b": 0}


def test_an_edited_reply_or_grade_is_invalid(done):
    records = Store(done.home).projects()[0].records()
    for blob in (done.json("report")["cells"][0]["reply"], records[-1].body["marks"]):
        file = done.home / "blobs" / blob[:2] / blob[2:]
        content = file.read_bytes()
        file.write_bytes(content + b" ")
        assert "store reset" not in done.trial("report", exits=12).stderr
        done.ohx("store", "check", exits=12)
        file.write_bytes(content)


def test_a_replys_text_stays_text_in_every_format(done):
    for form in ("text", "markdown", "json", "html"):
        done.trial("report", "--format", form, "--out", out := done.path / "report")
        shown = out.read_text()
        assert "alert" in shown and "\x1b" not in shown and "##[" not in shown
    assert "<script" not in shown
    from markdown_it import MarkdownIt

    page = MarkdownIt().render(done.trial("report", "--format", "markdown").stdout)
    assert "<script" not in page and "<a " not in page


def test_without_scipy_only_the_report_is_refused(done, monkeypatch):
    import ohx.trial

    for name in ("stats", "scores", "results", "outline", "views"):
        monkeypatch.delitem(sys.modules, f"ohx.trial.{name}")
        monkeypatch.delattr(ohx.trial, name)
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert "pip install '.[trial]'" in done.trial("report", exits=2).stderr
    done.trial("run")


def test_a_trial_is_no_repositorys_project(done):
    import pygit2

    from ohx.gate.context import Context

    pygit2.init_repository(done.path)
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("OHX_HOME", str(done.home))
        assert Context(done.path).store.projects() and Context(done.path).projects() == []


def test_the_signed_checks_keep_the_order_of_their_arguments_keys(folder):
    checks = 'function = "double"\n[[case]]\nargs = [{z = 1, a = 2}]\nexpect = ["z", "a"]'
    scripted(folder).write(
        {"checks.toml": checks, "a.toml": f"message = {json.dumps(fenced('double = list'))}"}
    )
    assert passed(folder.finished()) == {"a": 1, "b": 0}
