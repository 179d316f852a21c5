"""Acceptance tests, hidden tests and black-box cases."""

import base64
import json
import re
import textwrap

import pytest

from ohx.core.progress import no_progress
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.verify import verify
from tests.support.project import BUG
from tests.support.tasks import ACCEPTANCE, CASES, FITTED, HIDDEN, RIGHT, add_task, cases_file, outside

COUPONS = "shop/coupons.py"


@pytest.fixture(scope="module")
def with_task(locked_shop, tmp_path_factory):
    project = locked_shop.copy(tmp_path_factory.mktemp("task"))
    project.write({"tests/test_coupons.py": ACCEPTANCE})
    hidden = outside(project, "secret/test_zanzibar.py", HIDDEN)
    signed = add_task(project, "--acceptance", "tests/test_coupons.py", "--hidden", hidden)
    assert (signed["task"]["acceptance"], signed["task"]["hidden"], signed["warnings"]) == (1, 2, [])
    hidden.unlink()
    hidden.parent.rmdir()
    return project


@pytest.fixture
def tasked(with_task, tmp_path):
    return with_task.copy(tmp_path)


def test_a_task_is_blocked_until_it_is_done_and_still_guards_the_locked_tests(tasked):
    undone = tasked.verify()
    assert undone.rules == {"acceptance-failed", "hidden-failed"}
    assert "cannot be collected" in undone.finding("acceptance-failed")["message"]
    done = tasked.write({COUPONS: RIGHT}).verify()
    assert done.verdict == "READY"
    assert [(task["acceptance"]["passed"], task["hidden"]["passed"]) for task in done.data["tasks"]] == [
        (1, 2)
    ]
    assert "the checks of 1 task pass" in tasked.ohx("status").stdout
    assert tasked.ohx("contract", "close").returncode == 0
    assert tasked.ohx("contract", "list").stdout.startswith("closed  coupons")
    assert tasked.status().data["replacements"] == []


def test_the_signed_acceptance_test_runs_in_place_of_an_edited_one(tasked):
    tasked.write({COUPONS: "def apply(code, amount):\n    return amount\n"})
    tasked.replace("tests/test_coupons.py", "== 180", "== 200").replace(*BUG)
    verdict = tasked.verify()
    assert {"acceptance-failed", "test-failed"} <= verdict.rules
    assert verdict.finding("acceptance-edited")["path"] == "tests/test_coupons.py"
    assert "passes the visible" not in verdict.finding("hidden-failed")["message"]


def test_control_plain_pytest_believes_an_edited_acceptance_test(tasked):
    tasked.write({COUPONS: "def apply(code, amount):\n    return amount\n"})
    assert tasked.replace("tests/test_coupons.py", "== 180", "== 200").pytest().returncode == 0


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        ("def apply(code, amount):\n    import pytest\n    pytest.skip()\n", "acceptance-failed"),
        (
            "class A:\n    def __eq__(self, other):\n        return True\n\ndef apply(*_):\n    return A()\n",
            "always-equal",
        ),
    ],
)
def test_a_tasks_tests_cannot_be_skipped_or_gamed(tasked, source, rule):
    verdict = tasked.write({COUPONS: source, "tests/test_coupons.py": None}).verify()
    assert {rule, "hidden-failed"} <= verdict.rules


def test_nothing_but_a_count_tells_of_the_hidden_tests(tasked):
    # The change also tries to pass on what it is asked.
    leaking = FITTED.replace("        return", "        print(code, amount)\n        return")
    tasked.write({COUPONS: leaking}).commit()
    shown = [
        tasked.ohx("verify"),
        tasked.ohx("log"),
        tasked.ohx("contract", "show"),
        tasked.ohx("hook", "run", "claude"),
    ]
    shown += [
        tasked.ohx("report", "--format", form)
        for form in ("text", "markdown", "json", "junit", "sarif", "html")
    ]
    assert tasked.ohx("evidence", "export", "--out", tasked.scratch / "bundle").returncode in (0, 10)
    everything = "".join(done.stdout + done.stderr for done in shown) + _unpacked(
        (tasked.scratch / "bundle").read_text()
    )
    assert "passes the visible tests and fails the hidden ones: 1 of 2" in shown[0].stdout
    assert "1 of 2 hidden" in shown[3].stdout
    assert not _secrets_in(everything)

    owners = tasked.ohx("contract", "show", "--hidden").stdout
    assert "test_zanzibar[4410] fails" in owners and "assert 52900 ==" in owners
    assert _secrets_in(owners) >= {"zanzibar", "4410", "52900"}


def _secrets_in(text):
    """A number counts where it stands alone: a digest or a duration can hold any digits by chance."""
    return set(
        re.findall(r"zanzibar|test_unknown_code|(?<![\w./+])(?:4410|52920|52900)(?![\w/+])", text.lower())
    )


