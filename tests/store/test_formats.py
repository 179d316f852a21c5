"""The published schemas, and the frozen sample that every version must open."""

import json
import re
import runpy
import shutil
from pathlib import Path

import jsonschema
import pytest

from ohx.core.codec import decode, encode, from_plain
from ohx.core.contract import Terms
from ohx.core.results import TestId
from ohx.store.home import FORMAT
from ohx.store.migrations import read_evidence, read_inventory, read_session
from ohx.store.store import Store
from tests.support.project import BUG, Project

PUBLISHED = Path(__file__).parents[2] / "store"


def validate(name, value):
    jsonschema.validate(value, json.loads((PUBLISHED / f"schemas/{name}.schema.json").read_text()))


def open_whole(home):
    """Checks, validates and decodes every record, and what it points to."""
    store = Store(home)
    (project,) = store.projects()
    records = project.records(every_signature=True)
    for record in records:
        validate(record.kind, record.body)
        if record.kind == "contract":
            terms = from_plain(record.body, Terms)
            inventory = read_inventory(store.get(terms.suite), terms)
            validate("suite", json.loads(encode(inventory)))
            baseline = inventory.baselines["pytest"]
            assert baseline.locked and all(store.get(inventory.files[path].blob) for path in baseline.locked)
            assert len(baseline.protected()) == terms.protected
            assert decode(store.get(terms.environment.manifest), dict[str, str])
        else:
            runs = read_evidence(record.body).runs
            assert runs and all(read_session(store.get(run.results)).results for run in runs)
    return records


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, tmp_path, venv):
    folder, project = PUBLISHED / f"samples/{request.param}", Project(tmp_path, venv)
    shutil.copytree(folder / "store", project.home)
    for path in (project.home / "keys", *project.home.glob("keys/*")):
        path.chmod(0o700 if path.is_dir() else 0o600)  # git keeps no such modes
    project.git("clone", "-q", folder / "repository.bundle", project.root, cwd=tmp_path)
    return project


@pytest.mark.parametrize("name", ["contract", "evidence", "suite", "run", "trace"])
def test_the_schemas_are_current(name):
    render = runpy.run_path(str(PUBLISHED / "make_schemas.py"))["render"]
    published = json.loads((PUBLISHED / f"schemas/{name}.schema.json").read_text())
    assert published == json.loads(render(name)), "run store/make_schemas.py"
    with pytest.raises(jsonschema.ValidationError):
        validate(name, {})


def test_new_records_fit_the_schemas(shop):
    assert shop.replace(*BUG).verify().verdict == "BLOCKED"
    assert [record.kind for record in open_whole(shop.home)] == ["contract", "evidence"]


def test_the_sample_opens_whole(sample):
    records = open_whole(sample.home)
    check = json.loads(sample.ohx("store", "check", "--json").stdout)
    assert (check["ok"], check["records"]) == (True, len(records))
    log = json.loads(sample.ohx("log", "--json").stdout)["records"]
    story = [entry.get("verdict", entry["action"]) for entry in reversed(log)]
    assert story == ["locked", "READY", "BLOCKED", "accepted", "READY", "READY"]
    assert "test_three" in sample.ohx("log").stdout


def test_the_sample_is_small_and_names_only_neutral_paths(sample):
    blobs = [file.read_text() for file in sample.home.glob("blobs/*/*")]
    text = " ".join([*blobs, *(json.dumps(record.body) for record in open_whole(sample.home))])
    paths = set(re.findall(r"""(?<![\w./*-])/[a-z]+/[\w.-]+""", text))
    assert paths and not {path for path in paths if not path.startswith(("/tmp/", "/usr/"))}
    assert len(text) < 200_000


def test_the_first_new_record_raises_the_format(sample):
    released = (sample.home / "format").read_text()
    assert sample.ohx("log").returncode == 0 and (sample.home / "format").read_text() == released
    assert sample.verify().data["record"]
    assert (sample.home / "format").read_text() == f"{FORMAT}\n"


def test_format_1_keeps_its_ids_and_its_gaps():
    ids = ["a.py::T::t[x::y] / subtest[i=[1]]", "a.py::t", "a.py", "a case [1]"]
    old = {"results": [{"id": text, "file": "a.py", "outcome": "passed"} for text in ids]}
    results = read_session(json.dumps(old).encode()).results
    assert [result.id for result in results] == ids
    assert results[0].test == TestId("a.py::", "T::t", "[x::y]", "i=[1]")

    place = {"path": "a.py", "line": 2, "end": 3, "name": "f"}
    said = {"text": "TODO", "path": None, "line": None, "commit": "c" * 40}
    review = dict.fromkeys(("unexecuted", "untested", "hollow", "indifferent"), (place,)) | {
        "disclosures": [said]
    }
    key = dict.fromkeys(("content", "contract", "environment", "ohx"), "")
    body = {"verdict": "READY", "key": key, "sandbox": {"name": "none"}, "findings": [], "review": review}
    assert [gap.kind for gap in read_evidence(body).gaps] == [
        "lines-not-executed",
        "function-without-test",
        "test-asserts-nothing",
        "test-passes-anyway",
        "shortcut-disclosed",
    ]
