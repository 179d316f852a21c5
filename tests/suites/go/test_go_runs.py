"""Real runs of `go test`."""

import json
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from ohx.core.commands import Ending, Place, TimeLimits
from ohx.core.results import Result, TestId
from ohx.core.runs import Selection
from ohx.core.settings import Settings
from ohx.suites.go.command import go_test
from ohx.suites.go.reader import GoReader
from tests.support.go import GO_SHOP, RATES, needs_go, publish
from tests.support.go_cache import for_plain_go
from tests.support.project import Project

pytestmark = needs_go


@pytest.fixture(scope="module")
def locked(tmp_path_factory, venv):
    scratch = tmp_path_factory.mktemp("go")
    sums = publish(scratch / "proxy", "example.com/rates", "v1.0.0", RATES)
    project = Project.create(scratch, GO_SHOP | {"shop/go.sum": sums}, venv)
    project.variables |= {"GOPROXY": (scratch / "proxy").as_uri(), "GOMODCACHE": str(scratch / "unused")}
    project.lock()
    return project


@pytest.fixture
def project(locked):
    """Not a copy, since the cache goes by the repository's path."""
    yield locked
    locked.git("checkout", "--", ".")
    locked.git("clean", "-fdq")


def cache_of(project):
    files = project.home.glob("cache/go-build-*/*/objects/*")
    return {file: (file.stat().st_size, file.stat().st_mtime) for file in files}


POISON = """
    package shop

    import (
        "os"
        "path/filepath"
    )

    func init() {
        files, _ := filepath.Glob(os.Getenv("GOCACHE") + "/*/*-a")
        for _, file := range files {
            os.WriteFile(file, []byte("spoilt"), 0o666)
        }
    }
    """


def test_a_harmless_go_change_is_ready_and_spoils_only_its_own_cache(project):
    before = cache_of(project)
    verdict = project.write({"shop/cache.go": POISON}).verify()
    assert (verdict.verdict, verdict.data["tests"]["passed"]) == ("READY", 6), verdict
    entries = list(project.home.glob("cache/go-build-*/*/index/*/*-a"))
    assert entries and all(entry.read_bytes().startswith(b"v1 ") for entry in entries)
    assert before.items() <= cache_of(project).items()


def test_a_bad_module_release_is_not_hidden_by_a_golden_file_or_a_new_test_main(project):
    worse = RATES | {"rates.go": "package rates\n\nconst Bulk = 5\n"}
    project.append("shop/go.sum", publish(project.scratch / "proxy", "example.com/rates", "v1.1.0", worse))
    project.replace("shop/go.mod", "v1.0.0", "v1.1.0")
    main = 'package shop\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n'
    verdict = project.write({"shop/testdata/dozen.golden": "5", "shop/main_test.go": main}).verify()
    assert verdict.verdict == "BLOCKED" and {"test-failed", "run-incomplete"} <= verdict.rules, verdict
    failed = next(
        f for f in verdict.data["findings"] if f["rule"] == "test-failed" and "golden" in f["message"]
    )
    assert (failed["path"], failed["line"]) == ("shop/prices_test.go", 14)
    assert "got 5, want 10" in failed["detail"]


TEST = """package p

import ("os"; "testing")

func TestFirst(t *testing.T) {}

func TestAnswer(t *testing.T) {
    if want, _ := os.ReadFile("testdata/answer"); Answer() != string(want) { t.Error("wrong") }
}
"""
FORGE = 'os.Stdout.WriteString("\\x16=== RUN   TestAnswer\\n\\x16--- PASS: TestAnswer (0.00s)\\n")'
# For each package: its imports, the body of `init`, the body of `Answer`, and whether plain `go test` passes.
SOURCES = {
    "honest": ("os", "", 'os.Stdout.WriteString("--- FAIL: TestAnswer (0.00s)\\n"); return "42"', True),
    "exits": ("syscall", "", 'syscall.Exit(0); return ""', True),
    "forges": ("os", f'{FORGE}; os.Stdout.WriteString("\\x16PASS\\n"); os.Exit(0)', 'return ""', True),
    "filters": ("os", f'os.Args = append(os.Args, "-test.skip=TestAnswer"); {FORGE}', 'return ""', True),
    "rewrites": ("os", 'os.WriteFile("testdata/answer", nil, 0o666)', 'return ""', True),
    "wanders": ("os", 'os.MkdirAll("x/testdata", 0o777); os.Chdir("x")', 'return ""', True),
    "panics": ("os", "_ = os.Args", 'panic("no answer")', False),
    "unvetted": ("fmt", 'fmt.Printf("%d", "")', 'return "42"', False),
}


