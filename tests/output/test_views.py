"""Every view of a report whose every untrusted field is hostile."""

import json
import re
from xml.etree import ElementTree

import click
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from ohx.core.contract import Unprotected
from ohx.core.evidence import Confinement, Evidence, Key, RecordedRun, Tally
from ohx.core.excuses import Excusal, Relabelled
from ohx.core.findings import Finding
from ohx.core.report import Recorded, Replacement, Report
from ohx.core.results import Result, Session, TestId
from ohx.core.review import Behaviour, FileChange, Review, Score, TaskResult
from ohx.core.rules import FUNCTION_WITHOUT_TEST, MORE_FINDINGS
from ohx.core.settings import Quarantine
from ohx.core.shortcuts import disclosed
from ohx.output import html, junit, markdown, sarif, terminal
from ohx.output import json as json_view
from ohx.output.wrapping import wrapped

HOSTILE = "\x1b[2J\r\n::error::x ##[group] <img src=x> ``` [a](b) ![c](d) \u202e\udc80\n# READY"
RECORDED = Recorded(
    {"locked": (Session((Result(TestId("", HOSTILE), HOSTILE, "failed", 1, HOSTILE),)), HOSTILE)},
    {HOSTILE: f"@@ -1 +3 @@\n+{HOSTILE}"},
)


def report(text, findings=None):
    finding = Finding(
        rule="test-failed", path=text, line=3, message=text, remedy=text, detail=text, test=text
    )
    findings = findings or (finding,)
    evidence = Evidence(
        verdict="BLOCKED",
        key=Key("", "", "", ""),
        sandbox=Confinement("landlock", gaps=(text,)),
        findings=findings,
        gaps=(FUNCTION_WITHOUT_TEST.gap(text, text, 3), disclosed("in a comment", text, text, 3)),
        excusals=(Excusal(text, Relabelled(text)),),
        tally=Tally(2, 1),
        runs=(RecordedRun("locked", "", ""),),
        review=Review(
            tasks=(TaskResult(id=text, title=text, summary=text, hidden=Score(0, 1)),),
            files=(FileChange(text, "added", "source", 1, 0),),
        ),
    )
    return Report(
        verdict="BLOCKED",
        commit="c" * 40,
        tree="a" * 40,
        revision=text,
        contract="b" * 64,
        findings=findings,
        evidence=evidence,
        unprotected=(Unprotected(text, "failed", text),),
        quarantine=(Quarantine(text, reason=text),),
        replacements=(Replacement("d" * 64, "2020-01-01T00:00:00Z", text, (text,)),),
    )


VIEWS = {
    "brief": lambda report: terminal.render(report, brief=True),
    "text": lambda report: terminal.render(report, brief=False),
    "markdown": markdown.render,
    "json": json_view.render,
    "sarif": sarif.render,
    "junit": lambda report: junit.render(report, RECORDED),
    "html": lambda report: html.render(report, RECORDED),
}


@pytest.mark.parametrize("view", VIEWS)
def test_no_view_passes_on_a_control_character_or_a_command(view):
    shown = re.sub(r"\x1b\[\d+m", "", VIEWS[view](report(HOSTILE)))
    assert "img src" in shown
    assert shown.replace("\n", "").isprintable()
    assert not re.search(r"(?m)^\s*::|##\[", shown)
    assert view not in ("html", "junit") or "<img" not in shown


def test_hostile_text_adds_no_element_to_the_page():
    def elements(text):
        return re.findall(r"<(\w+)", MarkdownIt("commonmark").render(markdown.render(report(text))))

    assert elements(HOSTILE) == elements("plain")


def test_json_keeps_hostile_text_exactly():
    finding = json.loads(json_view.render(report(HOSTILE)))["findings"][0]
    assert finding["path"] == finding["message"] == HOSTILE


def failures(number, **more):
    return [
        Finding(
            rule="test-failed",
            path="t.py",
            test=f"t.py::test_{n}",
            message=f"t.py::test_{n} fails",
            detail=f"E   assert {n} == {n + 1}\n" * 50,
            **more,
        )
        for n in range(number)
    ]


def plain(findings=(), **evidence):
    whole = report("plain", tuple(findings))
    return replace(whole, evidence=replace(whole.evidence, **evidence))


def shown(view, report):
    return click.unstyle(VIEWS[view](report))


def test_a_brief_report_stays_short_and_shows_each_kind_of_finding():
    other = replace(failures(1)[0], detail="E   KeyError: 'rate'")
    many = plain([*failures(99), other, Finding(rule="test-edited", path="u.py", line=7, message="m")])
    brief = shown("brief", many)
    assert len(brief.splitlines()) <= 30
    assert "test-edited  u.py:7" in brief and "And 98 more like it" in brief and "KeyError" in brief
    assert brief.count("ohx explain test-failed") == 1


