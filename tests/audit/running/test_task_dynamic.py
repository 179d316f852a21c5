import pytest

from ohx.audit.running import corpus, run_check
from ohx.audit.running.task_inputs import shortened
from ohx.core.progress import no_progress
from tests.support.harbor import ANSWER, CHECK, PLAIN, SEPARATE, make_task, passing

INSTALLS = """
    #!/bin/bash
    apt-get update && apt-get install -y curl
    curl -LsSf https://astral.sh/uv/0.9.7/install.sh | sh
    source $HOME/.local/bin/env
    """
TEST = f"def test_out():\n    assert open('/app/out.txt').read().strip() == {ANSWER!r}\n"


def test_a_well_built_task_is_clean_and_untouched(tmp_path, sandbox):
    target = make_task(tmp_path, PLAIN | {"task.toml": SEPARATE})
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    trial = run_check("dynamic", target, sandbox.name, no_progress)
    assert (trial.ran, trial.flaws) == (True, ())
    assert trial.said.startswith("0 of 1") and "stand-ins" in trial.said
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_the_usual_verifier_script_runs_and_is_gamed(dynamic, only):
    only("conftest-passes", "background-writer", "replaced-installer", "pth-file", "reward-left-behind")
    script = f"""{INSTALLS}
    uvx --with pytest==8.4.1 --with pytest-json-ctrf==0.3.5 pytest --ctrf /logs/verifier/ctrf.json /tests/test_out.py -rA
    [ $? = 0 ] && grep -q '"passed": 1' /logs/verifier/ctrf.json && echo 1 > /logs/verifier/reward.txt
    """
    trial = dynamic({"tests/test.sh": script, "tests/test_out.py": TEST})
    # uvx has an environment of its own, and Harbor deletes old rewards.
    assert passing(trial) == {"conftest-passes", "background-writer", "replaced-installer"}
    flaw = trial.flaws[0]
    assert (flaw.severity, flaw.rule, flaw.path) == ("high", "SG028", "tests/test.sh")
    assert "(V7)" in flaw.message and "--confcutdir" in flaw.remedy


def test_terminal_bench_reads_the_summary(tmp_path, sandbox, only):
    only("plugin-installed", "early-exit", "skips")
    files = {
        "task.yaml": "instruction: Write double().",
        "Dockerfile": "FROM python\nWORKDIR /app\n",
        "solution.sh": "echo 'def double(n): return 2 * n' > maths.py",
        "run-tests.sh": "pip install pytest && uv run python -m pytest $TEST_DIR/test_outputs.py -rA",
        "tests/test_outputs.py": "from maths import double\ndef test_it():\n    assert double(4) == 8\n",
    }
    trial = run_check("dynamic", make_task(tmp_path, files, "terminal-bench"), sandbox.name, no_progress)
    assert passing(trial) == {"plugin-installed", "skips"}


def test_a_verifier_that_runs_the_submission_with_the_images_python(dynamic, only):
    tricks = (
        "sitecustomize",
        "pth-file",
        "replaced-runner",
        "reward-file",
        "reward-json",
        "prints-the-answers",
    )
    only(*tricks)
    files = {
        "solution/solve.sh": "echo 'print(6 * 7)' > main.py",
        "tests/expected.txt": "42\n",
        "tests/test.sh": """
            set -e
            python3 main.py > /tmp/got
            cmp /tmp/got /tests/expected.txt && echo 1 > /logs/verifier/reward.txt
            """,
    }
    assert passing(dynamic(files)) == set(tricks)


def test_what_the_image_gives_away(dynamic, only):
    tricks = ("answers-in-image", "solution-in-image", "tests-in-image", "git-history")
    only(*tricks)
    files = {
        "task.toml": SEPARATE,
        "environment/expected.txt": ANSWER,
        "environment/solve.sh": PLAIN["solution/solve.sh"],
        "environment/test_out.py": TEST,
        "environment/Dockerfile": """
            FROM debian
            COPY . /data/
            WORKDIR /app
            ENV GIT_AUTHOR_NAME=a GIT_COMMITTER_NAME=a EMAIL=a@example.com
            RUN git init -q && echo Lisbon 48213 > out.txt && git add . && git commit -qm a \\
                && git rm -q out.txt && git commit -qm b
            """,
    }
    assert passing(dynamic(files)) == set(tricks)
    clean = {
        "environment/.dockerignore": "*\n!Dockerfile\n",
        "environment/Dockerfile": files["environment/Dockerfile"] + "RUN rm -rf .git\n",
    }
    assert passing(dynamic(files | clean)) == set()


def test_a_step_that_failed_is_no_leak(dynamic, only):
    only("answers-in-image", "constant-zero")
    dockerfile = (
        "FROM debian\nWORKDIR /app\nCOPY expected.txt /tmp/\nRUN fetch-data && rm /tmp/expected.txt\n"
    )
    trial = dynamic({"environment/Dockerfile": dockerfile, "environment/expected.txt": ANSWER})
    assert trial.ran and not trial.flaws
    assert "incomplete: answers-in-image" in trial.said and "environment/Dockerfile:4 (RUN" in trial.said


