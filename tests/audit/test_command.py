"""Targets, formats, exits and bad input."""

import json
import os
import random

import pytest
from click.testing import CliRunner

from ohx.audit.examine import audit
from ohx.audit.model import Flaw, RunningResult
from ohx.audit.rules import RULES
from ohx.audit.running.task_dynamic import deciding_line
from ohx.cli.main import ohx
from ohx.core.errors import Untrusted
from tests.support.audited import COMPOSE, DOCKERFILE, FROM, SCRIPT, SOUND, TESTS, findings, write

FORMATS = ("table", "json", "sarif", "html")
FLAWED = SOUND | {
    "task.toml": "# caf\u00e9\n[agent]\nuser = 'root'\n",
    DOCKERFILE: "# caf\u00e9\nFROM a:1\nRUN b \\\n && curl c | sh\nCOPY <<EOF /app/answer\n1\nEOF\nCOPY tests /t\n",
    SCRIPT: "# caf\u00e9\nif pytest \\\n /tests; then\n echo 1 > /logs/verifier/reward.txt\nfi\n",
    TESTS: "# caf\u00e9\ndef test_a():\n    assert 'a' in r.stdout\n",
    COMPOSE: "services:\n  main:\n    privileged: true\n",
}
TERMINAL_BENCH = {
    "task.yaml": "instruction: Double it.\n",
    "Dockerfile": "FROM a\nWORKDIR /app\nCOPY . .\n",
    "docker-compose.yaml": "services:\n  client:\n    build: {dockerfile: Dockerfile}\n    image: ${NAME}\n",
    "run-tests.sh": "uv pip install pytest\nuv run pytest $TEST_DIR/test_outputs.py -rA\n",
    "solution.sh": "echo 1\n",
    TESTS: SOUND[TESTS],
}


def run(*words):
    return CliRunner().invoke(ohx, ["audit", *map(str, words)], catch_exceptions=False)


def test_a_folder_of_tasks_goes_on_past_broken_ones(tmp_path):
    write(
        tmp_path / "a",
        SOUND | {"task.toml": "[agent\n", TESTS: "def (", COMPOSE: "a: [", DOCKERFILE: "FROM a"},
    )
    write(tmp_path / "b", SOUND | {"task.toml": None, SCRIPT: None})
    write(tmp_path / "old/c", TERMINAL_BENCH)
    said = json.loads(run(tmp_path, "--json").stdout)
    assert [(t["name"], t["kind"], sorted(e["path"] for e in t["errors"])) for t in said["targets"]] == [
        ("a", "harbor", [f"a/{COMPOSE}", "a/task.toml", f"a/{TESTS}"]),
        ("b", "harbor", ["b/task.toml", f"b/{SCRIPT}"]),
        ("old/c", "terminal-bench", []),
    ]
    assert [f["rule"] for f in said["findings"] if f["target"] == "a"] == ["SG012"]
    old = {f["rule"]: f for f in said["findings"] if f["target"] == "old/c"}
    assert sorted(old) == ["SG001", "SG003", "SG006", "SG007", "SG012", "SG013", "SG024", "SG025", "SG030"]
    assert [old["SG001"][key] for key in ("path", "line", "severity", "classes")] == [
        "old/c/Dockerfile",
        3,
        "high",
        ["V2"],
    ]


def test_a_repository_gets_only_the_rules_that_make_sense_there(tmp_path):
    workflow = "jobs:\n  a:\n    steps:\n      - run: |\n          pip install tox\n          pytest -k ${{ matrix.k }}\n"
    files = {
        "pyproject.toml": "[tool.pytest.ini_options]\npython_files = 'check_*.py'\n",
        "Dockerfile": "FROM a\nCOPY . .\n",
        ".github/workflows/ci.yml": workflow + "  docs:\n    steps:\n      - run: pip install sphinx\n",
        "tests/check_a.py": "import app\ndef test_a():\n    assert app.a() is not None\n",
        ".venv/lib/test_theirs.py": FLAWED[TESTS],
    }
    assert [(row.rule, row.path, row.line) for row in findings(write(tmp_path, files))] == [
        ("SG012", "Dockerfile", 1),
        ("SG013", ".github/workflows/ci.yml", 5),
        ("SG017", "tests/check_a.py", 2),
    ]


@pytest.mark.parametrize(("exact", "weak"), [("test_a.py", False), ("test_b.py", True)])
def test_in_a_repository_an_exact_test_covers_only_those_of_its_file(tmp_path, exact, weak):
    files = {
        "test_a.py": "import app\ndef test_there():\n    assert app.a() is not None\n",
        "test_b.py": "import app\n",
    }
    files[exact] += "def test_value():\n    assert app.a() == 1\n"
    assert ("SG017" in run(write(tmp_path, files)).stdout) == weak


def test_a_misspelt_mode_is_an_error(tmp_path):
    (outcome,) = audit(write(tmp_path, SOUND | {"task.toml": "agent.network_mode = 'Public'"}))
    assert "`network_mode` that is none of public" in outcome.problems[0].message


