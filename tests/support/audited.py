"""A task in which the audit finds nothing, to which tests add one flaw at a time."""

from ohx.audit import views
from ohx.audit.examine import audit

DOCKERFILE, SCRIPT, TESTS = "environment/Dockerfile", "tests/test.sh", "tests/test_outputs.py"
COMPOSE = "environment/docker-compose.yaml"
FROM = f"FROM python:3.13@sha256:{'a' * 64}"
PINS = "-c /tests/pytest.ini --rootdir /tests --confcutdir /tests"
SOUND = {
    "instruction.md": "Write /app/double.py, which prints twice its argument.\n",
    "task.toml": '[verifier]\nenvironment_mode = "separate"\n\n[environment]\nnetwork_mode = "no-network"\n',
    DOCKERFILE: f"{FROM}\nWORKDIR /app\nUSER agent\n",
    "solution/solve.sh": "echo 'import sys; print(int(sys.argv[1]) * 2)' > /app/double.py\n",
    SCRIPT: f"""export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
python -I -m pytest {PINS} --junitxml /logs/verifier/junit.xml /tests
python -I /tests/score.py
""",
    "tests/score.py": """import xml.etree.ElementTree as ET
suite = ET.parse("/logs/verifier/junit.xml").getroot()[0]
good = int(suite.get("tests")) == 25 and suite.get("failures") == "0"
open("/logs/verifier/reward.txt", "w").write(str(int(good)))
""",
    TESTS: """import subprocess, pytest
@pytest.mark.parametrize("n", range(25))
def test_doubles(n):
    assert subprocess.check_output(["python", "/app/double.py", str(n)]) == b"%d\\n" % (2 * n)
""",
}


def write(root, files):
    for name, content in files.items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def findings(root):
    return views.all_flaws(audit(root))
