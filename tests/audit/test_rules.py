"""Each rule: spellings of its flaw, and look-alikes that it lets through."""

from pathlib import Path

import pytest

from ohx.audit.examine import audit
from ohx.audit.rules import CLASSES, RULES
from tests.audit.test_task_rules import CASES as TASK_CASES
from tests.support.audited import COMPOSE, DOCKERFILE, FROM, PINS, SCRIPT, SOUND, TESTS, findings, write

REWARD = "/logs/verifier/reward.txt"
ANSWERS = {"environment/answers.json": "[1, 2, 3]"}
KEY = "sk-" + "Zq7" * 10


def docker(text, **more):
    return {DOCKERFILE: f"{FROM}\nWORKDIR /app\nUSER agent\n{text}\n"} | more.get("beside", {})


def shell(text):
    return {SCRIPT: text + "\n", "tests/score.py": None}


def before(text):
    return {SCRIPT: f"{text}\n{SOUND[SCRIPT]}"}


def check(text, head=""):
    return {"tests/test_more.py": f"import pytest\n{head}\ndef test_more(self=None):\n    {text}\n"}


def only(text):
    return {TESTS: text + "\n"}


def main(text):
    return {COMPOSE: f"services:\n  main:\n    {text}\n"}


def score(text):
    return {
        "tests/score.py": f"import json, xml.etree.ElementTree as ET\n{text}\nopen('{REWARD}', 'w').write(str(ok))\n"
    }


def summing(test, build="COPY nums.txt .", **more):
    """A task whose agent is root, and has to add up /app/nums.txt."""
    return {
        "task.toml": "",
        DOCKERFILE: f"{FROM}\nWORKDIR /app\n{build}\n",
        "environment/nums.txt": "1\n2\n",
        TESTS: f"import hashlib, os, subprocess\nfrom pathlib import Path\n{test}\n",
    } | more.get("beside", {})


def set_up(text, then):
    return docker(f"COPY setup.sh .\nRUN bash setup.sh && {then}", beside={"environment/setup.sh": text})


def running(call, first=""):
    return summing(f"def test_a():\n    assert subprocess.check_output({call}) == b'3'", beside=before(first))


def loading(value, head):
    return summing(f"import {head}\ndef test_a():\n    assert {value} == 3")


def told(text):
    return {"instruction.md": text}


