"""What the running checks quote must not give away a credential that scrubbing can no longer recognise."""

import pytest

from ohx.audit.running.results import NotRun, described
from ohx.audit.running.task import _yaml
from ohx.mutation.faults import faults_in

DUMMY = "Zq8vLm3Xp9Rt2Wk7"


def test_a_fault_in_a_long_text_is_described_without_it():
    source = f"def f(n):\n    return log({DUMMY!r}, n + 10, 'ab')\n".encode()
    said = [described(fault) for fault in faults_in("a.py", source, {2})]
    assert "`10` -> `9`" in said and any("a text is changed" in text for text in said)
    assert DUMMY.lower() not in " ".join(said).lower()


def test_a_broken_yaml_file_is_not_quoted():
    with pytest.raises(NotRun, match="cannot be read as YAML") as refusal:
        _yaml("compose.yaml", f'PASSWORD: "{DUMMY}\n'.encode())
    assert DUMMY not in str(refusal.value)
