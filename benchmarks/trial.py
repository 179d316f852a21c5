"""Grading stored replies: `uv run python benchmarks/trial.py [LARGEST]`.

A loopback server gives each cell a reply of its own, so none shares a grade. `amend` then grades them
all again from the store, which is what is judged. 1,000 cells take some minutes.
"""

import json
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from harness import Cost, Project, judged, machine

TASKS = 25
CHECKS = 'function = "double"\n' + "".join(f"[[case]]\nargs = [{n}]\nexpect = {2 * n}\n" for n in range(5))
PROSE = "This doubles a number, and here is some more about how it does that. " * 50
_numbers = count()


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        number = next(_numbers)
        code = f"def double(n):\n    return {'2 * n' if number % 3 else 'n + 2'}  # reply {number}"
        text = f"{PROSE}\n\n```python\n{code}\n```\n\n```python\n>>> double(2)\n4\n```"
        body = json.dumps({"choices": [{"message": {"content": text}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def measure(root: Path, url: str, cells: int) -> dict[str, Cost]:
    plan = f'runs = {cells // (2 * TASKS)}\n[[model]]\nname = "m"\nbase_url = "{url}"\n'
    plan += '[[arm]]\nname = "a"\n[[arm]]\nname = "b"\nsystem = "Be right."\n'
    plan += "".join(
        f'[[task]]\nname = "t{n}"\nprompt = "Double."\nchecks = "checks.toml"\n' for n in range(TASKS)
    )
    project = Project(root, Path(sys.prefix))
    project.write({"plan.toml": plan, "checks.toml": CHECKS})
    project.ohx("trial", "lock")
    costs = {"run": project.ohx("trial", "run")}
    project.write({"plan.toml": plan + '[grading]\nsolution = "first"\n'})
    costs["amend"] = project.ohx("trial", "amend", "--why", "To time it.", "--json")
    costs["report"] = project.ohx("trial", "report", "--format", "html")
    assert json.loads(costs["amend"].stdout)["regraded"] == cells
    for name, cost in costs.items():
        print(
            f"{cells:>5} cells  {name:<6} {cost.wall:6.1f} s  {cost.cpu:6.1f} s of CPU  {cost.megabytes:4.0f} MB",
            flush=True,
        )
    return costs


def main() -> int:
    large = max(4, int(sys.argv[1] if sys.argv[1:] else 1000) // (2 * TASKS)) * 2 * TASKS
    small = large // (8 * TASKS) * 2 * TASKS
    print(machine())
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        few, many = (measure(Path(scratch, str(cells)), url, cells) for cells in (small, large))
        server.shutdown()
    met = [
        judged(
            f"{name}: CPU time a cell at {large}, over that at {small}",
            (many[name].cpu / large) / (few[name].cpu / small),
            1.25,
        )
        for name in ("run", "amend")
    ]
    met.append(judged("Peak memory, MB", max(cost.megabytes for cost in many.values()), 300))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