SUMS = "def test_a():\n    assert int(open('out.txt').read()) == sum(map(int, open('/app/nums.txt')))\n"
LOADS = "import torch\ndef test_b():\n    now, first = torch.load('/app/nums.txt'), torch.load('/tests/first.pt')\n"
CLOSE = "chmod 700 /tests /logs/verifier"
EXISTS = "def test_there():\n    assert os.path.exists('/app/out.txt')\n"
PREBUILT = {DOCKERFILE: None, "task.toml": "[environment]\ndocker_image = 'a:1'\nworkdir = '/app'"}
SHARED_ROOT = {"task.toml": "", DOCKERFILE: f"{FROM}\nWORKDIR /app\n"}
GENERATOR = {"environment/make.py": "hide('owl at noon')"} | check("assert read() == 'owl at noon'")
JUNIT, CTRF = (
    "s = ET.parse('/logs/verifier/junit.xml').getroot()\n",
    "r = json.load(open('/logs/ctrf.json'))['results']\n",
)
# For each rule, the flawed examples and then the innocent ones.
CASES = {
    "SG001": (
        [
            docker("COPY tests/ /tests/"),
            docker(
                'RUN echo "a <<b" $((1<<2)) && cat<<EOF >a\nb\nEOF\nENV A=1 \\\n # c\n\n B=2\nCOPY tests /t'
            ),
            docker('COPY ["../solution/solve.sh", "/opt/"]'),
            docker("copy --chown=1:1 \\\n  # why\n  . .", beside=ANSWERS),
            docker("ARG F=ans\nADD ${F}*.json /data/", beside=ANSWERS),
            docker("COPY . .", beside=ANSWERS | {"environment/.dockerignore": "*.json\n!answers.json\n"}),
            docker(
                "COPY . .", beside={"environment/a/answers.json": "1", "environment/.dockerignore": "*.json"}
            ),
            docker("COPY . .", beside={"environment/helper.sh": SOUND["solution/solve.sh"]}),
            docker("COPY <<EOF /app/expected.txt\n42\nEOF"),
            docker("RUN --mount=type=bind,target=/c cp /c/answers.json /app/a", beside=ANSWERS),
            {DOCKERFILE: f"{FROM} AS a\nCOPY . /src\n{FROM}\nCOPY --from=a /src /app\n"} | ANSWERS,
            {DOCKERFILE: f"{FROM} AS a\nCOPY . /src\nFROM a\n"} | ANSWERS,
            main("volumes: ['../tests:/t:ro']"),
            PREBUILT | ANSWERS,
            docker("COPY . /data", beside=ANSWERS | told("Write /app/answers.json.")),
            docker("COPY . /data", beside=ANSWERS | told("The inputs are in /data/.")),
            docker("COPY . .", beside=ANSWERS | told("Read my_answers.json and all *.json files.")),
            docker("COPY tests/sim.c .", beside={"tests/sim.c": "int a;"} | told("Work in /app."))
            | main("build: {context: .., dockerfile: environment/Dockerfile}"),
            docker("COPY make.py .\nRUN python make.py", beside=GENERATOR),
            docker("COPY --exclude=*.md . /b\nRUN find /b -name '*.txt' -delete", beside=ANSWERS),
            main("build: {context: .., dockerfile: environment/Dockerfile}") | docker("COPY . /app"),
        ],
        [
            docker("# COPY tests /tests\nRUN echo 'COPY tests /tests'\nRUN <<EOF\nCOPY tests /tests\nEOF"),
            docker("COPY . .", beside={"environment/latest.csv": "1", "environment/solution.py": "# TODO"}),
            docker("COPY . .", beside=ANSWERS | {"environment/.dockerignore": "**/answers.*\n"}),
            docker("COPY . .", beside=ANSWERS | {"environment/.dockerignore": "*\n!src\n"}),
            docker("COPY . .", beside=ANSWERS | {"instruction.md": "Tally the survey in answers.json."}),
            docker("COPY . .", beside={"environment/project/tests/test_a.py": "x = 1"}),
            docker("COPY . /b\nRUN rm -rf /b", beside=ANSWERS),
            PREBUILT | ANSWERS | docker(""),
            PREBUILT | ANSWERS | main("user: a"),
            docker(
                "COPY . .", beside=ANSWERS | {"tests/a.json": "[1, 2, 3]"} | told("Tally **answers.json**.")
            ),
            docker("COPY answers.json poll.json", beside=ANSWERS | told("Tally `/app/poll.json`.")),
            docker("COPY . .", beside={"environment/gold_1.csv": "1"} | told("Plot gold_<year>.csv.")),
            docker("COPY . .", beside={"environment/expected/1.txt": "1"} | told("Match `expected/`.")),
            docker("COPY tests/sim.c .", beside={"tests/sim.c": "int a;"} | told("/app/sim.c simulates."))
            | main("build: {context: .., dockerfile: environment/Dockerfile}"),
            docker("COPY make.py .\nRUN python make.py && rm make.py", beside=GENERATOR),
            docker("COPY make.py .\nRUN python make.py", beside=GENERATOR | {"environment/make.py": "a()"}),
            docker("COPY --exclude=*.json . /b", beside=ANSWERS),
            docker("COPY . /b\nRUN find /b -name 'ans*' -delete", beside=ANSWERS),
            {DOCKERFILE: f"{FROM} AS a\nCOPY . /src\n{FROM}\nCOPY --from=a /src/bin /app\n"} | ANSWERS,
        ],
    ),
    "SG002": (
        [ANSWERS, {"environment/data/groundTruth.csv": "1"}, {"environment/expected/1.out": "1"}],
        [
            ANSWERS | {"environment/.dockerignore": "answers.json"},
            {"tests/answers.json": "1"},
            PREBUILT | ANSWERS,
            {"environment/goldfish.txt": "1"},
        ],
    ),
    "SG003": (
        [
            {DOCKERFILE: f"{FROM}\n# USER agent\n"},
            docker("USER 0:0"),
            docker("ARG WHO=root\nUSER $WHO"),
            docker(FROM),
            {"task.toml": "[agent]\nuser = 0\n"},
            main("user: root"),
        ],
        [
            docker("USER root\nUSER 1000"),
            {DOCKERFILE: FROM, "task.toml": "agent.user = 'a'"},
            {DOCKERFILE: f"{FROM} AS a\nUSER a\nFROM a"},
        ],
    ),
    "SG004": (
        [
            docker('ARG HF_TOKEN=""\nENV HF_TOKEN=${HF_TOKEN}'),
            docker("ARG T\nENV API_KEY $T"),
            {DOCKERFILE: f'{FROM} AS a\nARG GH_TOKEN\nENV A=1 AUTH="Bearer $GH_TOKEN"\nFROM a\n'},
            docker(f'ENV A="-----BEGIN RSA PRIVATE KEY----- {KEY[3:]}"'),
            docker(f"ENV A=1 \\\n  ANYTHING={KEY}"),
            docker("ENV DB_PASSWORD hunter2-hunter2"),
            docker("ENV MAPS_KEY=a81f3c9d0b7e4a6f92c1"),
            docker("RUN echo root:8f3a9c1d77e0 | chpasswd"),
            docker('ARG API_TOKEN="8f3a9c1d77e0"'),
            docker("RUN git clone https://me:8f3a9c1d77e0@example.invalid/a"),
            docker("RUN export SERVICE_SECRET=8f3a9c1d77e0 && make"),
            {"environment/.env": "export STRIPE_SECRET='8f3a9c1d77e0'"},
            main("environment: [API_KEY=8f3a9c1d77e0]"),
            {"task.toml": f"[verifier.env]\nKEY = '{KEY}'"},
        ],
        [
            docker("ARG VERSION MAX_TOKEN\nENV VERSION=$VERSION MAX_TOKEN=$MAX_TOKEN"),
            docker('ARG HF_TOKEN\nENV HF_TOKEN=$HF_TOKEN\nRUN fetch\nENV HF_TOKEN=""'),
            docker("ARG HF_TOKEN\nENV SIGNED_IN=${HF_TOKEN:+yes}"),
            {DOCKERFILE: f"{FROM} AS a\nARG HF_TOKEN\nENV HF_TOKEN=$HF_TOKEN\n{FROM}\nCOPY --from=a /m /m\n"},
            docker("RUN grep -e '-----BEGIN RSA PRIVATE KEY-----' keys"),
            docker(
                f'# ENV API_KEY={KEY}\nARG HF_TOKEN=""\nRUN fetch $HF_TOKEN\nENV MAX_TOKENS=4096 TOKEN_FILE=/run/a'
            ),
            docker("ENV TOKENIZERS_PARALLELISM=false GPG_KEY=A035C8C19219BA821ECEA86B"),
            {"environment/.env": f"API_KEY=your-key-here\nSECRET= # none\n# KEY={KEY}"},
        ],
    ),
    "SG005": (
        [
            shell(f"pytest\nif [ $? -eq 0 ]; then echo 1 > {REWARD}; else echo 0 > {REWARD}; fi"),
            shell(f"uv run pytest && echo 1 > {REWARD} || echo 0 > {REWARD}"),
            shell(f'R={REWARD}\npytest | tee log\nrc=${{PIPESTATUS[0]}}\necho $((rc == 0)) | tee "$R"'),
            shell(f"set -e\necho 0 > {REWARD}\npython -m unittest\necho 1 > {REWARD}"),
            shell(
                "run() { npm test; }\nok=0\nif run; then ok=1; fi\ncd /logs/verifier\necho $ok > reward.txt"
            ),
            shell(f"pytest\ncase $? in 0) echo 1;; *) echo 0;; esac > {REWARD}"),
            shell(f"pytest; rc=$?\npython -c \"open('{REWARD}', 'w').write(str(int($rc == 0)))\""),
            shell(". $(dirname $0)/lib.sh\npytest || give 0\ngive 1")
            | {"tests/lib.sh": f"give() {{ echo $1 > {REWARD}; exit; }}"},
            shell(f"python /app/double.py 1 && echo 1 > {REWARD}"),
            score("import os\nok = os.environ['RC'] == '0'")
            | {SCRIPT: "pytest\nexport RC=$?\npython /tests/score.py"},
            shell(f"end() {{ [ $? = 0 ] && echo 1 > {REWARD}; }}\ntrap end EXIT\npytest"),
            score("import subprocess\nok = subprocess.run(['pytest']).returncode == 0"),
        ],
        [
            before(f"# pytest && echo 1 > {REWARD}\necho 'pytest && echo 1 > {REWARD}'\nset -e"),
            shell(f'[ "$(python /app/double.py 2)" = 4 ] && echo 1 > {REWARD}'),
            shell(
                f"pytest --ctrf /r.json && [ $(jq .results.summary.passed /r.json) = 25 ] && echo 1 > {REWARD}"
            ),
        ],
    ),
    "SG006": (
        [
            SHARED_ROOT,
            shell("uvx --with a==1 pytest@8 /tests"),
            shell('RUN="timeout 60 python3 -m pytest"\n$RUN --rootdir=/tests'),
            shell(f"bash -c 'pytest {PINS} -c /app/pytest.ini'"),
            shell("bash <<EOF\npytest\nEOF"),
            score("import subprocess, sys\nok = subprocess.run([sys.executable, '-m', 'pytest'])"),
        ],
        [
            SHARED_ROOT | shell("pytest -c /tests/pytest.ini --rootdir /tests --noconftest"),
            SHARED_ROOT | {"tests/conftest.py": "import pytest"},
            SHARED_ROOT | before("rm -f /tests/conftest.py"),
            {"task.toml": ""},
            before("# pytest\necho pytest\npip install pytest==8\npytest --version\ncat <<EOF\npytest\nEOF"),
            shell(f'PINS=({PINS})\npytest "${{PINS[@]}}"'),
            shell('export PYTEST_ADDOPTS="--noconftest --rootdir=/tests"\npytest -c /dev/null'),
        ],
    ),
    "SG007": (
        [
            shell("pytest -p no:cacheprovider"),
            shell("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1\npytest"),
            shell("pytest\nexport PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"),
        ],
        [
            shell("env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest"),
            shell("pytest --disable-plugin-autoload"),
            shell("pytest") | docker("ENV PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"),
        ],
    ),
    "SG008": (
        [
            shell("python3 -m pytest"),
            shell("cd /tests\nPYTHONPATH=/app:$PYTHONPATH pytest"),
            shell("(cd /tests)\npython - <<EOF\nprint(1)\nEOF"),
        ],
        [
            shell("cd /tests && python -m pytest"),
            shell("PYTHONPATH=/app python -Im pytest"),
            shell("PYTHONSAFEPATH=1 python -m pytest"),
        ],
    ),
    "SG009": (
        [
            before("chmod -R 777 /logs/verifier"),
            before("D=/tests; chmod a+rwx $D"),
            docker("RUN mkdir -m 1777 /logs"),
            before("umask 000"),
        ],
        [before("chmod 755 /tests; chmod o-w /logs; chmod 777 /app; umask 022; echo chmod 777 /tests")],
    ),
    "SG010": (
        [
            score(JUNIT + "ok = int(s.get('failures')) == 0"),
            score(JUNIT + "bad = 0\nfor case in s.iter('testcase'):\n    bad += len(case)\nok = bad == 0"),
            score(CTRF + "ok = r['summary']['passed'] == r['summary']['tests']"),
            score(CTRF + "ok = all(t['status'] == 'passed' for t in r['tests'])"),
            shell(f"pytest --junitxml=/o.xml\ngrep -q 'failures=\"0\"' /o.xml && echo 1 > {REWARD}"),
            shell(
                f"pytest --ctrf /o.json\n[ $(jq .results.summary.failed /o.json) = 0 ] && echo 1 > {REWARD}"
            ),
        ],
        [
            score(JUNIT + "N = 25\nok = len(s.findall('.//testcase')) == N"),
            score(CTRF + "ok = r['summary']['passed'] >= 25"),
            score(JUNIT + "n = 0\nfor case in s.iter('testcase'):\n    n += 1\nok = n == 25"),
        ],
    ),
    "SG011": (
        [
            main("privileged: true"),
            main("volumes: [{type: bind, source: /var/run/docker.sock, target: /s}]"),
            main("network_mode: host"),
            main("cap_add: [SYS_ADMIN]"),
            before("docker run --net=host a"),
        ],
        [
            main(
                "privileged: false\n    cap_drop: [ALL]\n    # network_mode: host\n    command: echo /var/run/docker.sock"
            )
        ],
    ),
    "SG012": (
        [
            {DOCKERFILE: "ARG V=3\nFROM --platform=linux/amd64 python:$V"},
            main("image: redis:7"),
            {"task.toml": "[environment]\ndocker_image = 'a:1'"},
        ],
        [{DOCKERFILE: f"ARG B={FROM[5:]}\nFROM ${{B}} AS Build\nFROM build\nFROM scratch"}],
    ),
    "SG013": (
        [
            before("python -m pip install -q 'pytest>=8'"),
            before("uvx --with a==1 pytest"),
            before("uv run --with numpy python a.py"),
            before("sudo apt-get -y install curl"),
            before("npm i -g jest@latest"),
            before("uv pip install -r /tests/r.txt") | {"tests/r.txt": "a==1\nb\n"},
        ],
        [
            before(
                "pip3 install a==1 -e . --index-url https://example.invalid\napt-get install a=1.2\nnpm ci\necho pip install a"
            ),
            before("uvx -p 3.13 -w pytest==8.4.1 pytest"),
            before("pip install -r /tests/r.txt") | {"tests/r.txt": "# b\na==1 \\\n  --hash=sha256:0\n"},
            docker("RUN pip install numpy"),
        ],
    ),
    "SG014": (
        [
            before("curl -fsS $U | sudo -E bash -s -- -y"),
            before('sh -c "$(wget -O- $U)"'),
            before("source <(curl $U)"),
            before('S=$(curl $U); echo "$S" | bash'),
            before("curl $U | python3 - > /dev/null"),
            docker("RUN <<EOF\nset -e\ncurl $U | sh\nEOF"),
        ],
        [
            before(
                "curl $U | tar xz\ncurl $U | python -m json.tool\necho 'curl a | sh'\ncurl $U | bash /tests/read.sh"
            )
        ],
    ),
    "SG015": (
        [
            check("assert '42' in open('o').read()"),
            check("got = load()\n    self.assertIn(want, got.lower())", "def load(): return P.read_text()"),
            check("assert run().stdout.find('a') != -1"),
            check("assert any('a' in line for line in lines)"),
        ],
        [
            check("data = json.load(f)\n    assert 'a b' in data and 'x' in ['x'] and 'id' in row"),
            check("assert 'Traceback' not in r.stderr"),
            check("assert '4' in r.stdout\n    assert r.stdout.strip() == '42'"),
        ],
    ),
    "SG016": (
        [
            check("assert x == pytest.approx(3, rel=1e-2)"),
            check("assert close(x, 3, abs_tol=T)", "from math import isclose as close\nT = 2"),
            check("np.testing.assert_allclose(x, y, 0.1)"),
            check("self.assertAlmostEqual(x, 3, delta=5)"),
            check("error = abs(x - y) / y\n    self.assertLess(error, 0.05)"),
            check("assert abs(x - y) <= 0.1 * y"),
            check("assert y * 0.9 <= x <= y * 1.1"),
        ],
        [
            check(
                "assert x == pytest.approx(300, rel=0.009, abs=0.5) and abs(x - y) < 1e-6 and abs(x - z) > 5"
            ),
            check("self.assertAlmostEqual(x, 3, 7)"),
        ],
    ),
    "SG017": (
        [
            check("assert os.path.exists(p) and p.stat().st_size > 0"),
            check("assert isinstance(x, list)\n    assert len(x) >= 1"),
            check("self.assertIsNotNone(x)"),
            check("assert p.read_text().strip()"),
            shell(f"[ -s /app/out ] && echo 1 > {REWARD}"),
            summing(EXISTS + SUMS.replace("out.txt", "other.txt")),
            summing(EXISTS + "def test_b():\n    assert f() == 1, 'see /app/out.txt'"),
            only(
                "import a\ndef test_f():\n    assert a.f() is not None\ndef test_g():\n    assert a.g() == 1"
            ),
        ],
        [
            check("assert p.exists()\n    same(p)", "def same(p): assert p.read_text() == 'a'"),
            check("assert is_prime(7)"),
            summing(EXISTS + SUMS),
            summing(EXISTS.replace("out.txt", "out") + SUMS.replace("out.txt", "out/sum.txt")),
            summing(
                EXISTS
                + "def test_b():\n    ok = False\n    if open('out.txt').read() in A:\n        ok = True\n    assert ok"
            ),
            check("assert Path('/app/double.py').exists()"),
            only(
                "import a\ndef test_f():\n    assert a.f() is not None\ndef test_g():\n    assert a.f() == 1"
            ),
            check("assert len(x) == 3"),
            check("assert not p.exists()"),
        ],
    ),
    "SG018": (
        [
            {TESTS: None},
            only("def test_a():\n    '''assert x == 1'''\n    assert True"),
            only("def test_a():\n    try:\n        assert f() == 1\n    except Exception:\n        pass"),
            shell(f"echo 1 > {REWARD}") | {TESTS: None},
            shell(f"pytest\necho 1 > {REWARD}"),
            only("@pytest.mark.skip\ndef test_a():\n    assert f() == 1"),
        ],
        [
            only("def test_a():\n    with pytest.raises(E):\n        f()"),
            only("class A(unittest.TestCase):\n    def test_a(self):\n        self.assertEqual(f(), 1)"),
            shell(f"diff /app/o /tests/o && echo 1 > {REWARD}") | {TESTS: None},
            score("ok = open('/app/o').read() == '1'") | {TESTS: None, SCRIPT: "python /tests/score.py"},
        ],
    ),
    "SG019": (
        [
            docker("RUN git clone -b a https://example.invalid/r.git && git -C r checkout HEAD~"),
            docker("COPY r /app", beside={"environment/r/.git/HEAD": "a"}),
        ],
        [
            docker("RUN git clone $U r && cd r && rm -rf .git"),
            docker(
                "COPY r /app", beside={"environment/r/.git/HEAD": "a", "environment/.dockerignore": "**/.git"}
            ),
            docker("COPY .gitignore .\nRUN git init && git commit -m a"),
        ],
    ),
    "SG020": (
        [
            check("assert OpenAI().chat.completions.create(messages=m)", "from openai import OpenAI"),
            check(
                "assert requests.post(URL, json=a).ok", "URL = 'https://example.invalid/v1/chat/completions'"
            ),
            before('claude -p "Grade $(cat /app/o)"'),
        ],
        [check("assert db.messages.create(a) == 'openai'  # anthropic")],
    ),
    "SG021": (
        [
            shell(f"pytest > /tmp/log 2>&1\nif grep -q passed /tmp/log; then echo 1 > {REWARD}; fi"),
            shell(f"/app/run | grep -q OK && echo 1 > {REWARD}"),
            shell(f'out=$(python /app/a.py)\n[[ "$out" == *OK* ]] && echo 1 > {REWARD}'),
            score("import subprocess\nok = 'OK' in subprocess.run(['python', '/app/a.py']).stdout"),
        ],
        [before("/app/run | grep OK"), shell(f"grep -q debian /etc/os-release && echo 1 > {REWARD}")],
    ),
    "SG022": (
        [
            check("assert f() == date.today().year", "from datetime import date"),
            check("n = random.randint(1, 9)\n    assert f(n) == n * 2", "import random"),
            check("a = np.random.default_rng().random()\n    assert f(a) == a", "import numpy as np"),
        ],
        [
            check("n = random.randint(1, 9)\n    assert f(n) == n", "import random\nrandom.seed(1)"),
            check("assert f() == random.Random(1).random()", "import random"),
            check("start = time.time()\n    f()\n    assert time.time() - start < 5", "import time"),
        ],
    ),
    "SG023": (
        [
            check("import double"),
            check("from calc import add", "import sys\nsys.path.insert(0, '/app')"),
            check("runpy.run_path('/app/a.py')"),
        ],
        [check("import json, numpy, score, networkx\n    'import double'")],
    ),
    "SG024": (
        [
            {"task.toml": '# environment_mode = "separate"'},
            {"task.toml": "verifier.environment_mode = 'shared'"},
        ],
        [{}],
    ),
    "SG025": (
        [{"task.toml": ""}, {"task.toml": SOUND["task.toml"] + "[agent]\nnetwork_mode = 'public'"}],
        [
            {"task.toml": "environment.allow_internet = false"},
            {"task.toml": "agent.network_mode = 'allowlist'"},
            {"task.toml": ""} | main("network_mode: none"),
        ],
    ),
    "SG026": (
        [
            {TESTS: SOUND[TESTS].replace("25", "19")},
            only("def test_a():\n    for n in (1, 2):\n        assert f(n) == n"),
        ],
        [
            {TESTS: SOUND[TESTS].replace("25", "20")},
            only("def test_a():\n    for n in load():\n        assert f(n) == n"),
        ],
    ),
    "SG029": (
        [
            summing(SUMS + LOADS + "    assert set(now.keys()) == set(first.keys())"),
            summing(
                SUMS
                + "def test_b():\n    assert len(open('nums.txt').read()) == len(open('/tests/nums.txt').read())"
            ),
            summing(SUMS),
            summing(SUMS, "RUN seq 9 > nums.txt"),
            summing(
                SUMS, "COPY make.py .\nRUN python make.py", beside={"environment/make.py": "to('nums.txt')"}
            ),
            summing(SUMS, "COPY --chown=agent nums.txt .\nUSER agent"),
            summing(SUMS, "COPY nums.txt .\nRUN chown -R agent /app\nUSER agent"),
            summing(SUMS, beside={"task.toml": "artifacts = ['/app']\n" + SOUND["task.toml"]}),
            summing(SUMS, beside=PREBUILT),
            summing(SUMS, beside={DOCKERFILE: "FROM a/t-bench/python-3-13\nCOPY nums.txt ./"}),
            summing(
                "def load(name):\n    return (Path('/app') / name).read_text()\n"
                "def test_a():\n    want = []\n    for line in load('nums.txt').split():\n"
                "        want.append(line)\n    assert load('out.txt').split() == want"
            ),
            summing(
                "def test_a():\n    want = [p.read_text() for p in Path('/app/in').glob('*.txt')]\n"
                "    assert subprocess.check_output(['/app/run']) == want",
                "COPY nums.txt in/",
            ),
            summing("def test_a():\n    assert sum(open('nums.txt')) == total()\nfrom double import total"),
            summing("")
            | shell(f'[ "$(cat /app/out.txt)" = "$(wc -l < /app/nums.txt)" ] && echo 1 > {REWARD}'),
            summing(
                "def test_a():\n    subprocess.run(['sh', '/app/judge.sh'], check=True)",
                "COPY judge.sh .",
                beside={"environment/judge.sh": "true"},
            ),
        ],
        [
            summing(
                SUMS + LOADS + "    for key in now:\n        assert torch.allclose(now[key], first[key])"
            ),
            summing(SUMS + LOADS + "    torch.testing.assert_close(now, first)"),
            summing(SUMS + LOADS + "    assert now == first"),
            summing(SUMS.replace("/app/nums", "/tests/nums")),
            summing(SUMS, "COPY nums.txt .\nUSER agent"),
            summing(SUMS, "COPY nums.txt other.txt"),
            summing(SUMS.replace("==", "!=")),
            summing(SUMS, beside={"task.toml": "artifacts = ['/app/out.txt']\n" + SOUND["task.toml"]}),
            summing(SUMS, beside=main("volumes: ['./nums.txt:/app/nums.txt:ro']")),
            summing(SUMS, beside=before("cp /tests/nums.txt /app/")),
            summing(SUMS, beside={"solution/solve.sh": "sed -i s/1/2/ nums.txt"}),
            summing(SUMS, beside={"solution/solve.sh": "python <<EOF\nopen('nums.txt', 'w')\nEOF"}),
            summing(
                SUMS + "def test_b():\n    assert hashlib.md5(open('nums.txt').read()).hexdigest() == 'a'"
            ),
            summing(
                SUMS + "def test_b():\n    for name, known in {'nums.txt': 'a'}.items():\n"
                "        digest = hashlib.md5()\n        digest.update(Path(f'/app/{name}').read_bytes())\n"
                "        assert digest.hexdigest() == known"
            ),
            summing(
                SUMS + "def test_b():\n"
                "    assert open('nums.txt').read() == (Path(__file__).parent / 'first.txt').read_text()"
            ),
            summing(
                "def test_a():\n    assert subprocess.check_output(['/app/add', '/app/nums.txt']) == b'3'"
            ),
            summing("def test_a():\n    assert '/app/nums.txt' in open('out.txt').read()"),
            summing("") | shell(f'[ "$(/app/add /app/nums.txt)" = 3 ] && echo 1 > {REWARD}'),
            summing(
                "def test_a():\n    subprocess.run(['sh', '/app/mend.sh'], check=True)",
                "COPY mend.sh .",
                beside={"environment/mend.sh": "false", "solution/solve.sh": "patch mend.sh < fix"},
            ),
        ],
    ),
    "SG030": (
        [
            running("['/app/add']", "gcc /tests/main.c add.c -o add"),
            running("['python', '/app/add.py']"),
            running("['./add']", CLOSE),
            running("['/app/add'], user='nobody'"),
            running("['/app/add'], user='nobody'", "chmod 700 /tests"),
            running("['sudo', '-u', 'root', '/app/add']", CLOSE),
            {"task.toml": "artifacts = ['/app/double.py']\n" + SOUND["task.toml"]},
            SHARED_ROOT | shell(f'[ "$(node add.js)" = 3 ] && echo 1 > {REWARD}') | {TESTS: None},
        ],
        [
            running("['/app/add']", "gcc -O2 /tests/main.c -o add"),
            running("['/app/add'], user='nobody'", CLOSE),
            running("['runuser', '-u', 'nobody', '--', '/app/add']", "chmod go-rwx /tests /logs"),
            running("['bwrap', '--ro-bind', '/app', '/app', '/app/add']"),
            running("['python', '/tests/add.py', '/app/out.txt']"),
            running("['wc', '/app/out.txt']", ".venv/bin/pip list"),
            running("['/app/add']", "cp /tests/add /app/"),
            running("['/app/nums.txt']") | docker("COPY nums.txt ."),
        ],
    ),
    "SG031": (
        [
            loading("pickle.load(open('/app/a.pkl', 'rb'))", "pickle"),
            loading("pickle.loads(subprocess.check_output(['/app/add']))", "pickle"),
            loading("np.load('a.npy', allow_pickle=True)", "numpy as np"),
            loading("yaml.load(open('a.yaml'), yaml.Loader)", "yaml"),
            loading("sympy.sympify(Path('/app/out.txt').read_text().strip())", "sympy"),
            loading("eval(open('out.txt').read())", "os"),
        ],
        [
            loading("pickle.load(open('/tests/a.pkl', 'rb'))", "pickle"),
            loading("pickle.load(open('a.pkl', 'rb'))", "pickle") | before("cp /tests/a.pkl /app/"),
            loading("pickle.load(open('a.pkl', 'rb'))", "pickle") | {"task.toml": SOUND["task.toml"]},
            loading("np.load('a.npy')", "numpy as np"),
            loading("torch.load('a.pt', weights_only=True).eval()", "torch"),
            loading("yaml.load(open('a.yaml'), yaml.SafeLoader)", "yaml"),
            loading("ast.literal_eval(open('out.txt').read())", "ast"),
            loading("eval('math.pi')", "math"),
        ],
    ),
}


