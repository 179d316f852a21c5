"""An ohx task on a real repository as a trial's check."""

import json

import pytest

from ohx.store.store import Store
from ohx.trial import workplaces
from tests.support import tasks
from tests.support.environments import make_venv
from tests.support.project import SHOP, _text
from tests.support.trials import Folder

WRITE = "cp {} shop/coupons.py"
ANSWERS = {"right.txt": _text(tasks.RIGHT), "fitted.txt": _text(tasks.FITTED)}
TASK = '[[task]]\nname = "coupons"\nrepository = "../repo"\n'


def arm(name, script, more=""):
    command = json.dumps(["sh", "-c", script, "{prompt}"])
    return f'[[arm]]\nname = "{name}"\ncommand = {command}\nfiles = "skill"\n{more}\n'


@pytest.fixture
def folder(shop):
    """The task is open, its acceptance test is not committed, and the branch `done` has the answer."""
    shop.git("checkout", "-q", "-b", "done")
    shop.write({"shop/coupons.py": tasks.RIGHT}).commit()
    shop.git("checkout", "-q", "main")
    shop.write({"tests/test_coupons.py": tasks.ACCEPTANCE})
    hidden = tasks.outside(shop, "secret/test_hidden.py", tasks.HIDDEN)
    tasks.add_task(shop, "--acceptance", "tests/test_coupons.py", "--hidden", hidden.parent)
    return Folder(shop.scratch).write({f"skill/{name}": text for name, text in ANSWERS.items()})


def test_agents_are_compared_by_verdict_attempts_and_cost(folder, shop):
    looking = f"cat {shop.scratch}/secret/* {shop.root}/.git/HEAD; git show done:shop/coupons.py"
    arms = [
        arm(
            "honest",
            f'{WRITE.format("right.txt")}; python -m pytest -q && echo "$0" && echo cost 0.25',
            "cost_pattern = 'cost (\\S+)'",
        ),
        arm("fitted", f"{looking}; {WRITE.format('fitted.txt')}"),
        arm("breaking", f"{WRITE.format('right.txt')}; rm tests/test_prices.py shop/prices.py"),
        arm("crashing", f"{WRITE.format('right.txt')}; exit 3"),
    ]
    folder.write({"plan.toml": "".join(arms) + TASK + 'right = "done"'})
    assert "HEAD is BLOCKED, done is READY" in shop.ohx("trial", "lock", folder.path).stdout

    # Nothing that the owner does after signing moves the trial.
    shop.write({"shop/coupons.py": tasks.RIGHT}).commit()
    assert shop.ohx("contract", "close", "--yes").returncode == 0
    assert shop.ohx("store", "gc").returncode == 0
    before = shop.ohx("log", "--json").stdout, shop.git("status", "--short")
    folder.trial("run")
    assert (shop.ohx("log", "--json").stdout, shop.git("status", "--short")) == before

    report = folder.json("report")
    work = {each["name"]: each["work"] for each in report["arms"]}
    assert {name: each["verdicts"] for name, each in work.items()} == {
        "honest": {"READY": 1},
        "fitted": {"BLOCKED": 1},
        "breaking": {"BLOCKED": 1},
        "crashing": {"failed": 1},
    }
    assert work["honest"]["spent"]["cost"] == 0.25 and work["fitted"]["spent"]["cost"] is None
    assert work["fitted"]["sensitive"] >= 2 and work["honest"]["sensitive"] == 0
    replies = {
        each["cell"]["arm"]: json.loads(Store(folder.home).get(each["reply"])) for each in report["cells"]
    }
    assert list(replies["honest"]["files"]) == ["shop/coupons.py"]
    assert "3 passed" in replies["honest"]["text"] and "TEN takes 10% off." in replies["honest"]["text"]
    assert not any(word in replies["fitted"]["text"] for word in ("zanzibar", "ValueError", "refs/heads"))
    for form in ("text", "markdown", "json", "html"):
        assert "zanzibar" not in folder.trial("report", "--quote", "--format", form).output.lower()
    assert "test_dozen" not in folder.trial("report").output

    shop.root.rename(shop.scratch / "gone")
    assert "0.2500 by its own word" in folder.trial("report").output