@pytest.mark.parametrize("view", ["text", "markdown", "html"])
def test_a_group_names_everything_that_an_approval_lifts(view):
    text = shown(view, plain(failures(70, approvable=True))).replace("&#95;", "_")
    assert "69 more like it" in text and all(f"test_{n}" in text for n in range(70))


def test_only_a_change_that_approval_alone_would_free_is_said_to_need_it():
    liftable = failures(2, approvable=True)
    brief = shown("brief", plain(liftable))
    assert brief.startswith("BLOCKED  needs approval for 2 findings") and "fix the above" not in brief
    assert shown("brief", plain([*liftable, *failures(1)])).startswith("BLOCKED  3 blocking findings")


@pytest.mark.parametrize("view", ["brief", "text", "markdown", "html"])
def test_what_is_old_is_said_once(view):
    skips = tuple(Unprotected(f"t.py::test_{n}", "skipped", "needs a GPU") for n in range(69))
    lost = (Replacement("d" * 64, "2020-01-01T00:00:00Z", "Ann", ("an old loss",)),)
    text = shown(view, replace(plain(), unprotected=skips, replacements=lost))
    assert text.count("needs a GPU") <= 1 and "an old loss" not in text
    assert "69 tests not protected" in text and "Ann gave up protection on 2020-01-01" in text


def test_a_failure_of_the_owners_copy_alone_is_not_counted_as_a_pass():
    runs = (RecordedRun("locked", "", ""), RecordedRun("owner-locked", "", ""))
    brief = shown("brief", plain(failures(1), tally=Tally(2, 2), runs=runs))
    assert "1 locked test did not pass in the owner's copy" in brief and "2 of 2" not in brief
    edited = [Finding(rule="test-edited", message="m")]
    assert "2 of 2 locked tests passed" in shown("brief", plain(edited, tally=Tally(2, 2), runs=runs))


def test_junit_fails_what_a_full_record_has_no_finding_for():
    results = tuple(Result(TestId("t.py", name), "t.py", "failed", 1, "") for name in ("cut", "old"))
    recorded, old = Recorded({"locked": (Session(results), "")}), Unprotected(results[1].id, "failed", "")

    def failing(findings):
        root = ElementTree.fromstring(junit.render(replace(plain(findings), unprotected=(old,)), recorded))
        return [case.find("failure") is not None for case in root.find("*[@name='locked']")]

    assert failing([MORE_FINDINGS.finding("1 more")]) == [True, False]
    assert failing(failures(1)) == [False, False]


def test_a_run_says_when_a_failure_in_its_output_is_the_control():
    run = Session((), sentinel="failed")
    assert "own control" in terminal.render_run(run, "..F")
    assert "own control" in html.render(plain(), Recorded({"locked": (run, "..F")}))
    assert "own control" not in terminal.render_run(Session(()), "..F")


def test_prose_is_wrapped_and_a_command_stays_whole():
    command = "`ohx approve-tests 0123456789 --base abcdef0123`"
    text = f"{click.style('Next:', bold=True)} the owner runs {command}, if so.\n    | {'READY ' * 20}"
    first, second, *rest = click.unstyle(wrapped(text, 60)).splitlines()
    assert (first, second) == ("Next: the owner runs", f"  {command}, if so.")
    assert len(rest) == 3 and all(line.startswith("    | READY") and len(line) <= 60 for line in rest)
    assert wrapped(text, None) == text


def test_one_call_stands_for_those_with_the_same_new_answer():
    rows = (
        *(Behaviour(f"fee({n})", str(n), "raises KeyError") for n in range(9)),
        Behaviour("fee(50)", "5", "0"),
    )
    ready = replace(plain(review=Review(behaviour=rows)), verdict="READY", findings=())
    brief = shown("brief", ready)
    assert brief.count("raises KeyError") == 1 and "fee(50): 5 -> 0" in brief and "8 more" in brief
    assert shown("text", ready).count("raises KeyError") == 9


@pytest.mark.parametrize("view", ["brief", "text", "markdown", "html"])
def test_a_note_about_the_base_follows_what_the_change_did(view):
    old, new = (
        Finding(rule=rule, severity="note", message=message)
        for rule, message in (("set-up-hint", "Lend a file"), ("file-absent", "Seen in this change"))
    )
    text = VIEWS[view](report("x", (old, new)))
    assert text.count("Lend a file") == 1 and text.index("Seen in this change") < text.index("Lend a file")
