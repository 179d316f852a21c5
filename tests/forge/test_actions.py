import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.contract import Unprotected
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.forge import actions

TEXT = st.lists(st.sampled_from(["\n", "\r", "::", "%0A", ",", "=", "##[error]", "a", " ", "\udcff"])).map(
    "".join
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(TEXT, TEXT)
def test_a_finding_is_one_annotation_whatever_it_says(path, message):
    [said] = actions.annotations([Finding(rule="rule", path=f"a{path}", line=3, message=message)])
    assert re.fullmatch(r"::error title=ohx rule,file=[^,:\r\n]+,line=3::[^\r\n]*", said)
    assert "##[" not in said and said.count("%0A") == message.count("\n")


def test_tests_that_fail_on_the_base_get_a_warning_and_skips_do_not():
    entries = [Unprotected("test_skip", "skipped", ""), Unprotected("test_tax.py", "not collected", "a\nb")]
    [said] = actions.unprotected_warnings(entries)
    assert said.startswith("::warning ") and "test_tax.py" in said and "test_skip" not in said
    assert "\n" not in said and not list(actions.unprotected_warnings(entries[:1]))


def test_a_long_summary_is_cut_before_github_would_drop_it(tmp_path):
    actions.write_summary({"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}, "é, a line\n" * 200_000)
    assert (tmp_path / "summary").stat().st_size < 1 << 20
    assert (tmp_path / "summary").read_text().endswith("artifact.\n")


@pytest.mark.parametrize(
    "event", ["{", json.dumps({"merge_group": {"head_sha": "--all", "head_ref": "", "base_sha": "a" * 40}})]
)
def test_a_malformed_event_is_refused(tmp_path, event):
    (tmp_path / "event").write_text(event)
    variables = dict.fromkeys(("GITHUB_REPOSITORY", "GITHUB_SERVER_URL", "GITHUB_API_URL"), "")
    with pytest.raises(SetupError, match="cannot be read"):
        actions.read_job(variables | {"GITHUB_EVENT_PATH": str(tmp_path / "event")})
