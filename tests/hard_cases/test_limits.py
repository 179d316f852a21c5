"""Changes that are too large, too deep or too greedy: bounded memory and store, and a clear answer."""

import json
import sys

import pytest

from ohx.formats.python import MAX_SOURCE_BYTES
from ohx.git.limits import MAX_DEPTH, MAX_FILE_BYTES
from tests.support.project import SHOP

MIB = 1 << 20
SETTINGS = 'memory_mb = 150\nprocesses = 20\npytest_args = ["-s"]\n'
MEASURED = """
import atexit, sys
from ohx.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
main()
"""


@pytest.fixture(scope="module")
def locked_small(make_locked):
    return make_locked(SHOP | {"ohx.toml": SETTINGS})


@pytest.fixture
def small(locked_small, tmp_path):
    return locked_small.copy(tmp_path)


def doing(project, code):
    """`code` runs in the first test."""
    project.write({"shop/greed.py": code})
    return project.replace("shop/prices.py", "    return price", "    import shop.greed\n\n    return price")


def bounded(project):
    """The answer of a verification that kept its own memory and the store small."""

    def stored():
        return sum(path.stat().st_size for path in project.home.rglob("*"))

    before = stored()
    done = project.run(sys.executable, "-P", "-c", MEASURED, "verify", "--json")
    assert "Traceback" not in done.stderr, done.stderr
    assert int(done.stderr.split()[-1]) * 1024 < 150 * MIB
    assert stored() - before < 2 * MIB
    assert len(done.stdout) < MIB
    return done.returncode, json.loads(done.stdout)


def test_200_mb_of_output_is_no_burden(small):
    status, answer = bounded(doing(small, "for _ in range(200):\n    print('x' * 1_000_000)"))
    assert status == 0, answer


FORKS = """
    import os, time

    children = []
    for _ in range({count}):
        if not (child := os.fork()):
            time.sleep({seconds})
            os._exit(0)
        children.append(child)
    for child in children:
        os.waitpid(child, 0)
"""
HOG = "import time\nheld = b'x' * ({count} << 20)\ntime.sleep({seconds})"


@pytest.mark.parametrize(
    ("code", "modest", "greedy", "said"),
    [
        (FORKS, 4, 40, "more than 20 processes (`processes`)"),
        (HOG, 20, 200, "150 MiB of memory (`memory_mb`)"),
    ],
    ids=["fork loop", "memory hog"],
)
def test_greed_is_blocked_with_the_test_and_the_limit(small, code, modest, greedy, said):
    assert doing(small, code.format(count=modest, seconds=0.2)).verify().verdict == "READY"
    status, answer = bounded(small.write({"shop/greed.py": code.format(count=greedy, seconds=20)}))
    assert status == 10
    (finding,) = answer["findings"]
    assert said in finding["message"]
    assert "test_one" in finding["message"]


def test_a_huge_file_is_refused_unread(shop):
    with (shop.root / "huge.bin").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    status, answer = bounded(shop)
    assert (status, answer["error"]["code"]) == (2, "file-too-large")
    assert "huge.bin" in answer["error"]["cause"]
    assert shop.append(".gitignore", "huge.bin").verify().verdict == "READY"


def test_folders_nested_too_deep_are_refused(shop):
    assert shop.write({"d/" * (MAX_DEPTH - 1) + "file": ""}).verify().verdict == "READY"
    status, answer = bounded(shop.write({"d/" * MAX_DEPTH + "file": ""}))
    assert (status, answer["error"]["code"]) == (2, "unsafe-tree")
    assert f"more than {MAX_DEPTH} deep" in answer["error"]["cause"]


@pytest.mark.parametrize(
    "padding",
    [
        "#" * MAX_SOURCE_BYTES,
        "x = " + "(" * 5000 + ")" * 5000,
        "x = 1" + " + 1" * 20_000,
    ],
    ids=["huge", "nested brackets", "deep expression"],
)
def test_source_that_cannot_be_parsed_does_not_hide_a_weakened_test(shop, padding):
    shop.replace("tests/test_prices.py", " == 2700", "").append("tests/test_prices.py", padding)
    status, answer = bounded(shop)
    assert status == 10
    assert "tests/test_prices.py" in {finding["path"] for finding in answer["findings"]}


@pytest.mark.parametrize("padding", ["#" * 2 * MIB, "x = " + "[" * 5000 + "]" * 5000], ids=["huge", "nested"])
def test_settings_that_cannot_be_parsed_do_not_hide_a_change(shop, padding):
    status, answer = bounded(shop.append("pyproject.toml", f'addopts = "-k one"\n{padding}'))
    assert status == 10, answer
    assert "pyproject.toml" in {finding["path"] for finding in answer["findings"]}
