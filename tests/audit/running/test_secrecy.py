"""What the running checks quote must not give away a credential that scrubbing can no longer recognise."""

import pytest
from click.testing import CliRunner

from ohx.audit.running.machine import last_words
from ohx.audit.running.results import NotRun, described
from ohx.audit.running.task import _yaml
from ohx.checks.python.faults.choose import faults_in
from ohx.cli.main import ohx
from ohx.sandbox.interface import Outcome
from tests.support.harbor import PLAIN, make_task

DUMMY = "Zq8vLm3Xp9Rt2Wk7"


def test_a_fault_in_a_long_text_is_described_without_it():
    source = f"def f(n):\n    return log({DUMMY!r}, n + 10, 'ab')\n".encode()
    said = [described(fault) for fault in faults_in("a.py", source, {2})]
    assert "`10` -> `9`" in said and any("a text is changed" in text for text in said)
    assert DUMMY.lower() not in " ".join(said).lower()


@pytest.mark.parametrize(
    ("cause", "after"),
    [
        ("E   FileNotFoundError: No such file or directory: 'tree'", "subprocess.py:1950: FileNotFoundError"),
        ("ERROR: No matching distribution found for owls", "WARNING: Retrying after NewConnectionError('a')"),
    ],
)
def test_the_line_that_is_quoted_says_what_was_missing(cause, after):
    assert cause in last_words(Outcome("exited", 1, f"{cause}\n{after}\n".encode(), ()), {})


def test_a_broken_yaml_file_is_not_quoted():
    with pytest.raises(NotRun, match="cannot be read as YAML") as refusal:
        _yaml("compose.yaml", f'PASSWORD: "{DUMMY}\n'.encode())
    assert DUMMY not in str(refusal.value)


def audited(path, *more):
    return CliRunner().invoke(ohx, ["audit", str(path), "--dynamic", *more], catch_exceptions=False).output


def test_a_tasks_output_is_quoted_only_on_request(tmp_path):
    make_task(tmp_path, PLAIN | {"solution/solve.sh": "echo zanzibar | rev; exit 1"})
    assert "rabiznaz" not in (plain := audited(tmp_path)) and "--quote" in plain
    assert "rabiznaz" in audited(tmp_path, "--quote")


def test_a_repositorys_output_is_quoted_only_on_request(shop, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(shop.venv))
    shop.write({"tests/conftest.py": "raise ValueError('zanzibar'[::-1])"})
    assert "rabiznaz" not in (plain := audited(shop.root)) and "--quote" in plain
    assert "rabiznaz" in audited(shop.root, "--quote")