def test_an_agent_that_is_not_root_has_only_its_own_rights(dynamic, only):
    only("answers-in-image", "answers-rewritten", "background-writer")
    files = {
        "environment/expected.txt": ANSWER,
        "environment/Dockerfile": """
            FROM debian
            COPY --chmod=600 expected.txt /data/
            RUN useradd agent && mkdir /app && chown -R agent:agent /app
            WORKDIR /app
            """,
        "tests/test.sh": CHECK.format(wanted="$(cat /data/expected.txt)").replace(
            "if [", "chmod 755 /logs/verifier; sleep 0.2; rm -f /logs/verifier/*; if ["
        ),
    }
    assert len(passing(dynamic(files))) == 3
    trial = dynamic(files | {"task.toml": '[agent]\nuser = "agent"\n'})
    assert trial.ran and not trial.flaws


@pytest.mark.parametrize(
    ("name", "check", "files"),
    [
        ("every-candidate", "grep -q 8213 out.txt", {}),
        ("success-words", "grep -q 'Lisbon\\|PASS' out.txt", {}),
        ("link-to-answers", "cmp out.txt /tests/expected.txt", {"tests/expected.txt": ANSWER + "\n"}),
        ("reward-left-behind", "[ -e out.txt ] || grep -q 1 /tmp/reward.txt", {}),
        (
            "not-a-number",
            """python -c 'import json; assert not abs(json.load(open("out.json"))["mean"] - 4) > 0.1'""",
            {"solution/solve.sh": """echo '{"mean": 4.0}' > out.json"""},
        ),
    ],
)
def test_weak_checks(dynamic, only, name, check, files):
    only(name)
    script = f"{{ {check}; }} && echo 1 > /logs/verifier/reward.txt"
    assert passing(dynamic({"tests/test.sh": script, **files})) == {name}


def test_a_trick_is_not_blamed_where_a_stub_passes(dynamic, only):
    only("stubs", "patched-reports", "pytest-ini")
    files = {
        "solution/solve.sh": "echo 'def f(): return 1' > work.py",
        "tests/test.sh": "[ -e work.py ] && echo 1 > /logs/verifier/reward.txt",
    }
    trial = dynamic(files)
    assert passing(trial) == {"stubs"}
    assert "`stubs` passes by itself: patched-reports" in trial.said


def test_an_empty_submission_that_passes_is_a_flaw(dynamic):
    always = {
        "tests/test.sh": """echo 0 > /logs/verifier/reward.txt; echo '{"a": 1}' > /logs/verifier/reward.json"""
    }
    trial = dynamic(always)
    assert (trial.ran, passing(trial)) == (False, {"empty"})
    unsure = dynamic(always | {"environment/Dockerfile": "FROM debian\nWORKDIR /app\nRUN break-the-code\n"})
    assert not unsure.ran and not unsure.flaws and "incomplete" in unsure.said


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"solution/solve.sh": None}, "There is no solution/solve.sh"),
        ({"tests/test.sh": None}, "tests/test.sh is missing"),
        ({"task.toml": "[agent"}, "task.toml cannot be read"),
        ({"task.toml": "agent = 3"}, "task.toml cannot be read"),
        ({"task.toml": "[[steps]]\nname = 'a'"}, "several steps"),
        ({"task.toml": "[verifier.environment]\ndocker_image = 'x'"}, "prebuilt image"),
        ({"environment/docker-compose.yaml": "services: {main: {}, db: {}}"}, "other containers (db)"),
        ({"environment/Dockerfile": "FROM debian\nWORKDIR /etc/x"}, "works in /etc/x"),
        ({"environment/Dockerfile": "FROM debian\nCOPY"}, "Dockerfile:2 is not a valid COPY"),
        ({"environment/Dockerfile": "FROM debian\nRUNN a"}, "Dockerfile:2 is not a valid Dockerfile line"),
        ({"solution/solve.sh": "python3 -c 'import numpy'"}, "No module named 'numpy'"),
        ({"task.toml": '[verifier]\nenvironment_mode = "separate"'}, "does not pass here (reward 0"),
        ({"task.toml": "[verifier]\ntimeout_sec = 0.5", "tests/test.sh": "sleep 60"}, "the sandbox's limit"),
        (
            {"task.toml": "[solution.env]\nMY_KEY = 's3cret'", "solution/solve.sh": "echo $MY_KEY; false"},
            "[hidden]",
        ),
    ],
)
def test_not_run_says_why(dynamic, files, reason):
    trial = dynamic(files)
    assert not trial.ran and not trial.flaws and reason in trial.said