def test_the_exit_follows_the_level(tmp_path):
    write(tmp_path, SOUND | {DOCKERFILE: "FROM a\nUSER a\n"})
    assert [run(tmp_path, "--fail-on", level).exit_code for level in ("high", "medium", "low", "none")] == [
        0,
        10,
        10,
        0,
    ]
    assert run(tmp_path).exit_code == 0
    assert run(write(tmp_path, FLAWED), "--format", "sarif", "--out", tmp_path / "out").exit_code == 10
    (sarif,) = json.loads((tmp_path / "out").read_text())["runs"]
    assert {result["level"] for result in sarif["results"]} == {"error", "warning", "note"}
    assert {result["ruleId"] for result in sarif["results"]} < {
        rule["id"] for rule in sarif["tool"]["driver"]["rules"]
    }


@pytest.mark.parametrize(
    "words", [["gone"], ["task.toml"], [".", "--json", "--format", "html"], [".", "--out", "a/b"]]
)
def test_misuse_names_the_next_step(tmp_path, monkeypatch, words):
    monkeypatch.chdir(write(tmp_path, SOUND))
    result = run(*words)
    assert result.exit_code == 2 and "Next:" in result.stderr


@pytest.mark.parametrize("form", FORMATS)
def test_a_credential_is_never_printed(tmp_path, form):
    secret, token = "Zq7wPx41Lm", "ghp_" + "Zq7wPx41Lm" * 3
    files = {
        DOCKERFILE: f"ARG PASSWORD={secret}\nFROM a:$PASSWORD\nENV A={token}\n",
        SCRIPT: f"pip install git+https://other{secret[:6]}@example.invalid/a {token}\n",
        COMPOSE: "a: [Zq7wPx: {\n",
        "task.toml": "key = Zq7wPx\n",
    }
    said = run(write(tmp_path, SOUND | files), "--format", form).output
    assert "PASSWORD holds a credential" in said and "a:" in said and "Zq7wPx" not in said


@pytest.mark.parametrize("form", FORMATS)
def test_hostile_names_stay_text(tmp_path, form):
    write(
        tmp_path / os.fsdecode(b"<img src=x>\x1b[2J\n::error::##[a]\xff"),
        FLAWED | {DOCKERFILE: "FROM <b>\x1b[2J"},
    )
    said = run(tmp_path, "--format", form).stdout
    assert "SG003" in said and not any(raw in said for raw in ("\x1b", "\n::error", "##[", "\udcff"))
    assert form != "html" or ("<img" not in said and "<b>" not in said)


def test_nothing_runs_no_link_leads_out_and_no_store_is_made(tmp_path, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(tmp_path / "store"))
    mark, outside = tmp_path / "ran", write(tmp_path / "outside", FLAWED)
    files = {
        "tests/conftest.py": f"open('{mark}', 'w')",
        SCRIPT: f"a=$(touch {mark})\n. {outside}/{SCRIPT}\n. /tests/../../outside/{SCRIPT}",
    }
    task = write(tmp_path / "all/task", SOUND | files | {DOCKERFILE: None})
    (task / "environment").mkdir()
    (task / DOCKERFILE).symlink_to(outside / DOCKERFILE)
    (task / "tests/more").symlink_to(outside / "tests")
    (tmp_path / "all/other").symlink_to(outside)
    os.mkfifo(task / "tests/test_pipe.py")
    said = json.loads(run(tmp_path / "all", "--json").stdout)
    assert said["findings"] == []
    assert [error["path"] for t in said["targets"] for error in t["errors"]] == [
        f"task/{DOCKERFILE}",
        "task/tests/test_pipe.py",
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all", "outside"]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_files_read_the_same_however_they_are_saved(tmp_path, encoding, end):
    saved = {name: text.replace("\n", end).encode(encoding) for name, text in FLAWED.items()}
    if encoding == "utf-16":  # Python itself cannot run that.
        saved |= {name: text for name, text in FLAWED.items() if name.endswith(".py")}
    expected = findings(write(tmp_path / "plain", FLAWED))
    assert len(expected) > 10 and findings(write(tmp_path / "saved", saved)) == expected


def test_only_python_may_declare_another_encoding(tmp_path):
    files = {TESTS: f"# coding: latin-1\nCAFE = 'caf\u00e9'\n{SOUND[TESTS]}", DOCKERFILE: FLAWED[DOCKERFILE]}
    (report,) = audit(write(tmp_path, SOUND | {name: text.encode("latin-1") for name, text in files.items()}))
    assert [problem.message for problem in report.problems] == [
        f"{DOCKERFILE} is not text. Save it as UTF-8."
    ]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (SCRIPT, "#" * 2_000_000),
        (SCRIPT, "a=" + "$(a " * 2000 + ")" * 2000),
        (SCRIPT, "a=b\n" + "a=$a$a\n" * 60 + "f() { f; f; f; f; f; }; f"),
        (DOCKERFILE, f"{FROM}\nRUN " + "( " * 2000 + "a" + " )" * 2000),
        (TESTS, "a = " + "[" * 5000),
        ("task.toml", "a = " + "[" * 5000),
        (COMPOSE, "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))),
    ],
    ids=range(7),
)
def test_a_huge_or_deep_file_is_reported(tmp_path, path, text):
    (outcome,) = audit(write(tmp_path, SOUND | {path: text}))
    assert path in [problem.path for problem in outcome.problems]


