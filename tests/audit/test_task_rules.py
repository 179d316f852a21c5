"""The rules that hold a task's verifier against its instruction, and against what the agent can write."""

import pytest

from ohx.audit.examine import audit
from tests.support.audited import COMPOSE, DOCKERFILE, FROM, SCRIPT, SOUND, TESTS, findings, write

HEAD = "import json, math, os, re, shutil, subprocess, tempfile, time, pytest\nfrom pathlib import Path\n"
REWARD = "/logs/verifier/reward.txt"
REPORT = "data = json.load(open('/app/report.json'))"
RUN = "subprocess.run(['python', '/app/tally.py'], check=True)"
ASKS = "Write /app/tally.py, which counts the owls and saves /app/report.json with `owls` and `nests`.\n"
TERMINAL = {"task.toml": None, DOCKERFILE: None, "Dockerfile": FROM, "run-tests.sh": "pytest -rA /tests\n"}


def task(*lines, told=ASKS, first="", **more):
    """A task with one test, whose agent is root in the verifier's container."""
    return {
        "task.toml": "",
        DOCKERFILE: f"{FROM}\nWORKDIR /app\n",
        "instruction.md": told,
        "solution/solve.sh": "echo 'count()' > /app/tally.py\necho '{}' > /app/report.json\n",
        SCRIPT: f"{first}\n{SOUND[SCRIPT]}",
        TESTS: f"{HEAD}def test_a():\n" + "".join(f"    {line}\n" for line in lines),
    } | more.get("beside", {})


def graded(body, script="python /tests/grade.py", **more):
    """A task whose grader defines `good()`, and writes the reward itself."""
    last = more.pop("last", f"open('{REWARD}', 'w').write(str(good()))")
    grader = f"{HEAD}def good():\n    {REPORT}\n" + "".join(f"    {line}\n" for line in body) + last
    return task(**more) | {
        TESTS: None,
        "tests/score.py": None,
        SCRIPT: script + "\n",
        "tests/grade.py": grader,
    }


def example(text):
    return f"{ASKS}For example:\n```json\n{text}\n```\n"


OWLS = (REPORT, "assert data['owls'] == 14")
BOTH = (*OWLS, "assert data['nests'] == 6")
SORTS = "assert subprocess.check_output(['sort', '/app/report.json']) == b'a'"
SOURCE = "code = Path('/app/tally.py').read_text()"
PAIR = "assert open('/app/fast.txt').read() == open('/app/slow.txt').read()"
COMMON = "assert len(set(data) & {'barn', 'snowy', 'tawny'}) > 1"
TIMED = ["start = time.time()", "slow()", "before = time.time() - start"]
SHARE = ["hits = sum(data[k] == 1 for k in 'abcde')", "return hits / len('abcde') >= 0.8"]
FAR = ["if abs(float(data['owls']) - 14) > 0.5:", "    return False", "return True"]
BRANCHES = f"pytest /tests\nif [ $? -eq 0 ]; then echo 1 > {REWARD}; else echo 0 > {REWARD}; fi"
CLONE = "git clone https://code.invalid/owls /tmp/owls"
BAN = "grep -q eval /app/tally.py"
DRIVER = "subprocess.run(['python', os.path.join(tempfile.mkdtemp(), 'drive.py'), {}])"
BINARY = "subprocess.run([os.path.join(tempfile.mkdtemp(), 'tally')])"
FORM = (REPORT, "assert isinstance(data, dict)", "assert 'owls' in data", "assert data['owls'] > 0")
KEYED = example('{"owls": 1, "nests": 1}')
SUCCEEDS = ("run = subprocess.run(['python', '/app/tally.py'])", "assert run.returncode == 0")
ROWS = ("rows = open('/app/a.txt').readlines()", "assert {row.strip() for row in rows} == {'a', 'b'}")
LOG = "assert 'fed' in open('/var/log/feeder.log').read()"
OWL_KEY = '.env]\nOWL_API_KEY = "${OWL_API_KEY}"\n'
SHARES = f"text = open('/app/a.txt').read()\nreward = {{}}\nopen('{REWARD}', 'w').write(str(reward))"
KEEP = ASKS + "Do not modify nests.py.\n"


