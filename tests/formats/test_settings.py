import contextlib

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.errors import SetupError
from ohx.core.settings import Settings
from ohx.formats.settings import read_settings

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
TEXT = 'timeout = 1200\n\n[env]\nGREETING = "café"\n'
MEANT = Settings(timeout=1200, env={"GREETING": "café"})


def read(content, name="ohx.toml"):
    return read_settings({name: content if isinstance(content, bytes) else content.encode()}.get, "")[1]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_file_means_the_same_however_it_was_saved(encoding, ending):
    nested = "[tool.ohx]\n" + TEXT.replace("[env]", "[tool.ohx.env]")
    for name, text in (("ohx.toml", TEXT), ("ohx.toml", nested), ("pyproject.toml", nested)):
        assert read(text.replace("\n", ending).encode(encoding), name) == MEANT


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (TEXT.encode("latin-1"), "settings-broken", "line 4 is not UTF-8"),
        (f"```toml\n{TEXT}```\n", "settings-broken", "line 1, column 1"),
        ("timeout\u00a0= 1\n", "settings-broken", "line 1, column 8"),
        ("\nbuild = \u201cmake\u201d\n", "settings-broken", "line 2, column 9"),
        ("a = " + "[" * 5000, "settings-broken", "ohx.toml"),
        ("#" * (2**20 + 1), "settings-broken", "1 MiB"),
        ("timeuot = 1", "settings-unknown-key", "`timeout`"),
        ('timeout = "1200"', "settings-bad-value", "without quotes"),
        ("timeout = 0", "settings-bad-value", "timeout"),
        ("timeout = 9223372036854775807", "settings-bad-value", "larger than"),
        ('pytest_args = "-x"', "settings-bad-value", "pytest_args"),
        ('pytest_args = ["\\u0000"]', "settings-bad-value", "NUL"),
        ('python = "a\\u0000"', "settings-bad-value", "NUL"),
        ('env = {A = "\\u0000"}', "settings-bad-value", "NUL"),
        ('env = {"A=B" = "1"}', "settings-bad-value", "env"),
        ('import_paths = ["/src"]', "settings-bad-value", "absolute"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_refusal_names_the_cause(content, code, words):
    with pytest.raises(SetupError) as refused:
        read(content)
    assert refused.value.code == code
    assert words in f"{refused.value.cause} {refused.value.remedy}"


def test_settings_in_two_files_are_refused():
    files = {"ohx.toml": b"timeout = 1", "pyproject.toml": b"[tool.ohx]\ntimeout = 2"}
    with pytest.raises(SetupError, match="Both"):
        read_settings(files.get, "")
    files["pyproject.toml"] = b"[project]\ndependencies = ['ohx']"
    assert read_settings(files.get, "") == ("ohx.toml", Settings(timeout=1))


words = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=8)


@seeded
@given(st.lists(words, max_size=3), st.integers(1, 10**9), words)
def test_what_is_written_is_read(arguments, timeout, build):
    text = tomlkit.dumps({"pytest_args": arguments, "timeout": timeout, "build": build})
    assert read(text) == Settings(pytest_args=tuple(arguments), timeout=timeout, build=build)


values = st.recursive(
    words | st.integers() | st.booleans() | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)
documents = st.dictionaries(st.sampled_from([*Settings.__struct_fields__, "tool"]), values, max_size=2)
damaged = st.builds(
    lambda at, junk: TEXT.encode()[:at] + junk + TEXT.encode()[at + 1 :],
    st.integers(0, len(TEXT)),
    st.binary(max_size=4),
)


@seeded
@given(documents.map(tomlkit.dumps) | damaged | st.binary(max_size=30))
def test_any_file_is_read_or_refused(content):
    with contextlib.suppress(SetupError):
        assert isinstance(read(content), Settings)