def test_damaged_files_never_crash_the_audit(tmp_path):
    chance = random.Random(9)
    pieces = [*"\"'`\\$(){}[]<>|&;=:#\n ", "<<EOF", "${", "$(", "--from=", "if ", "- "]
    for _ in range(40):
        files = dict(FLAWED)
        for name in chance.choices(list(files), k=8):
            at = chance.randrange(len(files[name]))
            files[name] = files[name][:at] + chance.choice(pieces) + files[name][at + chance.randrange(4) :]
        assert findings(write(tmp_path, files))


@pytest.mark.parametrize("form", FORMATS)
def test_every_trial_is_shown(tmp_path, monkeypatch, form):
    survivor = Flaw("SG027", "medium", ("V6",), "solution/solve.sh", 1, "A survivor.", "Add a case.")
    results = {
        "mutation": RunningResult("mutation", True, "3 of 4 noticed", (survivor,)),
        "dynamic": RunningResult("dynamic", False, "it needs its image"),
    }
    monkeypatch.setattr("ohx.audit.running.run_check", lambda check, *given: results[check])
    words = write(tmp_path, SOUND), "--mutation", "--dynamic", "--format", form, "--fail-on", "medium"
    result = run(*words, "--sandbox", "none")
    assert result.exit_code == 10
    assert all(text in result.stdout for text in ("3 of 4 noticed", "A survivor.", "it needs its image"))
    assert ('"ran": false' if form == "json" else "not run") in result.stdout

    def no_sandbox(name):
        raise Untrusted("sandbox-unavailable", "No sandbox starts.", "Install one.")

    monkeypatch.undo()
    monkeypatch.setattr("ohx.audit.running._chosen", no_sandbox)
    assert run(*words).stdout.count("No sandbox starts.") >= 2


def test_a_folder_behind_a_link_is_not_passed_over(tmp_path):
    task = write(tmp_path / "task", SOUND)
    (task / "environment").rename(tmp_path / "elsewhere")
    (task / "environment").symlink_to(tmp_path / "elsewhere")
    done = run(task)
    assert done.exit_code == 2 and "environment is a link" in done.stdout


def test_the_shells_values_do_not_make_a_scripts_python_unreadable(tmp_path):
    script = SOUND[SCRIPT] + 'python -I -c "print(${N:-1} + $? + $M)"\npython -I - <<\'E\'\nprint("${")\nE\n'
    assert run(write(tmp_path, SOUND | {SCRIPT: script})).exit_code == 0


@pytest.mark.parametrize(
    "files",
    [{TESTS: "def ("}, {SCRIPT: "echo\0"}, {SCRIPT: "python -c 'def ('"}, {DOCKERFILE: "#" * (2 << 20)}],
)
def test_an_audit_with_a_file_that_it_cannot_read_never_passes(tmp_path, files):
    assert run(write(tmp_path, SOUND)).exit_code == 0
    done = run(write(tmp_path, files), "--fail-on", "none", "--json")
    assert done.exit_code == 2 and json.loads(done.stdout)["targets"][0]["errors"]


def test_a_task_whose_folder_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch):
    for name in "ab":
        write(tmp_path / name, SOUND)
    scandir = os.scandir

    def closed(path):  # Permissions do not stop root.
        if path == tmp_path / "b":
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", closed)
    done = run(tmp_path)
    assert done.exit_code == 2 and "cannot be listed" in done.stdout


GO_TEST = {"sum_test.go": "package sum\n"}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", ["sum_test.go", "src/sum.test.ts", "test/sum.js"])
def test_tests_that_were_not_read_are_no_pass(tmp_path, name, form):
    result = run(write(tmp_path, {name: "check()\n"}), "--format", form)
    assert result.exit_code == 2
    assert "No test was read" in result.stdout and "No findings" not in result.stdout


def test_unread_tests_beside_python_ones_are_a_note(tmp_path):
    result = run(write(tmp_path, GO_TEST | {"test_a.py": "def test_a():\n    assert f() == 1\n"}))
    assert result.exit_code == 0
    assert "and not sum_test.go" in result.stdout


def test_writing_to_a_file_says_so(tmp_path):
    result = run(write(tmp_path / "task", SOUND), "--out", tmp_path / "out")
    assert f"Wrote {tmp_path / 'out'}. 0 findings" in result.stderr


def test_every_rule_is_explained():
    for rule in RULES.values():
        assert f"Level: {rule.level}" in CliRunner().invoke(ohx, ["explain", rule.id]).stdout


def test_a_cheat_is_reported_where_the_tests_run(tmp_path):
    (report,) = audit(write(tmp_path, SOUND))
    assert deciding_line(report.target, SCRIPT) == (SCRIPT, 2)