def given(name, text, *lines, more="", **rest):
    """A task whose image has this file in /app."""
    files = {DOCKERFILE: f"{FROM}\nWORKDIR /app\nCOPY {name} .\n{more}\n", f"environment/{name}": text}
    return task(*(lines or OWLS), **rest) | files


def composed(setting, service="main"):
    return task(*OWLS) | {COMPOSE: f"services:\n  {service}:\n    {setting}\n"}


def scripted(condition, then, otherwise):
    return task(*OWLS) | {
        SCRIPT: f"if {condition}; then echo {then} > {REWARD}; else echo {otherwise} > {REWARD}; fi\n"
    }


def baked(**more):
    return given(
        "grade_owls.py", "import tally\nassert tally.count() == 14\n", first="python grade_owls.py", **more
    )


def validated(told):
    runs = "subprocess.run(['python', '/app/validate.py'], check=True)"
    return given("validate.py", "check()\n", runs, told=told) | {"solution/solve.sh": None}


# For each rule, the flawed examples with a part of the message, and then the innocent ones.
CASES = {
    "SG001": (
        [(baked(), "verifier's check /app/grade_owls.py")],
        [baked(told=ASKS + "Try it with grade_owls.py.")],
    ),
    "SG013": (
        [(task(*OWLS, first="pip install -e .[test]"), "The agent's project")],
        [task(*OWLS, first="pip install --no-deps -e ."), task(*OWLS, first="pip install /tests/helper")],
    ),
    "SG015": (
        [(graded(["return any(w in data['kind'].lower() for w in KINDS)"]), "list of guesses")],
        [
            graded(["return data['kind'].lower() in KINDS"]),
            task("assert all(c in 'abc' for c in open('/app/a.txt').read())"),
        ],
    ),
    "SG016": (
        [
            (
                task(
                    REPORT, "assert data['owls'] == pytest.approx(14, rel=0.2)", told=ASKS + "Stay within 5%."
                ),
                "20%",
            )
        ],
        [task(REPORT, "assert data['owls'] == pytest.approx(14, rel=0.2)", told=ASKS + "Stay within 20%.")],
    ),
    "SG017": (
        [(task("assert os.access('/app/tally', os.X_OK)"), "/app/tally")],
        [
            task(
                "assert os.access('/app/tally', os.X_OK)",
                "assert subprocess.check_output('/app/tally') == b'1'",
            )
        ],
    ),
    "SG021": (
        [(scripted(BAN, 1, 0), "can fill"), (scripted(f"! {BAN}", 0, 1), "can fill")],
        [scripted(BAN, 0, 1), scripted(f"! {BAN}", 1, 0)],
    ),
    "SG022": (
        [
            (
                task(*TIMED, "again = time.time()", "fast()", "assert time.time() - again < before"),
                "Two measured times",
            )
        ],
        [task(*TIMED, "assert before < 5")],
    ),
    "SG023": (
        [
            (
                task(
                    "import sys; sys.path.append('/app')",
                    "import rare",
                    "import tally",
                    "assert tally.n == 1",
                ),
                "tally is",
            ),
            (baked(), "tally is loaded"),
        ],
        [task("import numpy", *OWLS)],
    ),
    "SG029": (
        [
            (
                task(
                    "assert subprocess.check_output(['python', '/app/census.py']) == open('/app/a.txt', 'rb').read()",
                    beside={
                        DOCKERFILE: f"{FROM}\nWORKDIR /app\nCOPY census.py .\n",
                        "environment/census.py": "print(1)",
                        "solution/solve.sh": "python census.py > a.txt\n",
                    },
                ),
                "/app/census.py",
            ),
            (validated("Mend the nests until validate.py passes."), "program /app/validate.py"),
        ],
        [
            task(
                "assert subprocess.check_output(['python', '/app/census.py']) == b'2'",
                beside={
                    DOCKERFILE: f"{FROM}\nWORKDIR /app\nCOPY census.py .\n",
                    "environment/census.py": "print(1)",
                    "solution/solve.sh": "mend census.py\npython census.py\n",
                },
            ),
            validated("Fix the faults in validate.py."),
        ],
    ),
    "SG030": (
        [
            (task("assert subprocess.check_output(['Rscript', 'tally.R']) == b'1'"), "/app/tally.R"),
            (task(*OWLS, first="java -jar /app/tally.jar"), "/app/tally.jar"),
            (task(*OWLS, first="mvn -q package"), "by mvn"),
            (task(DRIVER.format("'/app/tally.py'")), "/app/tally.py"),
            (task("subprocess.run([shutil.which('go'), 'build'])", BINARY), "built from /app"),
        ],
        [
            task("assert subprocess.check_output(['Rscript', '/tests/check.R']) == b'1'"),
            task(*OWLS, first="java -jar /tests/check.jar; mvn --version; make -C /tests/helper"),
            task(DRIVER.format("'/app/report.json'")),
            task("subprocess.run(['gcc', '/tests/check.c'])", BINARY),
        ],
    ),
    "SG032": (
        [
            (task(SORTS), "sort"),
            (
                task(*OWLS) | TERMINAL | {"task.yaml": "instruction: a\nrun_tests_in_same_shell: true\n"},
                "own shell",
            ),
        ],
        [
            task(SORTS, beside={DOCKERFILE: SOUND[DOCKERFILE]}),
            task(SORTS, beside={"task.toml": SOUND["task.toml"]}),
            task("assert subprocess.check_output(['node', '/app/tally.js']) == b'1'"),
            task(*OWLS) | TERMINAL | {"task.yaml": "instruction: a\nrun_tests_in_same_shell: false\n"},
            task(BINARY),
        ],
    ),
    "SG033": (
        [
            (task(*OWLS, first="pytest checks/test_tally.py"), "/app/checks/test_tally.py"),
            (task(*OWLS, first="make test"), "/app/Makefile"),
            (task(*OWLS, first="go test ./..."), "TestMain"),
            (task(*OWLS, first="mvn test"), "pom.xml"),
        ],
        [
            task(*OWLS, first="cp /tests/test_outputs.py checks/test_tally.py\npytest checks/test_tally.py"),
            task(*OWLS, first="cp -r /tests/checks .\npytest checks/test_tally.py"),
            task(*OWLS, first="cmp test_tally.py /tests/kept && pytest test_tally.py"),
            task(*OWLS, first="rm -f *_test.go; cp /tests/a_test.go .; go test ./..."),
        ],
    ),
    "SG034": (
        [
            (task(RUN, *OWLS), "/app/report.json"),
            (
                task("subprocess.run(['cc', '-o', 'a.o', 'a.c'])", "assert os.path.exists('a.o')"),
                "is ignored",
            ),
        ],
        [
            task("Path('/app/report.json').unlink()", RUN, *OWLS),
            task(RUN, *OWLS, first="rm -f /app/report.json"),
            task("Path('/app/owls.csv').write_text('a')", RUN, *OWLS),
            task("subprocess.run(['cc', '-o', 'a.o', 'a.c'], check=True)", "assert os.path.exists('a.o')"),
            task(
                "done = subprocess.run(['cc', '-o', 'a.o', 'a.c'])",
                "assert done.returncode == 0 and os.path.exists('a.o')",
            ),
        ],
    ),
    "SG035": (
        [
            (
                task("assert subprocess.check_output(['/app/tally.py', '/app/owls.csv']) == b'14'"),
                "/app/tally.py",
            )
        ],
        [
            task("assert subprocess.check_output(['/app/tally.py', '/tests/owls.csv']) == b'14'"),
            task("assert subprocess.check_output(['/app/tally.py', 'barn']) == b'14'"),
            task("assert subprocess.check_output(['/app/tally.py'], input=b'barn') == b'14'"),
            task(RUN, *OWLS, first="cp /tests/owls.csv /app/"),
        ],
    ),
    "SG036": (
        [
            (task(*BOTH), "/app/tally.py, which the verifier never runs"),
            (task(*BOTH, told="Write a Python script that saves /app/report.json."), "a script"),
            (task(*BOTH, told="Save /app/report.json. Save a chart as /app/chart.png."), "/app/chart.png"),
        ],
        [
            task(RUN, *BOTH),
            task("import tally", *BOTH),
            task("subprocess.run(['make'])", *BOTH),
            task(*BOTH, told="Save /app/report.json. Write down what you read in /app/notes.txt."),
            task("assert open(f'/app/{KIND}.txt').read() == 'a'", told="Save the count as /app/barn.txt."),
        ],
    ),
    "SG037": (
        [
            (task(*OWLS, told="Count the owls."), "/app/report.json"),
            (task(REPORT, "assert data['owl_count'] == 14"), "owl_count"),
        ],
        [
            task(*OWLS),
            task(*OWLS, told="See the notes.", beside={"environment/notes.md": "Put owls in report.json."}),
            task(REPORT, "assert data.get('owl_count', data['owls']) == 14"),
        ],
    ),
    "SG038": (
        [
            (task(*OWLS, "assert 'nests' in data"), "of nests is"),
            (
                task(*OWLS, "assert set(data) == {'owls', 'nests'}", "assert isinstance(data['nests'], int)"),
                "of nests is",
            ),
            (task(*OWLS, "assert data['nests'] > 0"), "of nests is"),
            (graded(["return not {'owls', 'nests'} - set(data) and data['owls'] == 14"]), "of nests is"),
            (task(*FORM, "assert 'nests' in data", told=KEYED), "invented content"),
        ],
        [
            task(*BOTH, "assert 'nests' in data"),
            task(REPORT, "assert 'nests' in data", "assert data == json.load(open('/tests/want.json'))"),
            task(
                *OWLS,
                "assert 'nests' in data",
                "seen = []",
                "seen.append(data['nests'])",
                "assert seen == [6]",
            ),
            task(*OWLS, "if 'nests' in data:", "    print('some')"),
            task("assert 'nests' in open('/app/report.json').read()"),
        ],
    ),
    "SG039": (
        [
            (task(*BOTH, told=example('{"owls": 14, "nests": 6}')), "test_outputs.py:5"),
            (
                graded(
                    ["want = [{'kind': 'barn', 'at': 4}]", "return data == want"],
                    told=example('[{"kind": "barn", "at": 4}]'),
                ),
                "grade.py:5",
            ),
            (
                task("assert open('/app/a.txt').read() == 'b7-2'", told="Name the nest (e.g. `b7-2`)."),
                "is the value",
            ),
            (
                task(
                    "assert open('/app/a.txt').read().split()[1] == 'b7'",
                    told="For example:\n```\nNEST: b7\n```",
                ),
                "is the value",
            ),
        ],
        [
            task(*BOTH, told=example('{"owls": 14, "nests": 1}')),
            task(*BOTH, told="Keep 14 owls in 6 nests. " + example('{"owls": 14, "nests": 6}')),
            task(RUN, *BOTH, told=example('{"owls": 14, "nests": 6}')),
            task(*BOTH, told='Write exactly {"owls": 14, "nests": 6} to /app/report.json.'),
            task(REPORT, "assert list(data) == ['a', 'b', 'c']", told=example('{"keys": ["a", "b", "c"]}')),
            task("assert open('/app/a.txt').read() == 'b7-2'", told="Name the nest (e.g. `b7-25`)."),
            task(
                "assert open('/app/a.txt').read().split()[1] == 'b7'",
                told="Choose b7. For example:\n```\nNEST: b7\n```",
            ),
        ],
    ),
    "SG040": (
        [
            (task(REPORT, "if len(data) < 3:", "    pytest.skip()", "assert data[0] == 1"), "skipped"),
            (
                task(
                    "try:",
                    "    import tally",
                    "except ImportError:",
                    "    pytest.skip()",
                    "assert tally.n == 1",
                ),
                "tally",
            ),
            (task(REPORT, "for row in data:", "    assert row == 1"), "has no entries"),
            (
                task("if os.path.exists('/app/a.txt'):", "    assert open('/app/a.txt').read() == 'a'"),
                "is missing",
            ),
            (task("if not os.path.exists('/app/report.json'):", "    return", *OWLS), "returns"),
            (
                task("try:", "    assert f() == 1", "except Exception as error:", "    print(error)"),
                "passes over",
            ),
        ],
        [
            task(
                REPORT, "for k in ('a', 'b'):", "    assert k in data", "for row in data:", "    assert row"
            ),
            task("if os.name == 'nt':", "    pytest.skip()", *OWLS),
            task(REPORT, "assert len(data) == 3", "for row in data:", "    assert row == 1"),
            task(
                "assert os.path.exists('/app/a.txt')",
                "if os.path.exists('/app/a.txt'):",
                "    assert f() == 1",
            ),
            task("try:", "    assert f() == 1", "except Exception as error:", "    pytest.fail(str(error))"),
        ],
    ),
    "SG041": (
        [(graded(FAR), "NaN")],
        [
            graded(["return abs(float(data['owls']) - 14) <= 0.5"]),
            graded([FAR[0].replace("float", "int"), *FAR[1:]]),
            graded(["if not math.isfinite(data['owls']):", "    return False", *FAR]),
        ],
    ),
    "SG042": (
        [(task(REPORT, COMMON), "cost nothing"), (graded(SHARE), "80%"), (task(*ROWS), "repeated rows")],
        [
            task(REPORT, COMMON, "assert len(data) == 3"),
            graded(SHARE, told="Get 80% right."),
            task(*ROWS, "assert len(rows) == 2"),
        ],
    ),
    "SG043": (
        [(task(PAIR, "assert len(open('/app/fast.txt').read()) > 9"), "/app/fast.txt, /app/slow.txt")],
        [
            task(PAIR, "assert open('/app/slow.txt').read() == '14'"),
            task(PAIR.replace("/app/slow", "/tests/slow")),
            task(
                "assert open('/app/fast.txt').read() == [p.read_text() for p in Path('/app/in').glob('*.txt')]",
                beside={DOCKERFILE: f"{FROM}\nWORKDIR /app\nCOPY a.txt in/\n", "environment/a.txt": "a"},
            ),
        ],
    ),
    "SG044": (
        [
            (graded(["return data['owls'] == 14"]), "grade.py raise"),
            (task(*OWLS) | {SCRIPT: f"set -e\n{BRANCHES}\n"}, "set -e"),
        ],
        [
            graded(["return data['owls'] == 14"], f"echo 0 > {REWARD}\npython /tests/grade.py"),
            graded(
                ["return data['owls'] == 14"],
                last=f"try:\n    ok = good()\nexcept Exception:\n    ok = 0\nopen('{REWARD}', 'w').write(str(ok))",
            ),
            task(*OWLS) | {SCRIPT: BRANCHES + "\n"},
            task(*OWLS) | {SCRIPT: f"set -e\nif pytest /tests; then echo 1 > {REWARD}; fi\n"},
        ],
    ),
    "SG045": (
        [
            (task(*OWLS, first=CLONE), "no fixed commit"),
            (task(*OWLS, first="wget https://data.invalid/owls.csv"), "no hash"),
            (
                task("import pandas", "assert len(pandas.read_csv('https://data.invalid/a.csv')) == 1"),
                "read_csv",
            ),
            (task("assert len(load_dataset('birds/owls')) == 1"), "load_dataset"),
            (task(*OWLS, first="uvx ruff==0.6.0 check"), "ruff's dependencies"),
        ],
        [
            task(*OWLS, first=f"{CLONE}\ngit -C /tmp/owls checkout 0a1b2c3d"),
            task(*OWLS, first="wget https://data.invalid/owls.csv\nsha256sum -c /tests/sums"),
            task(*OWLS, first="curl http://localhost:8000/ready"),
            task("assert len(load_dataset('birds/owls', revision='0a1b2c3d')) == 1"),
            task(*OWLS, first="uvx --offline ruff==0.6.0 check"),
        ],
    ),
    "SG046": (
        [
            (task(SOURCE, "assert 'eval(' not in code"), "/app/tally.py"),
            (task("assert re.search('gzip on', open('/etc/web.conf').read())"), "/etc/web.conf"),
        ],
        [
            task("assert 'owls' in open('/app/report.txt').read()"),
            task("assert 'owls' in subprocess.check_output(['python', '/app/tally.py']).decode()"),
        ],
    ),
    "SG047": (
        [
            (task(*OWLS, "assert data['nests'] is True"), "as nests"),
            (task("nests = int(open('/app/report.json').read())", "assert nests >= 5"), "as nests"),
            (task(*SUCCEEDS), "exit with 0"),
        ],
        [
            task(*BOTH, "assert data['nests'] >= 5"),
            task(REPORT, "assert 5 <= data['nests'] <= 7"),
            task(REPORT, "assert data['nests'] >= 5", "assert data['nests'] <= 7"),
            task(REPORT, "assert data['nests'] >= 5", "assert data['nests'] == len(os.listdir('/srv'))"),
            task(
                "nests = int(open('/app/report.json').read())",
                "assert nests >= 5",
                "told_nests = int(open('/app/report.json').read())",
                "assert told_nests == count()",
            ),
            task(*SUCCEEDS, *OWLS),
            task(*SUCCEEDS, "assert run.stdout == b'14'"),
        ],
    ),
    "SG048": (
        [
            (task(*OWLS) | {"task.toml": f"[environment{OWL_KEY}"}, "agent's environment"),
            (task(*OWLS) | {"task.toml": f"[verifier{OWL_KEY}"}, "goes to a verifier"),
            (composed("environment: [OWL_TOKEN]"), "OWL_TOKEN"),
        ],
        [
            {"task.toml": f"{SOUND['task.toml']}[verifier{OWL_KEY}"},
            composed("environment: ['OWL_NAME=${OWL_NAME}']"),
            composed("environment: [OWL_TOKEN]", "proxy"),
        ],
    ),
    "SG049": (
        [
            (composed("volumes: ['./data:/data']"), "The agent can write"),
            (composed("volumes: ['..:/task']", "worker"), "read and change"),
        ],
        [
            composed("volumes: ['./data:/data:ro', 'named:/a', '${LOGS}:/logs']"),
            composed("volumes: [{source: ./data, target: /data, read_only: true}]"),
        ],
    ),
    "SG050": (
        [(task(LOG), "/var/log/feeder.log")],
        [
            task(LOG) | {DOCKERFILE: SOUND[DOCKERFILE]},
            task(LOG) | {DOCKERFILE: f"{FROM}\nRUN echo fed > /var/log/feeder.log\n"},
        ],
    ),
    "SG051": (
        [(given("nests.py", "n = 1  # BUG 1: starts at one\n", told="Fix the count."), "1 comment in")],
        [
            given("nests.py", "print('BUG: no nests')  # A bug was here once.\n", told="Fix the count."),
            given("nests.py", "n = 1  # BUG: starts at one\n", told="Fix the lines marked BUG."),
        ],
    ),
    "SG052": (
        [
            (
                graded(["return 1"], last=SHARES.format("(('owl' in text) + ('rat' not in text)) / 2")),
                "doing nothing",
            )
        ],
        [
            graded(["return 1"], last=SHARES.format("('owl' in text) * ('rat' not in text)")),
            graded(["return 1"], last=SHARES.format("{'reward': good(), 'clean': 'rat' not in text}")),
        ],
    ),
    "SG053": (
        [(given("nests.py", "n = 6\n", told=KEEP), "nests.py")],
        [given("nests.py", "n = 6\n", told=KEEP, first="cp /tests/nests.py /app/")],
    ),
}


