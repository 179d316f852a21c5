import random
import shutil
from collections import Counter
from contextlib import suppress

import pytest
from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.trial.read import read_plan
from tests.support.trials import CHECKS, EXAMPLE, RIGHT, WRONG, requests_plan

PLAN = requests_plan("http://127.0.0.1:1/v1", "runs = 3")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_change_nothing(folder, encoding):
    shutil.copytree(EXAMPLE, folder.path, ignore=shutil.ignore_patterns("__pycache__"))
    for file in filter(lambda path: path.is_file(), folder.path.rglob("*")):
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert read_plan(folder.path)[0] == read_plan(EXAMPLE / "plan.toml")[0]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("runs = 3", "runs = 0", "`runs` cannot be '0'"),
        ("runs = 3", "runs = 999999", "`runs` makes more than"),
        ("runs = 3", "rnus = 3", "`rnus` is unknown. The nearest valid key is `runs`"),
        ("runs = 3", '[grading]\nsolution = "all"', "`grading.solution` cannot be 'all': it must be one of"),
        ("runs = 3", "[grading]\nseconds = nan", "`grading.seconds`"),
        (
            "runs = 3",
            '[grading]\npackages = ["six>=1"]',
            "`grading.packages` has 'six>=1', which is not a pin",
        ),
        ("runs = 3", '[grading.told]\nsolution = "best"', "`grading.told` is unknown"),
        ("runs = 3", '[measures]\nbaseline = "x"', "`measures.baseline` must be one of plain, told"),
        (
            '"told"',
            '"told"\nsolution = "best"',
            "`arm.told.solution` is unknown. Grading is the same for all arms",
        ),
        ('"told"', '"plain"', "`arm.name` is plain twice"),
        ('"told"', '"told"\nmodels = ["x"]', "`arm.told.models` names x"),
        ('"told"', '"told"\ncommand = ["agent"]', "`arm.told.command` is never told its task"),
        ('"told"', '"told"\ncommand = ["a"]\nagent = true', "`arm.told` has both `command` and `agent`"),
        ('"told"', '"told"\nfiles = "."', "`arm.told.files` has no effect on a request"),
        ('name = "m"', 'name = "m"\nprice = {input = 1}', "`model.m.price.output` is missing"),
        ('name = "m"', 'name = "m"\noptions = {stream = true}', "`model.m.options.stream` is for ohx to set"),
        ("//127", "//me:secret@127", "`model.m.base_url` must be an http or https URL without a password"),
        ("[[task]]", "[task]", "each `task` needs a heading with double brackets"),
        ('prompt = "Write double(n)."', "", "`task.double.prompt` is missing"),
        ('"checks.toml"', '"gone.toml"', "`task.double.checks` names gone.toml, which cannot be read"),
        ('"checks.toml"', '"checks.toml"\nanswer = "../x.py"', "`task.double.answer` must be a plain path"),
        ('"checks.toml"', '"checks.toml"\nscript = true', "checks.toml, case 1: the task is a script"),
    ],
)
def test_a_malformed_plan_names_its_key(folder, old, new, said):
    error = folder.plan(PLAN).replace("plan.toml", old, new).json("lock", exits=2)["error"]
    assert said in f"{error['cause']} {error['remedy']}"
    assert "secret" not in error["cause"] and not folder.home.exists()


def test_no_value_of_any_key_crashes_the_reader(folder):
    shutil.copytree(EXAMPLE, folder.path)
    text = requests_plan(
        "http://127.0.0.1:1", "title = 1\ndate = 1\n[grading]\npackages = []", "options = {}\nprice = 1"
    )
    plans = [(EXAMPLE / "plan.toml").read_text().split("\n"), text.replace("price = 1", "").split("\n")]
    values = [
        "1",
        "-1.5",
        "true",
        '""',
        '"\\u0000"',
        "[]",
        "[1]",
        "[[]]",
        "{}",
        "{a = 1}",
        "1979-05-27",
        '"hidden"',
    ]
    chance, refused = random.Random(1), 0
    for _ in range(50):
        lines = list(chance.choice(plans))
        index = chance.choice([index for index, line in enumerate(lines) if " = " in line])
        lines[index] = f"{lines[index].partition(' = ')[0]} = {chance.choice(values)}"
        refused += 1
        with suppress(SetupError):
            read_plan(folder.plan("\n".join(lines)).path)
            refused -= 1
    assert refused > 25


@pytest.mark.parametrize(
    ("content", "refused"),
    [
        (CHECKS.replace("\n", "\r\n"), True),
        (RIGHT.encode("utf-16"), True),
        (WRONG, False),
        (b"\x89PNG", False),
    ],
)
def test_a_task_cannot_hand_out_a_copy_of_its_checks_or_its_right_answer(folder, content, refused):
    folder.plan(PLAN + 'files = "given"\nright = "right.py"\nwrong = "wrong.py"\n')
    folder.write({"given/notes.txt": content, "right.py": RIGHT, "wrong.py": WRONG})
    if refused:
        with pytest.raises(SetupError, match="would show an arm"):
            read_plan(folder.path)
    else:
        assert list(read_plan(folder.path)[0].tasks["double"].files) == ["notes.txt"]


def test_the_order_is_seeded_and_interleaved():
    plan = replace(read_plan(EXAMPLE)[0], runs=20)
    cells = plan.cells()
    assert cells == plan.cells() != replace(plan, seed=8).cells() and len(set(cells)) == 200
    pairs = list(zip(cells[::2], cells[1::2], strict=True))
    assert all((one.task, one.run) == (other.task, other.run) for one, other in pairs)
    assert 30 < Counter(one.arm for one, _ in pairs)["brief"] < 70
    assert [cell.run for cell in cells] == sorted(cell.run for cell in cells)
