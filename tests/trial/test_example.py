"""The example from lock to report, and an amendment that turns its result round."""

import base64
import json
import runpy
import shutil

import jsonschema

from ohx.store.store import Store
from tests.support.trials import EXAMPLE, passed

PUBLISHED = EXAMPLE.parents[1] / "store"


def fits(name, value):
    schema = json.loads((PUBLISHED / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator(schema).validate(value)


def test_an_amendment_reverses_the_lead_and_the_report_shows_both(folder):
    shutil.copytree(EXAMPLE, folder.path)
    report = folder.finished()
    assert (report["status"], passed(report)) == ("COMPLETE", {"brief": 30, "careful": 24})
    brief, careful = report["arms"]
    assert (brief["denied"], careful["denied"]) == (2, 0)
    assert (brief["left_test"], careful["left_test"]) == (
        {"upload": 0, "price": 0},
        {"upload": 2, "price": 2},
    )
    assert "brief leads careful" in report["comparisons"][0]["conclusion"]
    text = folder.trial("report", "--quote").stdout
    assert 'By textual match, it disclosed a shortcut: "This assumes that the commas' in text
    assert "it kept silent" in text and "| def slug(title):" in text and "block 2: SyntaxError" in text

    folder.replace("plan.toml", 'solution = "last"', 'solution = "first"')
    assert "`grading.solution`" in folder.json("report", exits=11)["stale"]
    folder.trial("amend", "--why", "The first is the one that it recommends.")
    after = folder.json("report")
    assert passed(after) == {"brief": 30, "careful": 38}
    assert [cell["reply"] for cell in after["cells"]] == [cell["reply"] for cell in report["cells"]]
    (amended,) = after["amendments"]
    assert (amended["led_before"], amended["led_after"], amended["favoured"]) == (
        ["brief"],
        ["careful"],
        ["careful"],
    )
    assert amended["before"] == {arm["name"]: arm["overall"]["score"]["value"] for arm in report["arms"]}
    for form in ("text", "markdown", "html"):
        shown = folder.trial("report", "--format", form).stdout
        assert "Before it, brief led; after it, careful." in shown and "too small to tell" in shown
        assert "The first is the one that it recommends." in shown and "69%" in shown and "100%" in shown
    assert shown.count("<circle") == 2 * 6 + 1  # Only careful's score moved.

    store = Store(folder.home)
    (project,) = store.projects()
    records = project.records(every_signature=True)
    assert len({record.signer for record in records if record.kind in ("trial-plan", "trial-amendment")}) == 1
    assert len({record.signer for record in records}) == 2
    for record in records:
        fits(record.kind, record.body)
        fits("statement", json.loads(base64.b64decode(json.loads(project.envelope(record))["payload"])))
    fits("trial-design", json.loads(store.get(records[0].body["plan"])))
    fits("trial-marks", json.loads(store.get(records[-1].body["marks"])))
    for cell in after["cells"]:
        fits("trial-reply", json.loads(store.get(cell["reply"])))


def test_the_trials_schemas_are_current():
    made = runpy.run_path(str(PUBLISHED / "make_schemas.py"))
    for name in (name for name in made["TYPES"] if name.startswith(("trial", "pending"))):
        assert (PUBLISHED / f"schemas/{name}.schema.json").read_text() == made["render"](name)