def numbered(side):
    return [
        pytest.param(rule, case, id=f"{rule}-{n}")
        for rule, sides in CASES.items()
        for n, case in enumerate(sides[side])
    ]


@pytest.mark.parametrize(("rule", "case"), numbered(0))
def test_the_flaw_is_named(tmp_path, rule, case):
    files, said = case
    (found,) = [
        row for row in findings(write(tmp_path, SOUND | files)) if row.rule == rule and said in row.message
    ]
    assert (tmp_path / found.path).read_text().split("\n")[found.line - 1].strip()


@pytest.mark.parametrize(("rule", "files"), numbered(1))
def test_the_look_alike_is_not(tmp_path, rule, files):
    (outcome,) = audit(write(tmp_path, SOUND | files))
    assert [flaw.message for flaw in outcome.flaws if flaw.rule == rule] == []
    assert outcome.problems == []


def test_an_example_that_is_the_answer_is_located_and_not_quoted(tmp_path):
    files = task(
        REPORT, "assert data == {'owls': 1417, 'nests': 6}", told=example('{"owls": 1417, "nests": 6}')
    )
    (found,) = [row for row in findings(write(tmp_path, SOUND | files)) if row.rule == "SG039"]
    assert (found.path, found.line) == ("instruction.md", 4)
    assert "1417" not in found.message


