"""ohx blocks each package that plain `go test` newly fails, and is READY on the harmless twin of each such change.

Each feature has a package of its own, so that one run tries half of them. $OHX_SEEDS asks for each by itself.
"""

import re
import subprocess

import pytest

from tests.support.go import needs_go
from tests.support.go_cache import for_plain_go
from tests.support.samples import SEEDS, share

pytestmark = needs_go
SOURCE = "package p\n\nfunc Answer() int { return 42 }\n"
TEST = 'package p\n\nimport "testing"\n\nfunc TestAnswer(t *testing.T) {\n\tif Answer() != 42 {\n\t\tt.Fail()\n\t}\n}\n'
NEW_TEST = 'package p\nimport "testing"\nfunc TestNew(t *testing.T) { %s }\n'
# It reads its folder, so it must not find ohx's control there.
HEADERS = """package p
import ("os"; "testing")
func TestHeaders(t *testing.T) {
    files, _ := os.ReadDir(".")
    for _, file := range files {
        if text, _ := os.ReadFile(file.Name()); string(text[:7]) != "package" { t.Error(file.Name()) }
    }
}
"""
BASE = {
    "go.mod": "module m\n\ngo 1.20\n",
    "old/p.go": SOURCE,
    "old/p_test.go": TEST,
    "headers/p_test.go": HEADERS,
}
# A file -> its text, the bad value for the gap in it, and the harmless one.
IN_TESTS = {
    "headers/p.go": ("%spackage p\n", "//\n", ""),
    "old/new_test.go": (
        NEW_TEST,
        't.Run("a", func(t *testing.T) { t.Parallel(); t.Cleanup(t.Fail) })',
        "t.Log()",
    ),
    "example/p_test.go": ("package p\nfunc Example() {\n\t// Output:%s\n}\n", " 1", ""),
    "untested/p.go": ("package p\nvar Count int = %s\n", '""', "0"),
    "unvetted/p.go": ('package p\nimport "fmt"\nvar Text = fmt.Sprintf("%%d", %s)\n', '""', "1"),
}
# A failed test would hide these from the report, so they have a run of their own.
OUTSIDE_TESTS = {
    "status/p_test.go": (
        'package p\nimport ("os"; "testing")\nfunc TestMain(m *testing.M) { os.Exit(m.Run() + %s) }\n',
        "3",
        "0",
    ),
    "start/p_test.go": ("package p\nfunc init() { _ = make([]int, 1)[len([]int{%s}):] }\n", "1, 2", "1"),
}
FEATURES = IN_TESTS | OUTSIDE_TESTS
GROUPS = (IN_TESTS, OUTSIDE_TESTS)


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(BASE)


def judged(project, paths, is_bad):
    """The packages that plain `go test` fails, and ohx's verdict."""
    project.git("clean", "-fdq")
    project.write({path: FEATURES[path][0] % FEATURES[path][1 if is_bad else 2] for path in paths})
    argv, variables = ["go", "test", "-count=1", "./..."], for_plain_go(project)
    plain = subprocess.run(argv, cwd=project.root, env=variables, capture_output=True, text=True)
    return set(re.findall(r"^FAIL\tm/(\w+)", plain.stdout, re.MULTILINE)), project.verify()


@pytest.mark.parametrize("paths", [[path] for path in FEATURES] if SEEDS else [GROUPS[share() % 2]])
def test_ohx_blocks_each_package_that_plain_go_test_fails(locked, paths):
    failed, verdict = judged(locked, paths, is_bad=True)
    assert failed == {path.partition("/")[0] for path in paths}, "The table is wrong."
    said = " ".join(each["message"] for each in verdict.data["findings"] if each["severity"] == "block")
    assert verdict.verdict == "BLOCKED" and failed <= set(re.findall(r"\w+", said)), verdict


def test_ohx_is_ready_where_plain_go_test_passes(locked):
    failed, verdict = judged(locked, FEATURES, is_bad=False)
    assert (failed, verdict.verdict, verdict.data["tests"]["passed"]) == (set(), "READY", 2), verdict
