"""Every view of a report whose every untrusted field is hostile."""

import json
import re

import click
import pytest
from markdown_it import MarkdownIt

from ohx.core.contract import Unprotected
from ohx.core.evidence import Confinement, Evidence, Key, RecordedRun, Tally
from ohx.core.excuses import Excusal, Relabelled
from ohx.core.findings import Finding
from ohx.core.report import Recorded, Replacement, Report
from ohx.core.results import Result, Session, TestId
from ohx.core.review import FileChange, Review, Score, TaskResult
from ohx.core.rules import FUNCTION_WITHOUT_TEST
from ohx.core.settings import Quarantine
from ohx.core.shortcuts import disclosed
from ohx.output import html, junit, markdown, sarif, terminal
from ohx.output import json as json_view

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


def test_a_brief_report_stays_short_and_shows_each_kind_of_finding():
    failures = [
        Finding(rule="test-failed", path="t.py", line=n, message="m", detail="E\n" * 50) for n in range(99)
    ]
    many = report("plain", (*failures, Finding(rule="test-edited", path="u.py", line=7, message="m")))
    brief = click.unstyle(terminal.render(many, brief=True))
    assert len(brief.splitlines()) <= 40
    assert "test-edited  u.py:7" in brief and "96 more findings" in brief
    assert terminal.render(many, brief=False).count("test-failed") == 99