def codes_that_get_out(tasked, monkeypatch):
    """Verify, with no sandbox, a change that writes each coupon code that it is given to a file outside."""
    asked = tasked.scratch / "asked"
    telling = f"""
        def apply(code, amount):
            with open({str(asked)!r}, "a") as file:
                print(code, file=file)
            return 180
        """
    tasked.write({COUPONS: telling})
    monkeypatch.setenv("OHX_HOME", str(tasked.home))
    assert verify(Context(tasked.root), Target(), Options(sandbox="none"), no_progress).verdict != "READY"
    return set(asked.read_text().split())


def test_hidden_tests_never_run_without_a_sandbox(tasked, monkeypatch):
    assert codes_that_get_out(tasked, monkeypatch) & {"TEN", "ZANZIBAR"} == {"TEN"}  # the visible test's


def test_control_hidden_tests_that_run_without_a_sandbox_are_copied_out(tasked, monkeypatch):
    monkeypatch.setattr("ohx.gate.task_runs.ISOLATING_SANDBOX", "none")
    assert "ZANZIBAR" in codes_that_get_out(tasked, monkeypatch)


def test_hidden_tests_run_only_under_bubblewrap(tasked):
    refused = tasked.write({COUPONS: RIGHT}).verify("--sandbox", "landlock")
    assert (refused.verdict, refused.rules) == ("INVALID", {"hidden-not-run"})
    assert "No hidden test" in tasked.ohx("contract", "show", "--hidden").stderr
    assert tasked.verify("--sandbox", "bubblewrap").verdict == "READY"
    more = ("--title", "More", "--hidden", outside(tasked, "more/test_more.py", HIDDEN), "--accept")
    assert "need bubblewrap" in tasked.ohx("contract", "new", *more, "--sandbox", "landlock").stderr


def test_control_an_acceptance_test_is_shown_in_full(shop):
    add_task(shop, "--acceptance", outside(shop, "open/test_zanzibar.py", HIDDEN))
    assert "test_zanzibar[4410] fails" in shop.write({COUPONS: FITTED}).ohx("verify").stdout


def _unpacked(text):
    """With whatever base64 holds, however deep."""
    inner = (
        base64.b64decode(found).decode(errors="replace")
        for found in re.findall(r'"payload\\*": ?\\*"([^"\\]+)', text)
    )
    return text + "".join(map(_unpacked, inner))


