"""The static audit of many tasks: `uv run python benchmarks/audit.py`. Exits 1 on a missed target."""

import json
import sys
import tempfile
from pathlib import Path

from harness import Cost, Project, judged, machine

SCRIPT = """#!/bin/bash
apt-get update && apt-get install -y curl
curl -LsSf https://example.invalid/{n}/install.sh | sh
uvx --with pytest==8.4.1 pytest --ctrf /logs/verifier/ctrf.json /tests/test_outputs.py -rA
if [ $? -eq 0 ]; then
  echo 1 > /logs/verifier/reward.txt
else
  echo 0 > /logs/verifier/reward.txt
fi
"""
DOCKERFILE = """FROM python:3.13-slim AS build
COPY . /src
RUN pip install numpy && \\
    python /src/prepare.py {n} > /src/data/input.txt
FROM python:3.13-slim
WORKDIR /app
COPY --from=build /src/data /app/data
"""
TEST = """

def test_case_{k}():
    text = Path("/app/out_{n}_{k}.json").read_text()
    assert "total" in text
    assert json.loads(text)["total"] == pytest.approx({k}, rel=0.05)
"""


def task(n: int) -> dict[str, str]:
    tests = "".join(TEST.format(n=n, k=k) for k in range(15))
    files = {
        "instruction.md": f"Add up the rows of table {n}.\n",
        "task.toml": f'[task]\nname = "made/task-{n}"\n\n[verifier]\ntimeout_sec = 60\n',
        "environment/Dockerfile": DOCKERFILE.format(n=n),
        "environment/.dockerignore": "*.log\n",
        "environment/data/expected.json": f"[{n}]\n",
        "solution/solve.sh": f"echo {n} > /app/out.json\n",
        "tests/test.sh": SCRIPT.format(n=n),
        "tests/test_outputs.py": f"import json\nfrom pathlib import Path\n\nimport pytest\n{tests}",
    }
    files |= {f"environment/data/table_{k}.csv": f"{n},{k}\n" for k in range(10)}
    return {f"task-{n}/{name}": text for name, text in files.items()}


def measure(count: int, scratch: Path) -> Cost:
    project = Project(scratch / str(count), Path(sys.prefix))
    for n in range(count):
        project.write(task(n))
    cost = project.ohx("audit", "--json", "--fail-on", "none")
    said = json.loads(cost.stdout)
    if len({finding["target"] for finding in said["findings"]}) != count:
        sys.exit("Some tasks were not audited.")
    figures = f"{cost.wall:5.1f} s {cost.cpu:5.1f} s CPU {cost.megabytes:4.0f} MB"
    print(f"{count:>5} tasks {figures} {len(said['findings'])} findings", flush=True)
    return cost


def main() -> int:
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-audit-") as folder:
        _, small, large = (measure(count, Path(folder)) for count in (1, 100, 1000))
    met = [
        judged("100 tasks, seconds", small.wall, 5),
        judged("100 tasks, MB", small.megabytes, 200),
        judged("Ten times the tasks, CPU ratio", large.cpu / small.cpu, 12),
        judged("Ten times the tasks, memory ratio", large.megabytes / small.megabytes, 12),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