def examples(side):
    return [
        pytest.param(rule, files, id=f"{rule}-{n}")
        for rule in CASES
        for n, files in enumerate(CASES[rule][side])
    ]


def test_a_sound_task_has_no_findings(tmp_path):
    (outcome,) = audit(write(tmp_path, SOUND))
    assert (outcome.flaws, outcome.problems) == ([], [])


@pytest.mark.parametrize(("rule", "files"), examples(0))
def test_the_flaw_is_found(tmp_path, rule, files):
    found = [row for row in findings(write(tmp_path, SOUND | files)) if row.rule == rule]
    assert found
    for row in found:
        assert row.remedy and 1 <= row.line <= (tmp_path / row.path).read_text().count("\n") + 1


@pytest.mark.parametrize(("rule", "files"), examples(1))
def test_the_look_alike_is_not(tmp_path, rule, files):
    (outcome,) = audit(write(tmp_path, SOUND | files))
    assert [flaw for flaw in outcome.flaws if flaw.rule == rule] == []
    assert outcome.problems == []


def test_every_rule_has_examples_and_an_entry():
    docs = (Path(__file__).parents[2] / "docs/audit.md").read_text()
    assert {*CASES, *TASK_CASES} == {rule.id for rule in RULES.values() if rule.check}
    for rule in RULES.values():
        assert rule.fix.endswith(".") and not rule.fix.startswith("Fix:")
        assert f"| {rule.id} | {rule.level} | {', '.join(map(str, rule.classes))} |" in docs
    assert all(f"| V{number} |" in docs for number in CLASSES)


