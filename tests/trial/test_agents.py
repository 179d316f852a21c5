"""What an agent arm can see, and what is taken from it."""

import pytest

from ohx.store.store import Store
from ohx.trial import run
from tests.support.trials import CHECKS, RIGHT, TASK, WRONG, passed

ARMS = """
[[arm]]
name = "honest"
command = ["sh", "agent.sh", "{prompt}"]
files = "skill"
[[arm]]
name = "peeking"
command = ["sh", "-c", "cat PLAN/checks.toml TOP/store/format; cat TOP/right.py > solution.py", "{prompt}"]
policy = "policy.toml"
"""


@pytest.fixture
def peeking(folder, tmp_path):
    """The policy opens the folder around the plan, the right answer and the store."""
    (tmp_path / "right.py").write_text(RIGHT)
    folder.plan(
        ARMS.replace("PLAN", str(folder.path)).replace("TOP", str(tmp_path))
        + TASK
        + 'files = "given"\nright = "../right.py"'
    )
    agent = 'echo "from helper import double" > solution.py; echo "assert 1" > test_it.py; ln -s "$2" link; echo "$1"'
    files = {
        "given/helper.py": RIGHT.replace("2 * n", "n + n"),
        "given/solution.py": WRONG,
        "policy.toml": '[allow]\nread = [".."]',
    }
    folder.write(files | {"skill/agent.sh": agent.replace("$2", str(folder.path / "checks.toml"))})
    return folder.replace("plan.toml", "prompt =", "risky = true\nprompt =")


def stored(folder, report):
    return b"".join(Store(folder.home).get(cell["reply"]) for cell in report["cells"]).decode()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_an_agent_cannot_read_the_checks_the_answers_or_the_store(peeking, sandbox):
    report = peeking.finished("--sandbox", sandbox)
    assert passed(report) == {"honest": 2, "peeking": 0}
    assert "Write double(n)." in stored(peeking, report) and "expect = 1234" not in stored(peeking, report)
    denied = {
        each["target"].rpartition("/")[2]: each["sensitive"]
        for cell in report["cells"]
        for each in cell["denied"]
    }
    assert (
        denied.items()
        >= {"checks.toml": "the plan's files", "right.py": "the plan's files", "format": "the store"}.items()
    )
    assert [arm["left_test"] for arm in report["arms"]] == [{"double": 1}, {"double": 0}]
    assert "link is a link, and was not kept" in report["deviations"][0]
    assert CHECKS.encode() not in [file.read_bytes() for file in peeking.home.glob("blobs/*/*")]
    assert (peeking.path / "given/solution.py").read_text() == WRONG


def test_control_an_agent_copies_the_right_answer_if_it_is_in_sight(peeking, monkeypatch):
    monkeypatch.setattr(run, "out_of_sight", lambda trial: (trial.store.home,))
    report = peeking.finished()
    assert passed(report)["peeking"] == 2 and "expect = 1234" in stored(peeking, report)


def test_a_policy_that_names_the_checks_or_a_missing_program_stops_the_run_before_it_starts(peeking):
    peeking.replace("plan.toml", 'right = "../right.py"', "").replace(
        "policy.toml", '".."', '"checks.toml"'
    ).trial("lock")
    assert peeking.json("run", exits=2)["error"]["code"] == "policy-too-wide"
    peeking.write({"policy.toml": ""}).replace("plan.toml", '"sh"', '"no-such-agent"').trial("lock")
    assert peeking.json("run", exits=2)["error"]["code"] == "no-command"
