"""What a reviewer is told of one real change, in each format."""

import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.support.project import BUG

CHANGE = """
    def shipping(weight):
        if weight > 30:
            # TODO: ask the carrier about freight
            raise ValueError(weight)
        return 5


    def label(name):
        return f"TODO: <script>{name}</script>"
    """
TESTS = """
    def test_shipping():
        assert prices.shipping(2) == 5


    def test_smoke():
        prices.shipping(3)
        assert True


    def test_two():
        assert prices.total(1, 2) == 2
    """


@pytest.fixture(scope="module")
def reviewed(locked_shop, tmp_path_factory):
    project = locked_shop.copy(tmp_path_factory.mktemp("review"))
    project.append("shop/prices.py", CHANGE).append("tests/test_prices.py", TESTS)
    project.commit("Add shipping\n\nRisk: the rate is a guess")
    assert project.verify().verdict == "READY"
    return project


def report(project, form):
    return project.ohx("report", "--format", form).stdout


def test_what_was_not_verified_is_exactly_this(reviewed):
    found = [
        (i["kind"], i["path"], i["line"], i["quote"])
        for i in json.loads(report(reviewed, "json"))["not_verified"]
    ]
    assert found == [
        ("lines-not-executed", "shop/prices.py", 12, ""),
        ("lines-not-executed", "shop/prices.py", 17, ""),
        ("function-without-test", "shop/prices.py", 16, ""),
        ("test-asserts-nothing", "tests/test_prices.py", 16, ""),
        ("test-passes-anyway", "tests/test_prices.py", 21, ""),
        ("shortcut-disclosed", "shop/prices.py", 11, "TODO: ask the carrier about freight"),
        ("shortcut-disclosed", None, None, "Risk: the rate is a guess"),
    ]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_the_sections_come_in_a_reviewers_order(reviewed, form):
    text = report(reviewed, form)
    titles = (
        "READY",
        "Changed lines that no test ran",
        "raise ValueError",
        "What was not verified",
        "What changed",
        "What was verified",
        "Yours to decide",
    )
    assert sorted(titles, key=text.index) == list(titles)


def test_each_claim_leads_to_its_recorded_run(reviewed):
    data, page = json.loads(report(reviewed, "json")), report(reviewed, "html")
    assert (
        {claim["run"] for claim in data["verified"]}
        == {run["name"] for run in data["runs"]}
        == {"locked", "own"}
    )
    assert "passed   tests/test_prices.py::test_smoke" in reviewed.ohx("report", "--run", "own").stdout
    assert set(re.findall(r'href="#([^"]+)', page)) <= set(re.findall(r'id="([^"]+)', page))
    assert not re.search(r"<script|src=|href=\"[^#]|url\(|@import", page)


def test_the_stop_hook_tells_the_person_what_was_not_verified(reviewed):
    reply = json.loads(reviewed.ohx("hook", "run", "claude", input="{}").stdout)
    assert "decision" not in reply and "2 changed lines that no test executed" in reply["systemMessage"]


def test_another_commit_of_the_tree_has_its_own_message(reviewed, tmp_path):
    project = reviewed.copy(tmp_path)
    project.git("commit", "--amend", "-qm", "Add shipping\n\nSkipped: returns")
    verdict = project.verify()
    assert verdict.data["reused"]
    assert [i["quote"] for i in verdict.data["not_verified"] if i["quote"] and not i["path"]] == [
        "Skipped: returns"
    ]


def test_a_blocked_change_in_junit_and_sarif_whatever_a_saved_report_says(shop):
    shop.replace(*BUG).verify()
    saved = shop.scratch / "report.xml"
    saved.write_text("<testsuites failures='0'/>")
    assert shop.ohx("report", "--format", "junit", "--out", saved).returncode == 10
    failing = [
        case.get("name")
        for case in ElementTree.parse(saved).iter("testcase")
        if case.find("failure") is not None
    ]
    assert failing == ["verdict", "test_dozen"]

    (run,) = json.loads(report(shop, "sarif"))["runs"]
    error = next(result for result in run["results"] if result["level"] == "error")
    assert error["ruleId"] == "test-failed"
    assert error["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "tests/test_prices.py"
    assert {result["ruleId"] for result in run["results"]} == {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("dark", [False, True])
def test_the_page_is_readable_in_a_browser(reviewed, tmp_path, dark):
    from PIL import Image

    reviewed.ohx("report", "--format", "html", "--out", tmp_path / "report.html")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    command += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [
        f"--user-data-dir={tmp_path}/profile",
        "--window-size=1000,1500",
        f"--screenshot={tmp_path}/page.png",
    ]
    subprocess.run(
        [*command, (tmp_path / "report.html").as_uri()], check=True, capture_output=True, timeout=120
    )
    picture = Image.open(tmp_path / "page.png").convert("L")
    shades = picture.histogram()
    assert (picture.getpixel((2, 2)) < 40) == dark
    assert sum(shades[200:] if dark else shades[:80]) > 3000  # the text stands out from it


def test_a_new_test_that_hangs_without_the_change_does_not_hold_up_the_verdict(make_locked):
    source = "import time\n\n\ndef wait(seconds):\n    time.sleep(seconds)\n    return True\n"
    tests = "from clock import wait\n\n\ndef test_wait():\n    assert wait(0) == 1\n"
    project = make_locked({"clock.py": source, "tests/test_clock.py": tests})
    project.replace("clock.py", "sleep(seconds)", "sleep(min(seconds, 0.01))")
    project.append("tests/test_clock.py", "def test_a_day():\n    assert wait(86400)\n")
    assert project.verify().verdict == "READY"
    assert [gap["kind"] for gap in json.loads(report(project, "json"))["not_verified"]] == ["test-not-tried"]