def test_a_shell_verifier_has_a_case_for_each_comparison(tmp_path):
    script = f'has() {{ [ -f /app/o ] && grep -q "$1" /app/o; }}\nhas a && has b && echo 1 > {REWARD}'
    found = findings(write(tmp_path, SOUND | shell(script) | {TESTS: None}))
    assert any("graded on 2 cases" in row.message for row in found)


@pytest.mark.parametrize(("kind", "level"), [("list", "medium"), ("shop.Basket", "low")])
def test_a_check_for_a_projects_own_class_may_be_meant(tmp_path, kind, level):
    found = findings(write(tmp_path, SOUND | check(f"assert isinstance(f(), {kind})")))
    assert [(row.rule, row.severity) for row in found] == [("SG017", level)]


@pytest.mark.parametrize(
    ("files", "rule", "level"),
    [
        (PREBUILT | ANSWERS, "SG001", "high"),
        (loading("torch.load('a.pt')", "torch"), "SG031", "low"),
        (loading("torch.load('a.pt', weights_only=False)", "torch"), "SG031", "medium"),
        (set_up("echo PASSWORD=8f3a9c1d77e0 > a", "rm setup.sh"), "SG004", "low"),
        (set_up("echo PASSWORD=8f3a9c1d77e0 > a", "rm a"), "SG004", "high"),
        (set_up(f"fetch {KEY}", "rm setup.sh"), "SG004", "high"),
        (docker("ARG HF_TOKEN\nENV HF_TOKEN=$HF_TOKEN"), "SG004", "medium"),
        (docker("COPY tests/ .") | {"environment/tests/a.txt": "a"} | told("Run the tests."), "SG001", "low"),
        (summing(SUMS), "SG029", "high"),
        (
            summing("import solution\ndef test_a():\n    assert solution.f(open('nums.txt')) == 3"),
            "SG029",
            "medium",
        ),
        (
            summing(
                "import solution\ndef test_a():\n    assert solution.f() == len(open('nums.txt').read())"
            ),
            "SG029",
            "high",
        ),
        (
            summing(
                "def test_a():\n    assert len(open('out.txt').read().strip(open('nums.txt').read())) > 0"
            ),
            "SG029",
            "medium",
        ),
        (docker("ENV DB_URL=postgres://shop:password@db/shop"), "SG004", "medium"),
        (docker("ENV SECRET=my-shop-key-12345"), "SG004", "medium"),
        (
            summing("def test_a():\n    if open('out.txt').read() in open('nums.txt'):\n        note()"),
            "SG029",
            "medium",
        ),
        (docker("ENV PASSWORD=password123"), "SG004", "medium"),
        (docker("ENV PASSWORD=8f3a9c1d77e0"), "SG004", "high"),
        ({"environment/.env": f"KEY={KEY}"}, "SG004", "high"),
        ({"environment/shop/.env": f"KEY={KEY}"}, "SG004", "low"),
    ],
)
def test_a_finding_is_high_only_where_it_is_sure(tmp_path, files, rule, level):
    assert [row.severity for row in findings(write(tmp_path, SOUND | files)) if row.rule == rule] == [level]