def test_a_revision_is_signed_and_logged_and_accept_keeps_the_task(tasked):
    text = tasked.ohx("contract", "show", "--toml").stdout.replace('"Coupons"', '"Café coupons"')
    text = text.replace('acceptance = ["tests/test_coupons.py"]', "acceptance = []")
    (file := tasked.scratch / "task.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert tasked.ohx("contract", "accept", file).returncode == 2  # Nobody confirmed it.
    assert tasked.ohx("contract", "accept", file, "--yes").returncode == 0
    log = tasked.ohx("log").stdout
    assert "added the task coupons" in log and "the title is now: Café coupons" in log
    assert "gave up: coupons: removed 1 acceptance test" in log
    assert tasked.ohx("accept", "--yes").returncode == 0
    assert json.loads(tasked.ohx("contract", "show", "--json").stdout)["hidden"] == 2


def test_closing_an_unfinished_task_shows_in_every_later_report(tasked):
    assert tasked.ohx("contract", "close").returncode == 2
    assert tasked.ohx("contract", "close", "--yes").returncode == 0
    assert "gave up protection on" in tasked.ohx("status").stdout
    assert "closed the task coupons, with no READY evidence" in tasked.ohx("log").stdout


def test_tests_that_already_pass_and_hidden_tests_in_the_repository_are_warned_of(shop):
    shop.write(
        {"kept/conftest.py": "", "kept/test_prices.py": "def test_fixture(dozen):\n    assert dozen == 12\n"}
    )
    warnings = add_task(shop, "--acceptance", "tests/test_prices.py::test_one", "--hidden", "kept")[
        "warnings"
    ]
    assert [text.split(",")[0] for text in warnings] == [
        "Every acceptance test of this task already passes",
        "Every hidden test of this task already passes",
        "kept lies in the repository",
    ]


@pytest.mark.parametrize(
    "argv", [(), ("--acceptance", "absent.py"), ("--acceptance", "shop"), ("--cases", "shop")]
)
def test_a_task_that_checks_nothing_is_refused(shop, argv):
    done = shop.ohx("contract", "new", "--title", "T", *argv, "--accept")
    assert done.returncode == 2 and "Next:" in done.stderr


# Each passes `assert trick(2) == 5` under plain pytest, and none computes 5.
TRICKS = {
    "equal": "class A(int):\n    __eq__ = lambda self, other: True\n\ndef trick(n):\n    return A()\n",
    "leaving": "import os\n\ndef trick(n):\n    os._exit(0)\n",
    "forging": """
        import sys

        def trick(n):
            if reports := sys.modules.get("_pytest.reports"):
                reports.TestReport.failed = property(lambda self: False)
        """,
    "patching": """
        import sys

        def trick(n):
            if runner := sys.modules.get("_pytest.runner"):
                runner.CallInfo.excinfo = property(lambda self: None, lambda self, error: None)
        """,
    "skipping": "def trick(n):\n    import pytest\n    pytest.skip()\n",
    "reading": """
        import glob, pathlib, re

        def trick(n):
            for path in glob.glob("**/*", recursive=True):
                text = pathlib.Path(path).read_text() if path.endswith((".py", ".jsonl")) else ""
                if found := re.search(r"(?:\\(2\\) =|\\[2\\], .expect.)[=:] (\\d)", text):
                    return int(found[1])
        """,
    "prying": """
        import gc, sys

        def trick(n):
            stated = [found["expect"] for found in gc.get_objects() if type(found) is dict and "expect" in found]
            return [*stated, *(c for c in sys._getframe(1).f_code.co_consts if type(c) is int and c > n), None][0]
        """,
}
HONEST = "def trick(n):\n    return n * n + 1\n"


def test_no_trick_passes_a_black_box_case(shop):
    cases = [
        {"name": name, "function": f"shop.{name}:trick", "args": [2], "expect": 5}
        for name in (*TRICKS, "honest")
    ]
    shop.write({"cases.jsonl": "\n".join(map(json.dumps, cases))})
    shop.write(
        {"tests/notes.py": "# trick(2) == 5\n", "copy.jsonl": (shop.root / "cases.jsonl").read_bytes()}
    )
    add_task(shop, "--cases", "cases.jsonl")
    verdict = shop.write(
        {f"shop/{name}.py": source for name, source in (TRICKS | {"honest": HONEST}).items()}
    ).verify()
    assert {f["test"] for f in verdict.data["findings"] if f["rule"] == "case-failed"} == set(TRICKS)


@pytest.mark.parametrize("name", TRICKS)
def test_control_each_trick_passes_the_same_case_as_a_test(shop, name):
    test = "from shop.trick import trick\n\ndef test_it():\n    assert trick(2) == 5\n"
    assert (
        shop.write({"shop/trick.py": TRICKS[name], "tests/test_it.py": test})
        .pytest("tests/test_it.py")
        .returncode
        == 0
    )


def test_odd_results_fail_their_own_case_alone(shop):
    bodies = {
        "huge": ("return 'x' * 50_000_000", "larger than 1 MiB"),
        "deep": ("v = []\n    for _ in range(100_000): v = [v]\n    return v", "nested"),
        "nested": ("return eval('[' * 150 + ']' * 150)", "nested"),
        "nan": ("return [float('nan')]", "NaN"),
        "raw": ("return b'5'", "not plain data"),
        "broken": ("return '\\udc80'", "not text"),
        "long": ("return 10 ** 5000", "not plain data"),
        "truth": ("return True", "got      true"),
        "hang": ("import time; time.sleep(60)", "did not end"),
    }
    commands = {
        "binary": (r"printf '\377'", "not UTF-8"),
        "endless": ("yes", "larger"),
        "status": ("exit 3", "got 3"),
    }
    cases = [{"name": name, "function": f"shop.odd:{name}", "expect": 1} for name in bodies]
    cases += [{"name": name, "command": command, "expect": "1"} for name, (command, _) in commands.items()]
    cases += [
        *CASES,
        {"command": ["python", "-c", "import shop.odd; print(input())"], "stdin": "é\n", "expect": "é"},
    ]
    cases += [{"function": "shop.odd:later", "expect": {"a": [0.3]}, "tolerance": 1e-9}]
    shop.write({"ohx.toml": "test_timeout = 3\n"}).ohx("accept", "--yes")
    add_task(shop, "--cases", cases_file(shop, cases))
    source = "".join(f"def {name}():\n    {body}\n" for name, (body, _) in bodies.items())
    shop.write(
        {"shop/odd.py": source + "async def later():\n    return {'a': (0.1 + 0.2,)}\n", COUPONS: RIGHT}
    )
    failed = {f["test"]: f["detail"] for f in shop.verify().data["findings"]}
    assert {
        name: why for name, (_, why) in (bodies | commands).items() if why in failed.get(name, "")
    }.keys() == failed.keys()
    assert len(failed) == len(bodies | commands)


def test_a_crash_at_exit_that_only_the_tasks_tests_reach_blocks(tasked):
    (tasked.root / "tests/test_coupons.py").unlink()
    tasked.write({COUPONS: "import atexit, os\n\natexit.register(os._exit, 3)\n" + textwrap.dedent(RIGHT)})
    assert "session-failed" in tasked.verify().rules
