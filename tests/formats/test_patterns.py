"""The `lock`, `source` and `config` patterns."""

import pytest

from ohx.core.errors import SetupError
from ohx.core.settings import Checker, Settings
from ohx.formats.patterns import locks, matching_nothing, unlocks
from ohx.formats.settings import read_settings


@pytest.mark.parametrize(
    ("patterns", "path", "plainly", "cautiously"),
    [
        (("golden/**/*.json",), "app[1]/golden/a.json", True, True),
        (("/golden",), "app[1]/golden/a.json", True, True),
        (("/golden",), "app[1]/old/golden/a.json", False, False),
        (("golden/",), "app[1]/old/golden/a.json", True, True),
        (("golden/",), "app[1]/golden", False, True),
        (("golden",), "other/golden/a.json", False, False),
        (("./golden",), "app[1]/golden/a.json", True, True),
        (("../common",), "common/a.json", True, True),
        ((".",), "app[1]/a.json", True, True),
        (("golden", "!*.log"), "app[1]/golden/a.log", False, False),
        (("[[:alpha:]_][![:digit:]].json",), "app[1]/ab.json", True, True),
        (("[[:alpha:]].json",), "app[1]/1.json", False, False),
        (("[[]1].json",), "app[1]/[1].json", True, True),
        (("golden/**/",), "app[1]/golden/a.json", False, False),
        (("golden/**/",), "app[1]/golden/old/a.json", True, True),
        (("../golden/*.json",), "golden/old/a.json", False, True),
        (("../golden/*.json", "!../golden/old"), "golden/old/a.json", False, False),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_a_pattern_locks(patterns, path, plainly, cautiously):
    assert [locks(patterns, "app[1]", path, cautious) for cautious in (False, True)] == [plainly, cautiously]


@pytest.mark.parametrize(
    ("pattern", "path", "plainly", "cautiously"),
    [
        ("data", "data/a.json", True, True),
        ("data", "tests/data/a.json", True, False),
        ("**/data", "tests/data/a.json", True, True),
        ("*.json", "tests/data/a.json", True, True),
        ("tests/*.json", "tests/data/a.json", False, False),
    ],
)
def test_what_a_pattern_unlocks(pattern, path, plainly, cautiously):
    assert [unlocks((pattern,), "", path, cautious) for cautious in (False, True)] == [plainly, cautiously]


def test_each_pattern_that_matches_nothing_is_named():
    check = Checker("types", "mypy", config=("stubs",))
    settings = Settings(lock=("golden", "goldne", "!*.json", "../out"), source=("# data",), check=(check,))
    named = [said.split("`")[1] for said in matching_nothing(settings, "", ["golden/a.json"])]
    assert named == ["goldne", "../out", "stubs", "# data"]


@pytest.mark.parametrize(
    "text",
    [
        "lock = ['[z-a]']",
        "lock = ['[[:punct:]]']",
        "source = ['!']",
        "[[check]]\nname = 'a'\nrun = 'a'\nconfig = ['a\\']",
    ],
)
def test_an_invalid_pattern_is_refused(text):
    with pytest.raises(SetupError) as refused:
        read_settings({"ohx.toml": text.encode()}.get, "")
    assert "invalid pattern" in refused.value.cause