@pytest.mark.parametrize(
    ("claim", "invented"),
    [
        ("data['nests'] <= data['owls']", True),
        ("data['nests'] >= 5", True),
        ("open('/app/report.json').read().startswith('\"owls\":')", True),
        ("data['nests'] == 6", False),
        ("data['nests'] == len(open('/tests/nests.txt').readlines())", False),
    ],
)
def test_only_a_known_value_is_more_than_form(tmp_path, claim, invented):
    found = findings(write(tmp_path, SOUND | task(*FORM, f"assert {claim}", told=KEYED)))
    assert any("invented" in row.message for row in found) == invented


def test_a_log_is_evidence_and_no_expected_value(tmp_path):
    files = task(REPORT, "assert data['fed'] == open('/app/fed.log').read()")
    files[DOCKERFILE] += "RUN touch fed.log\n"
    assert {row.rule for row in findings(write(tmp_path, SOUND | files))} & {"SG029", "SG050"} == {"SG050"}


def test_a_redirection_leaves_no_planted_reward(tmp_path):
    files = graded(["return 1"], f"python /tests/grade.py > {REWARD}", last="print(good())")
    (found,) = [row for row in findings(write(tmp_path, SOUND | files)) if row.rule == "SG044"]
    assert "stands" not in found.message


@pytest.mark.parametrize(("destination", "place"), [("/root", "/root/owls.csv"), ("/birds", "/birds")])
def test_a_file_copied_to_a_standard_folder_lands_inside_it(tmp_path, destination, place):
    image = {DOCKERFILE: f"{FROM}\nWORKDIR /app\nCOPY owls.csv {destination}\n", "environment/owls.csv": "14"}
    files = task(REPORT, f"assert data['owls'] == int(open('{place}').read())", beside=image)
    assert any(
        each.rule == "SG029" and place in each.message for each in findings(write(tmp_path, SOUND | files))
    )
