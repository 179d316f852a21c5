"""The table of what a change does, code that ran only against a stand-in, and handlers that swallow an error."""

import ast
from types import SimpleNamespace

import pytest

from ohx.checks.python import swallowed
from ohx.suites.pytest.probe.values import Describer
from ohx.suites.pytest.values import where_they_differ

BASE = {
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "shop.py": """
        import json
        import time

        def load(text):
            return json.loads(text)

        def dump(value):
            return json.dumps(value)

        def stamp(n):
            time.sleep(0)
            return n

        def numbers(file):
            return [int(word) for word in file.read().split(",")]
        """,
    "tests/test_old.py": "import shop\n\ndef test_old():\n    assert shop.load('1') == 1\n",
}
SOURCE = """
    import json
    import time

    def load(text):
        try:
            return json.loads(text)
        except KeyError:
            raise OSError(text)

    def dump(value):
        return json.dumps(value).strip()

    def stamp(n):
        time.sleep(0)
        return abs(n)

    def numbers(file):
        found = []
        for word in file.read().split(","):
            try:
                found.append(int(word))
            except ValueError:
                continue
        return found
    """
TESTS = """
    import io
    from unittest import mock
    import pytest
    import shop

    def test_load(monkeypatch):
        monkeypatch.setattr(shop.json, "loads", lambda text: {}[text])
        with pytest.raises(OSError):
            shop.load("x")

    def test_dump_mocked():
        with mock.patch("json.dumps", return_value="1 "):
            assert shop.dump(1) == "1"

    def test_dump():
        assert shop.dump(2) == "2"

    def test_stamp():
        with mock.patch("time.sleep"):
            assert shop.stamp(-4) == 4

    def test_numbers():
        assert shop.numbers(io.StringIO("1,,2")) == [1, 2]
    """


def test_a_report_tells_of_stand_ins_swallowed_errors_and_untested_answers(make_project):
    project = make_project(BASE)
    assert project.ohx("init", "--lock-tests").returncode == 0
    result = project.write({"shop.py": SOURCE, "tests/test_new.py": TESTS}).verify()
    assert result.verdict == "READY", result
    gaps, rows = result.data["not_verified"], result.data["behaviour"]
    (mocked,) = (gap["text"] for gap in gaps if gap["kind"] == "only-with-stand-in")
    assert "of load" in mocked and "`json.loads`" in mocked
    (silent,) = (gap["text"] for gap in gaps if gap["kind"] == "error-swallowed")
    assert "`except ValueError: continue`" in silent
    assert rows[0]["call"].startswith("numbers(StringIO('") and rows[0]["untested"]
    assert len({row["call"].partition("(")[0] for row in rows[:4]}) >= 3
    assert [row["untested"] for row in rows if row["call"] == "stamp(-4)"] == [False]


def handling(kind, reaction="pass", body="work()"):
    return f"try: {body}\nexcept {kind}: {reaction}"


@pytest.mark.parametrize(
    ("before", "after", "is_told"),
    [
        ("work()", handling("KeyError"), True),
        ("work()", "with suppress(KeyError): work()", True),
        (handling("KeyError"), handling("(KeyError, OSError)"), True),
        (handling("KeyError"), handling("Exception"), True),
        (handling("KeyError", "raise"), handling("KeyError"), True),
        (handling("Exception"), handling("KeyError"), False),
        (handling("KeyError"), handling("KeyError", body="work(1)"), False),
        (handling("KeyError"), "with suppress(KeyError): work()", False),
        ("work()", handling("KeyError", "log.warning('lost')"), False),
        ("work()", handling("KeyError as error", "errors.append(error)"), False),
        ("work()", handling("StopIteration"), False),
        ("import fast", handling("ImportError", body="import fast"), False),
    ],
)
def test_only_a_new_or_widened_silent_handler_is_told(before, after, is_told, monkeypatch):
    monkeypatch.setattr(swallowed, "own_test_side", lambda change: ())
    change = SimpleNamespace(
        paths=["a.py"],
        is_test_side=lambda path: False,
        before=lambda path: before.encode(),
        after=lambda path: after.encode(),
        module_before=lambda path: ast.parse(before),
        module_after=lambda path: ast.parse(after),
    )
    assert len(list(swallowed.swallowed_errors(change))) == is_told


def test_long_answers_are_cut_to_where_they_differ():
    one, other = where_they_differ(*("a" * 300 + word + "z" * 300 for word in ("OLD", "NEW")), 100)
    assert "aOLDz" in one and "aNEWz" in other and len(one) <= 100


def test_the_folder_of_a_run_is_no_difference():
    describe = Describer([])
    assert (
        describe("/tmp/ohx-run-ab12cd34/home/a") == describe("/tmp/ohx-run-zz_9yy88/home/a") != describe("/a")
    )
