"""The published schemas, and the frozen sample that every version must open."""

import json
import re
import runpy
import shutil
from pathlib import Path

import jsonschema
import pytest

from ohx.store.migrations import read_evidence
from ohx.core.codec import decode, from_plain
from ohx.core.contract import Suite, Terms
from ohx.core.evidence import Evidence
from ohx.core.results import Run
from ohx.store.home import FORMAT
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
            validate("suite", json.loads(store.get(terms.suite)))
            suite = decode(store.get(terms.suite), Suite)
            assert suite.locked and all(store.get(suite.files[path].blob) for path in suite.locked)
            assert decode(store.get(terms.environment.manifest), dict[str, str])
        else:
            runs = read_evidence(record.body).runs
            assert runs and all(decode(store.get(run.results), Run).results for run in runs)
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