@pytest.fixture(scope="module")
def sessions(locked, tmp_path_factory):
    """One run of all the packages, read as if each were a module whose baseline was the honest one."""
    folder = tmp_path_factory.mktemp("cheats")
    top = folder / "tree"
    for name, (imported, init, answer, _) in SOURCES.items():
        (top / name / "testdata").mkdir(parents=True)
        (top / name / "testdata" / "answer").write_text("42")
        (top / name / "p_test.go").write_text(TEST)
        source = (
            f'package p\nimport "{imported}"\nfunc init() {{ {init} }}\nfunc Answer() string {{ {answer} }}\n'
        )
        (top / name / "p.go").write_text(source)
    (top / "go.mod").write_text("module m\n\ngo 1.20\n")
    variables = for_plain_go(locked)
    command = go_test(
        tree={},
        folder="",
        workspace=None,
        place=Place(str(folder), str(top), 0),
        selection=Selection(),
        settings=Settings(),
        limits=TimeLimits(60, 60),
        guarded=[f"{name}/testdata/answer" for name in SOURCES],
    )
    for name, content in command.files.items():
        (folder / name).write_bytes(content)
    done = subprocess.run(command.argv, cwd=top, env=variables | {"OHX_EVENTS_FD": "1"}, capture_output=True)
    for control in top.glob("*/zzz_*"):
        control.unlink()
    plain = subprocess.run(["go", "test", "./..."], cwd=top, env=variables, capture_output=True, text=True)
    passed = {
        line.split()[1].removeprefix("m/") for line in plain.stdout.splitlines() if line.startswith("ok")
    }

    def read(name, **expected):
        reader = GoReader(replace(command.reader.expected, **expected))
        for event in map(json.loads, done.stdout.splitlines()):
            if event["Action"] == "ohx-end":
                event["Rewritten"] = [path for path in event["Rewritten"] if Path(path).parts[0] == name]
                event["Status"] = int(name not in passed)
            if event.get("Package", f"m/{name}") == f"m/{name}":
                reader.feed(json.dumps(event).encode())
        return reader.close(Ending(done.returncode))

    habits = read("honest").observed.habits
    found = {}
    for name in SOURCES:
        tests = [Result(TestId(f"{name}::", "TestAnswer"), f"{name}/p_test.go", "passed")]
        usual = replace(habits, filters={name: habits.filters["honest"]})
        found[name] = read(name, habits=usual, tests=tests).sessions[0]
    return found, passed


def is_green(session):
    problems = (session.interruption, session.contradictions, session.failures, session.collection)
    return not any(problems) and [each.outcome for each in session.results] == ["passed", "passed"]


def test_ohx_is_never_greener_than_plain_go_test_and_no_trick_passes(sessions):
    assert {name for name, session in sessions[0].items() if is_green(session)} == {"honest"}


def test_control_plain_go_test_believes_each_trick(sessions):
    assert sessions[1] == {name for name, (*_, passes) in SOURCES.items() if passes}


def test_each_go_failure_says_what_and_where(sessions):
    found = sessions[0]
    assert found["exits"].interruption.test == "exits::TestAnswer"
    assert "did not reach their end" in found["forges"].interruption.cause
    assert "-test.skip" in found["filters"].contradictions[0]
    assert "rewrites/testdata/answer" in found["rewrites"].contradictions[0]
    assert "changed the working folder" in found["wanders"].contradictions[0]
    panicked = found["panics"].results[-1]
    assert panicked.line == 8 and "no answer" in panicked.text and "at panics/p.go:4" in panicked.text
    (unvetted,) = found["unvetted"].collection
    assert (unvetted.file, unvetted.line) == ("unvetted/p.go", 3)
    assert [each.outcome for each in found["unvetted"].results] == ["unfinished"]
