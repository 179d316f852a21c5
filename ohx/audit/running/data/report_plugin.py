"""Runs in the sandbox, in place of the plugins that verifier scripts install for `--ctrf` and `--timeout`."""

import json
from pathlib import Path
from typing import Any

_STATUSES: dict[str, str] = {}


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--ctrf")
    parser.addoption("--timeout")


def pytest_runtest_logreport(report: Any) -> None:
    if _STATUSES.get(report.nodeid, "passed") == "passed" and (report.when == "call" or not report.passed):
        _STATUSES[report.nodeid] = report.outcome


def pytest_sessionfinish(session: Any) -> None:
    if path := session.config.getoption("--ctrf"):
        statuses = list(_STATUSES.values())
        summary = {name: statuses.count(name) for name in ("passed", "failed", "skipped", "pending", "other")}
        tests = [{"name": name, "status": status} for name, status in _STATUSES.items()]
        results = {"tool": {"name": "pytest"}, "summary": {"tests": len(tests), **summary}, "tests": tests}
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(json.dumps({"results": results}))