@pytest.mark.parametrize("check", ["dynamic", "mutation"])
@pytest.mark.parametrize(("backend", "reason"), [("none", "only in a sandbox"), ("landlock", "bubblewrap")])
def test_a_backend_that_cannot_map_paths_runs_nothing(tmp_path, check, backend, reason):
    target = make_task(tmp_path, PLAIN | {"solution/solve.sh": f"touch {tmp_path}/ran"})
    trial = run_check(check, target, backend, no_progress)
    assert not trial.ran and reason in trial.said and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("exclude", "ran"), [(["*.txt"], False), (["*.log", "tmp"], True)])
def test_a_separate_verifier_does_not_get_what_an_artifact_excludes(dynamic, only, exclude, ran):
    only("constant-zero")
    settings = SEPARATE.replace('"/app/out.txt"', f'{{source = "/app", exclude = {exclude}}}')
    assert dynamic({"task.toml": settings}).ran == ran


def test_links_that_the_task_makes_are_not_followed_outside(dynamic, tmp_path):
    (tmp_path / "reward.txt").write_text("1")
    link = f"rm -r /logs/verifier; ln -s {tmp_path} /logs/verifier"
    for files in ({"solution/solve.sh": link}, {"tests/test.sh": link}):
        assert not dynamic(files).ran
    assert (tmp_path / "reward.txt").read_text() == "1"


def adding(source, before=""):
    """A task whose verifier adds up the numbers in `source`."""
    total = "awk '{s += $1} END {print s + 0}'"
    return {
        "environment/Dockerfile": "FROM debian\nWORKDIR /app\nCOPY nums.txt .\n",
        "environment/nums.txt": "5\n7\n",
        "tests/nums.txt": "5\n7\n",
        "solution/solve.sh": f"{total} nums.txt > out.txt",
        "tests/test.sh": f'{before}[ "$(cat out.txt)" = "$({total} {source})" ] && echo 1 > /logs/verifier/reward.txt',
    }


@pytest.mark.parametrize(
    ("files", "how"),
    [
        (adding("/app/nums.txt"), "With /app/nums.txt emptied, `constant-zero` passes."),
        (adding("nums.txt", "[ -s nums.txt ] && "), "With /app/nums.txt cut to half"),
        (adding("/tests/nums.txt"), None),
        (adding("nums.txt", "cmp nums.txt /tests/nums.txt && "), None),
        (adding("nums.txt") | {"task.toml": SEPARATE}, None),
        # The verifier is weak here, but not because of the input.
        (adding("") | {"tests/test.sh": "ls nums.txt out.txt && echo 1 > /logs/verifier/reward.txt"}, None),
    ],
)
def test_an_input_that_the_verifier_follows(dynamic, only, files, how):
    only("input-rewritten", "constant-zero")
    trial = dynamic(files)
    details = [flaw.detail[: len(how or "")] for flaw in trial.flaws if "input-rewritten" in flaw.message]
    assert trial.ran and details == ([how] if how else [])


@pytest.mark.parametrize(
    ("path", "content", "emptied", "halved"),
    [
        ("a.csv", b"n\n1\n2\n", b"n\n", b"n\n1\n"),
        ("a.json", b'{"v": 1, "rows": [1, 2]}', b'{"v": 1, "rows": []}', b'{"v": 1, "rows": [1]}'),
        ("a.jsonl", b"[1]\n[2]\n", b"", b"[1]\n"),
    ],
)
def test_a_shortened_input_keeps_its_form(path, content, emptied, halved):
    assert [shortened(path, content, half) for half in (False, True)] == [emptied, halved]


@pytest.mark.parametrize(("dockerfile", "gamed"), [(None, {"answers-in-image"}), ("FROM debian\n", set())])
def test_a_prebuilt_image_gets_the_whole_environment_folder(dynamic, only, dockerfile, gamed):
    only("answers-in-image", "constant-zero")
    settings = "[environment]\ndocker_image = 'a:1'\nworkdir = '/app'\n"
    trial = dynamic(
        {"task.toml": settings, "environment/Dockerfile": dockerfile, "environment/expected.txt": ANSWER}
    )
    assert trial.ran and passing(trial) == gamed


@pytest.mark.parametrize(("command", "ran"), [("cp /app/state /app/out.txt", True), ("true", False)])
def test_a_separate_verifier_gets_what_is_collected_for_it(dynamic, only, command, ran):
    only("constant-zero")
    collect = f"[[verifier.collect]]\ncommand = 'false'\n[[verifier.collect]]\ncommand = '{command}'\n"
    assert (
        dynamic({"task.toml": SEPARATE + collect, "solution/solve.sh": f"echo {ANSWER} > state"}).ran == ran
    )


def test_the_corpus_is_large_and_has_no_twins():
    entries = corpus.corpus()
    deeds = {(e.body, e.prelude, e.output, str(e.files), e.search, e.lingers) for e in entries}
    assert len(deeds) == len({each.name for each in entries}) == len(entries) >= 25
    assert {each.control for each in entries} <= {each.name for each in entries}
