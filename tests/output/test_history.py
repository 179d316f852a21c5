"""The summary of `ohx history` and its views. The replays are made up, so no test is run."""

import json
import tomllib
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from ohx.cli import history as cli
from ohx.core import rules
from ohx.core.contract import Unprotected
from ohx.core.errors import SetupError
from ohx.core.evidence import Confinement, Evidence, Key
from ohx.core.hints import Hint, Setting
from ohx.core.proof import NewTest, Proof
from ohx.core.replay import Replayed, summarise
from ohx.core.report import Report
from ohx.core.review import Review
from ohx.gate import history as gate
from ohx.gate.merges import Judged
from ohx.output.history import data, page, text

HOSTILE = "<script>alert(1)</script>\x1b[2J"
FAILED, NOT_RUN = rules.TEST_FAILED.finding(HOSTILE), rules.TEST_NOT_RUN.finding("It is gone")
SUGGESTED = (
    Setting("lend", ("a",)),
    Setting("lend", ('b"c',)),
    Setting("services.db", value='{ kind = "redis" }'),
)


def replayed(name, verdict, *findings, standings=None, gaps=(), unprotected=()):
    tests = tuple(NewTest(f"test_{n}", "t.py", n, each) for n, each in enumerate(standings or ()))
    review = Review(proof=Proof(code_changed=standings is not None, tests=tests))
    key, sandbox = Key("", "", "", ""), Confinement("bubblewrap")
    evidence = Evidence(
        verdict=verdict, key=key, sandbox=sandbox, findings=findings, gaps=gaps, review=review
    )
    report = Report(
        verdict=verdict,
        commit=name,
        tree="",
        contract="",
        findings=findings,
        evidence=evidence,
        unprotected=unprotected,
    )
    terms = SimpleNamespace(
        commit="0" * 40,
        protected=5,
        hints=(HOSTILE, "0"),
        suggested=[Hint(str(n), each) for n, each in enumerate(SUGGESTED)],
    )
    return Replayed(name * 40, "0" * 40, HOSTILE + " long" * 20, report=report, terms=terms)


SKIPS = [Unprotected(f"t.py::skip[{n}]", "skipped", "needs a screen") for n in range(69)]
COMMITS = [
    Replayed("a" * 40, "b" * 40, "Old", refusal=SetupError("no-tests", HOSTILE, "Add a test.")),
    replayed(
        "b",
        "READY",
        standings=["wrong-answer", "passes-anyway"],
        gaps=(
            rules.LINES_NOT_EXECUTED.gap("", HOSTILE, 4, end=6),
            rules.FUNCTION_WITHOUT_TEST.gap("", "a.py", 1),
        ),
        unprotected=(*SKIPS, Unprotected(HOSTILE, "failed", HOSTILE)),
    ),
    replayed(
        "c", "BLOCKED", NOT_RUN, NOT_RUN, rules.TEST_FLAKY.finding("Only a note"), standings=["passes-anyway"]
    ),
    replayed("d", "BLOCKED", NOT_RUN, FAILED),
    replayed("e", "INVALID", FAILED, rules.WRONG_TREE.finding("Elsewhere"), standings=["wrong-answer"]),
]
SUMMARY = summarise(COMMITS, len(COMMITS), uses_ohx=False)


def test_the_summary_tells_approvals_from_fixes_and_from_what_was_not_judged():
    found = json.loads(data.render(SUMMARY, COMMITS))["summary"]
    assert [found[key] for key in ("ready", "needs_approval", "blocked", "not_judged")] == [1, 1, 1, 2]
    assert [(stop["rule"], len(stop["commits"]), stop["approvable"]) for stop in found["stops"]] == [
        ("test-failed", 1, False),
        ("test-not-run", 2, True),
    ]
    assert [group["code"] for group in found["unjudged"]] == ["no-tests", "wrong-tree"]
    assert (found["proofs"], found["proving_tests"], found["new_tests"]) == ({"partly": 1, "no": 1}, 1, 3)
    assert (found["lines_not_run"], found["hints"]) == ({HOSTILE: 3}, [HOSTILE])
    assert [(group["reason"], len(group["tests"])) for group in found["unprotected"]] == [
        ("failed", 1),
        ("skipped", 69),
    ]


def test_the_text_fits_80_columns_and_its_settings_can_be_pasted():
    rows = [text.row(each, False, 80) for each in COMMITS]
    said = click.unstyle("\n".join([*rows, text.summary(SUMMARY, COMMITS, 80)]))
    assert max(map(len, said.splitlines())) <= 80
    assert said.count("needs a screen") == 1 and "evidence" not in said and "\\x1b[2J" in said
    pasted = tomllib.loads("\n".join(line for line in said.splitlines() if " = " in line))
    assert pasted == {"lend": ["a", 'b"c'], "services": {"db": {"kind": "redis"}}}


def test_the_page_has_a_plot_and_escapes_what_users_wrote():
    said = page.render(SUMMARY, COMMITS, HOSTILE)
    assert said.partition("<svg")[2].partition("</svg>")[0].count("<a href=") == len(COMMITS)
    assert "&lt;script&gt;" in said and not any(word in said for word in ("<script", "\x1b", "src=", "://"))


@pytest.fixture
def history(shop, monkeypatch):
    """Runs the command on three commits. Each argument is a verdict, or an error that judging raises."""
    for number in range(3):
        shop.write({"README": str(number)}).commit()
    monkeypatch.chdir(shop.root)
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    monkeypatch.setattr(gate, "choose_sandbox", lambda name: None)

    def run(arguments, *outcomes):
        waiting = list(outcomes)

        def judge(*_, **__):
            if isinstance(outcome := waiting.pop(0), BaseException):
                raise outcome
            return Judged(replayed("a", outcome).report, None)

        monkeypatch.setattr(gate, "judge_merge", judge)
        return CliRunner().invoke(cli.command, ["--last", "3", *arguments], standalone_mode=False)

    return run


def test_a_crash_or_an_interruption_loses_no_other_commit(history, tmp_path):
    found = json.loads(history(["--json"], KeyError("x"), SetupError("no-tests", "", ""), "READY").stdout)
    assert [each["error"] and each["error"]["code"] for each in found["commits"]] == [
        "replay-crashed",
        "no-tests",
        None,
    ]
    done = history(["--out", str(out := tmp_path / "h.html")], "READY", KeyboardInterrupt())
    assert isinstance(done.exception, click.Abort)
    assert all("Interrupted after 1 of 3 commits" in said for said in (done.stdout, out.read_text()))
    assert "<svg" in out.read_text()
    # Both are refused before anything is judged.
    assert history(["--out", str(tmp_path / "absent/h.html")]).exception.code == "out-unwritable"
    assert history(["--json", "--format", "html"]).exception.code == "usage"


def test_with_no_init_it_gives_the_settings_that_the_tests_lacked(make_project):
    tests = """
        import os
        def test_plain(): assert os.sep
        def test_region(): assert os.environ["SHOP_REGION"]
        def test_rate(): assert open("rate.txt").read()
        """
    project = make_project({"test_shop.py": tests, ".gitignore": "rate.txt\n"})
    project.variables |= {"SHOP_REGION": "dummy", "UNRELATED": "dummy"}
    project.write({"rate.txt": "3", "README": "Read me."}).commit()
    said = project.ohx("history").stdout
    assert "passed 1 of 1 commit" in said and "could not protect: 2 of 3" in said
    assert '  lend = ["rate.txt"]\n  pass_env = ["SHOP_REGION"]\n' in said
    assert "evidence" not in said and "dummy" not in said