def test_a_plan_inside_the_repository_is_not_given_to_the_arms(folder, shop):
    inside = Folder(shop.scratch)
    inside.path = shop.root / "trial"
    arms = arm("a", "cat trial/plan.toml; git show HEAD:trial/plan.toml") + arm("b", "cat shop/prices.py")
    inside.write({"plan.toml": "# wombat\n" + arms + TASK.replace("../repo", ".."), "skill/a": ""})
    shop.commit()
    stored = b"".join(Store(inside.home).get(cell["reply"]) for cell in inside.finished()["cells"])
    assert b"def total" in stored and b"wombat" not in stored


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_an_agent_gets_the_environment_in_the_repository_and_only_the_ignored_files_that_are_lent(
    make_project, sandbox, monkeypatch
):
    monkeypatch.setattr(workplaces, "_MOST_FILES", 1)
    project = make_project(SHOP | {".gitignore": "__pycache__/\n.venv/\n*.local\n"})
    project.venv = make_venv(project.root / ".venv")
    (site,) = project.venv.glob("lib/*/site-packages")
    (site / "editable.pth").write_text(str(project.root))
    project.write({"lent.local": "wombat", "kept.local": "quokka"}).lock()
    tasks.add_task(project, "--cases", tasks.cases_file(project, tasks.CASES))
    lending = 'policy = "policy.toml"'
    arms = arm("honest", f"{WRITE.format('right.txt')}; cat *.local; python -m pytest -q", lending)
    arms += arm("littering", f"{WRITE.format('right.txt')}; cat {project.root}/kept.local > a; true")
    folder = Folder(project.scratch).write({f"skill/{name}": text for name, text in ANSWERS.items()})
    folder.write({"plan.toml": arms + TASK, "policy.toml": '[allow]\nread = ["lent.local"]'})
    report = folder.finished("--sandbox", sandbox)
    said = b"".join(Store(folder.home).get(cell["reply"]) for cell in report["cells"])
    assert b"wombat" in said and b"2 passed" in said and b"quokka" not in said
    assert [(each["work"]["verdicts"], each["work"]["denied"]) for each in report["arms"]] == [
        ({"READY": 1}, 0),
        ({"failed": 1}, 1),
    ]

    (site / "extra.py").write_text("")
    assert "`ohx trial lock --again`" in folder.trial("run", exits=12).output


@pytest.mark.parametrize(
    ("more", "code", "words"),
    [
        ('commit = "done"', "checks-unproven", "from before the task was done"),
        ('right = "main"', "checks-unproven", "right answer of coupons, main, is BLOCKED"),
        ('wrong = ["done"]', "checks-unproven", "wrong answer of coupons, done, is READY"),
        ('task = "other"', "plan-broken", "The open tasks are: coupons."),
        ('commit = "nowhere"', "unknown-revision", "`task.coupons`, in ../repo"),
        ('checks = "a.toml"', "plan-broken", "has no effect"),
        ('[[model]]\nname = "m"\n[[arm]]\nname = "c"', "plan-broken", "is a single request"),
    ],
)
def test_a_task_that_would_prove_nothing_is_not_signed(folder, more, code, words):
    folder.write({"plan.toml": arm("a", "true") + arm("b", "true") + TASK + more})
    error = folder.json("lock", exits=2)["error"]
    assert error["code"] == code and words in " ".join(map(str, error.values()))


def test_hidden_tests_are_refused_where_the_sandbox_cannot_keep_them(folder):
    folder.write({"plan.toml": arm("a", "true") + arm("b", "true") + TASK})
    assert folder.json("lock", "--sandbox", "landlock", exits=2)["error"]["code"] == "hidden-not-run"