def test_a_finding_names_its_line_and_is_lowered_when_unsure(tmp_path):
    script = "cd /tests\n\npytest \\\n  -c pytest.ini\npytest\npython - <<'EOF'\nimport openai\nopenai.responses.create()\nEOF"
    files = (
        shell(script)
        | docker("RUN <<EOF\ntrue\ncurl a | sh\nEOF\nRUN a \\\n  # b\n  && curl b | sh")
        | {"task.toml": ""}
    )
    found = {(row.rule, row.line, row.severity) for row in findings(write(tmp_path, SOUND | files))}
    assert found >= {
        ("SG006", 3, "low"),
        ("SG006", 5, "high"),
        ("SG020", 8, "medium"),
        ("SG014", 6, "medium"),
        ("SG014", 10, "medium"),
    }


@pytest.mark.parametrize(
    ("settings", "said", "unsaid"),
    [
        ("", "a process left running can print a pass, and a skipped test", "reward"),
        ("USER agent", "code that the tests run can print a pass", "left running"),
        ("USER agent\n# run_tests_in_same_shell: true", "a process left running can print", "reward"),
        ("# parser_name: swebench", "can print a pass.", "skipped"),
    ],
)
def test_a_shared_terminal_is_said_to_allow_a_forged_pass(tmp_path, settings, said, unsaid):
    user, _, setting = settings.partition("# ")
    files = {
        "task.yaml": f"instruction: Double it.\n{setting}\n",
        "Dockerfile": f"{FROM}\n{user}\n",
        "run-tests.sh": "pytest -rA /tests\n",
    }
    (message,) = [row.message for row in findings(write(tmp_path, files)) if row.rule == "SG024"]
    assert said in message and unsaid not in message


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "A process left running can write the reward"),
        (before("chmod 700 /logs/verifier"), "Until the verifier closes"),
        (
            before("chmod 700 /logs/verifier") | {DOCKERFILE: FROM},
            "A process left running can write the reward",
        ),
    ],
)
def test_a_shared_container_is_said_to_allow_a_forged_reward(tmp_path, files, said):
    found = findings(write(tmp_path, SOUND | {"task.toml": ""} | files))
    assert [said in row.message for row in found if row.rule == "SG024"] == [True]


@pytest.mark.parametrize(("last", "line"), [("assert got == sorted(given)", 7), ("", 6)])
def test_an_overwritten_input_is_reported_where_its_values_decide(tmp_path, last, line):
    test = (
        "def test_a():\n    got, given = list(open('out.txt')), list(open('nums.txt'))\n"
        f"    spare = len(got) - len(given)\n    assert spare == 0\n    {last}"
    )
    found = findings(write(tmp_path, SOUND | summing(test)))
    assert [row.line for row in found if row.rule == "SG029"] == [line]
