"""What a change does to task files, and which commit a claim is judged against. No test runs."""

from types import SimpleNamespace as Fake

import pytest

from ohx.agent.policy import Policy
from ohx.agent.reach import reach_in
from ohx.checks.open_tasks import awaits_its_task, claimed_tasks, open_tasks, task_findings
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED
from ohx.core.change import Change
from ohx.core.codec import encode
from ohx.core.contract import Agreement, Inventory, Layout
from ohx.core.errors import SetupError
from ohx.core.results import Result
from ohx.core.tasks import Part, ReplacedTest, Task, TaskTests
from ohx.core.tree import FILE, Entry, LockedFile, Revision
from ohx.gate.claim_origins import Origin, as_of, origin_of, revised_since, was_written_since
from ohx.gate.claim_runs import AllTasks, Claim, Claims
from ohx.gate.context import Context
from ohx.gate.hidden_places import out_of_sight, tasks_of
from ohx.gate.task_runs import git_id
from ohx.git.repository import Repository
from ohx.store.contracts import load_contract
from ohx.suites.pytest.ids import parse_id
from tests.support.project import BUG, Project

PATH, TESTS = ".ohx/tasks/triple.toml", "tests/test_shop.py"
TASK = b'title = "Triple"\nacceptance = ["tests/test_shop.py::test_triple"]\ncases = ["triple.jsonl"]\n'
TEST = b"def test_triple():\n    assert triple(2) == 6\n"
BUNDLED = ".ohx/tasks/triple/test_more.py"
BASE = {PATH: TASK, TESTS: TEST, BUNDLED: TEST, ".ohx/tasks/broken.toml": b"title ="}


class Terms:
    layout = Layout(folder="", pytest_config=None, import_roots=(), own_names=())

    def __init__(self, commit):
        self.commit = commit


def change_of(edits, base=BASE, commit=""):
    after = {path: content for path, content in (base | edits).items() if content is not None}
    blobs = {git_id(content): content for content in (*base.values(), *after.values())}
    files = {path: LockedFile(FILE, git_id(content), None) for path, content in base.items()}
    candidate = Revision(None, "", "", {path: Entry(FILE, git_id(text)) for path, text in after.items()})
    contract = Agreement(Terms(commit), Inventory(files=files, baselines={}))
    return Change(contract, candidate, lambda source: blobs[source.oid])


@pytest.mark.parametrize(
    ("edits", "claims", "said"),
    [
        ({"shop.py": b""}, [], None),
        ({PATH: None, BUNDLED: None, TESTS: TEST + b"    assert triple(0) == 0\n"}, [PATH], None),
        ({TESTS: b"@mark\n" + TEST.replace(b"==", b" == ") + b"def test_other(): pass"}, [], None),
        ({TESTS: TEST.replace(b"== 6", b"or 1")}, [], "test_triple was changed"),
        ({TESTS: None}, [], "test_triple was changed"),
        ({"triple.jsonl": b""}, [], "holds the cases"),
        ({BUNDLED: b""}, [], "among the tasks"),
        ({PATH: TASK + b"special_cases = true\n"}, [], "It allows special cases"),
        ({PATH: None, ".ohx/tasks/thrice.toml": TASK}, [], "was renamed"),
        ({PATH: None, ".ohx/tasks/cancelled/triple.toml": TASK}, [], "was cancelled"),
        ({PATH: None, ".ohx/tasks/next.toml": TASK.replace(b"Triple", b"Next")}, [PATH], "was added"),
    ],
)
def test_only_a_removal_claims_and_all_else_needs_approval(edits, claims, said):
    change = change_of(edits)
    assert [task.path for task in claimed_tasks(change)] == claims
    found = [(said in finding.message, finding.liftable) for finding in task_findings(change)]
    assert found == ([(True, True)] if said else [])


def test_a_rename_hides_no_edit():
    change = change_of({PATH: None, ".ohx/tasks/thrice.toml": TASK + b'replaces = ["tests/old.py::test_it"]'})
    renamed, edited = task_findings(change)
    assert "was renamed" in renamed.message and "It replaces tests/old.py::test_it" in edited.message
    assert not claimed_tasks(change)


def test_no_approval_adds_a_malformed_task():
    [finding] = task_findings(change_of({".ohx/tasks/next.toml": b'titel = "Next"'}))
    assert (finding.rule, finding.is_final) == ("task-broken", True) and "titel" in finding.message


def test_only_the_tests_of_an_open_task_are_expected_to_be_red():
    tasks = open_tasks(change_of({}))
    results = (
        Result(parse_id(f"{TESTS}::{name}"), TESTS, "failed") for name in ("test_triple", "test_triple2")
    )
    assert [awaits_its_task(tasks, result, is_file=False) for result in results] == [True, False]


def since(edits, then):
    """An origin with the files `then`, and a change whose base has since had these edits."""
    now = {path: content for path, content in (then | edits).items() if content is not None}
    earlier = change_of({path: then.get(path) for path in edits}, now)
    return Origin(earlier.candidate, earlier.candidate), earlier


