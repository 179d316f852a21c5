"""pytest's own loader is the reference: a setting that it sees and we miss would be a free pass."""

import contextlib

import pytest
from _pytest.config.findpaths import load_config_dict_from_file
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ohx.core.errors import SetupError
from ohx.formats.pytest_config import NAMES, find, options
from ohx.formats.text import parse_ini

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
LINES = [
    "addopts = -x",
    "ADDOPTS = -q",
    "markers: a",
    "  more",
    "# note",
    "; note",
    "[other]",
    "",
    "a = 1 # b",
]
lines = st.builds(str.__add__, st.sampled_from(LINES), st.sampled_from(["\n", "\r\n", "\x0c", "\u2028"]))


@seeded
@given(body=st.lists(lines, max_size=5).map("".join))
@example(body="# note\x0caddopts = --deselect tests\n")
@example(body="addopts = --deselect tests\nADDOPTS = -q\n")
def test_ini_files_mean_what_they_mean_to_pytest(tmp_path_factory, body):
    file = tmp_path_factory.getbasetemp() / "tox.ini"
    file.write_bytes(("[pytest]\n" + body).encode())
    try:
        theirs = load_config_dict_from_file(file)
    except pytest.UsageError:
        with pytest.raises(SetupError, match="line"):
            options("tox.ini", file.read_bytes())
    else:
        expected = {key: getattr(value, "value", value) for key, value in theirs.items()}
        assert options("tox.ini", file.read_bytes()) == expected


def test_a_table_spelt_with_escapes_is_seen():
    content = b'[tool."py\\u0074est".ini_options]\naddopts = "-x"\n'
    assert options("pyproject.toml", content) == {"addopts": "-x"}
    assert options("pyproject.toml", b'[project]\nname = "caf\\u00e9"\n') is None


def test_files_are_tried_in_pytests_order():
    files = {
        "setup.cfg": b"[tool:pytest]\nfile = top",
        "a/pyproject.toml": b"[project]\ndependencies = ['pytest']",
        "a/tox.ini": b"[pytest]\nfile = tox",
        "a/pytest.toml": b"[pytest]\nfile = 'toml'",
    }
    assert find(files.get, "a/b", "9.0.0") == ("a/pytest.toml", {"file": "toml"})
    assert find(files.get, "a/b", "8.4.1") == ("a/tox.ini", {"file": "tox"})
    assert find(files.get, "c", "9.0.0") == ("setup.cfg", {"file": "top"})
    assert find({"pytest.ini": b"", **files}.get, "", "9.0.0") == ("pytest.ini", {})
    assert find({}.get, "", "9.0.0") == (None, {})


PIECES = [b"[pytest]", b"[tool.pytest]", b"[tool]", b"pytest", b"ini_options", b"=", b"1", b"\n", b" ", b"["]


@seeded
@given(st.sampled_from(NAMES), st.lists(st.sampled_from(PIECES) | st.binary(max_size=2)).map(b"".join))
def test_any_file_is_read_or_refused(name, content):
    with contextlib.suppress(SetupError):
        assert isinstance(options(name, content), dict | None)
    with contextlib.suppress(SetupError):
        assert isinstance(parse_ini(name, content), dict)