@pytest.mark.parametrize(
    ("edits", "again"),
    [
        ({TESTS: TEST * 2}, None),
        ({BUNDLED: None}, None),
        ({BUNDLED: TEST * 2}, ((".ohx/tasks/triple",), ())),
        ({".ohx/tasks/triple/test_new.py": TEST}, ((".ohx/tasks/triple",), ())),
        ({"triple.jsonl": b"more"}, ((), ("triple.jsonl",))),
    ],
)
def test_a_bundle_or_cases_that_changed_are_also_required_as_they_are_now(edits, again):
    task = TASK.replace(b'["tests', b'[".ohx/tasks/triple", "tests')
    origin, change = since(edits, BASE | {PATH: task, "triple.jsonl": b""})
    wanted = revised_since(origin, change, open_tasks(change)[0])
    assert (wanted and (wanted.acceptance, wanted.cases)) == again


def test_a_task_replaces_no_test_that_was_written_since():
    origin, change = since({TESTS: TEST + b"def test_new(): pass", "tests/test_new.py": TEST}, BASE)
    tests = [(TESTS, "test_triple"), (TESTS, "test_new"), ("tests/test_new.py", "test_triple")]
    assert [was_written_since(origin, change, ReplacedTest(*each)) for each in tests] == [False, True, True]


@pytest.mark.parametrize("special_cases", [False, True])
def test_every_job_of_a_matrix_knows_that_a_task_allows_special_cases(special_cases):
    names = [f"{TESTS}::test_{name}" for name in ("red", "green", "other")]
    results = [Result(parse_id(name), TESTS, "passed") for name in names]
    store = Fake(get=lambda blob: encode(TaskTests({}, dict.fromkeys(names[:2], 1))))
    task = Task(
        id="triple", title="Triple", summary="", acceptance=Part((), "", 2), special_cases=special_cases
    )
    change = Fake(contract=Fake(terms=Fake(tasks=())))
    tasks = AllTasks(change, Claims([Claim(task, change)], run_here=False), store)
    first = Fake(
        suite=Fake(baseline=Fake(results=results[1:2])), locked=[Fake(session=Fake(results=results))]
    )
    findings = [ANSWER_HARD_CODED.finding("", test=name) for name in names]
    kept = tasks.findings_here(Fake(suites=[Fake(first=first)], findings=findings))
    assert [finding.test for finding in kept] == names[special_cases:]


def test_no_agent_and_no_run_at_locking_sees_what_a_task_file_keeps_apart(shop, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    secret, cases = shop.scratch / "secret", shop.scratch / "cases.jsonl"
    secret.mkdir()
    cases.touch()
    shop.write({PATH: f'title = "Triple"\nhidden = ["{secret}"]\ncases = ["{cases}"]\nhold_back = 1\n'})
    context = Context(shop.root)
    contract = load_contract(context.store, context.project().records())
    assert {secret, cases} <= set(reach_in(context, contract, Policy(), None).hidden)
    assert set(out_of_sight(context, tasks_of(context, context.repository.working(), ""))) == {secret, cases}


def test_the_origin_survives_renames_edits_and_putting_the_file_back(tmp_path):
    project = Project.create(tmp_path, {"shop.py": ""}, None)
    other, edited = ".ohx/tasks/thrice.toml", TASK + b"# Edited.\n"

    def origin(path, content, root=project.root):
        repository = Repository.open(root)
        change = change_of({path: None}, {path: content}, repository.resolve("HEAD"))
        found = origin_of(repository, change, claimed_tasks(change)[0])
        return found.added.commit, found.revised.commit

    added = project.write({PATH: TASK}).commit()
    project.write({PATH: None}).commit()
    reopened = project.write({PATH: TASK, "shop.py": "cheat = True"}).commit()
    assert origin(PATH, TASK) == (added, reopened)
    project.write({PATH: None, other: TASK}).commit()
    assert origin(other, TASK) == (added, reopened)
    revised = project.write({other: edited}).commit()
    project.write({"shop.py": ""}).commit()
    assert origin(other, edited) == (added, revised)

    project.git("clone", "-q", "--depth", "2", project.root.as_uri(), tmp_path / "shallow")
    with pytest.raises(SetupError) as refused:
        origin(other, edited, tmp_path / "shallow")
    assert refused.value.code == "shallow-clone"


def test_a_claims_base_has_the_source_of_the_addition_and_the_tests_of_the_last_edit(shop, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    added = shop.replace(*BUG).commit()
    revised = shop.write({BUG[0]: "cheat = True", "tests/conftest.py": "revised = True"}).commit()
    context = Context(shop.root)
    contract = load_contract(context.store, context.project().records())
    origin = Origin(*map(context.repository.commit, (added, revised)))
    then = as_of(origin, Change(contract, origin.revised, context.read), open_tasks(change_of({}))[0])
    assert then.files[BUG[0]].oid == origin.added.files[BUG[0]].oid != contract.files[BUG[0]].oid
    assert context.read(then.files["tests/conftest.py"]) == b"revised = True"
    assert contract.terms.bytecode and not then.terms.bytecode
