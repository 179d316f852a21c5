"""One installation of the real runners, and a way to start the probe on a folder."""

import fcntl
import json
import os
import subprocess
from pathlib import Path

import pytest

from ohx.core.commands import Ending, Place, TimeLimits
from ohx.core.runs import Selection
from ohx.suites.node.command import Start, node_command
from ohx.suites.node.scripts import Invocation

PINNED = {
    "vitest": "4.1.12",
    "jest": "30.5.2",
    "@vitest/coverage-v8": "4.1.12",
    "c8": "10.1.3",
    "@babel/plugin-transform-modules-commonjs": "7.27.1",
}


@pytest.fixture(scope="session")
def node_modules(pytestconfig):
    """Workers and later sessions share it. `OHX_NODE_MODULES` names another, to try other releases."""
    if given := os.environ.get("OHX_NODE_MODULES"):
        return Path(given)
    folder = pytestconfig.cache.mkdir("-".join(["node-runners", *PINNED.values()]))
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "package-lock.json").exists():
            (folder / "package.json").write_text(json.dumps({"devDependencies": PINNED}))
            install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
            subprocess.run(install, cwd=folder, check=True, capture_output=True, timeout=600)
    return folder / "node_modules"


class Folder:
    """A project that runs with no sandbox, under the probe or under the plain runner."""

    def __init__(self, scratch, files, node_modules):
        self.scratch, self.top, self.files = scratch, scratch / "tree", files
        for path, text in files.items():
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            (self.top / path).write_text(text)
        (self.top / "node_modules").symlink_to(node_modules)

    def plain(self, *argv):
        env = os.environ | {"CI": "true"}
        return subprocess.run(
            ["node", *argv], cwd=self.top, env=env, capture_output=True, text=True, timeout=120
        )

    def probed(self, runner, flags=(), selection=None, **options):
        command = node_command(
            Start(runner=runner, folder="", invocation=Invocation(flags=flags)),
            self.files,
            Place(str(self.scratch), str(self.top), 0),
            selection or Selection(),
            TimeLimits(120, 120),
            services={},
            counts=lambda sighting: True,
            coverage=False,
            **options,
        )
        for path, content in command.files.items():
            (self.scratch / path).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / path).write_bytes(content)
        with (self.scratch / "events").open("w+b") as events:
            env = os.environ | dict(command.variables) | {"OHX_EVENTS_FD": str(events.fileno())}
            done = subprocess.run(
                command.argv,
                cwd=self.top,
                env=env,
                pass_fds=[events.fileno()],
                capture_output=True,
                timeout=120,
            )
            events.seek(0)
            all(map(command.reader.feed, events))
        reading = command.reader.close(Ending(done.returncode, output=done.stdout + done.stderr))
        return reading.sessions[0], reading.observed.sightings


@pytest.fixture(scope="session")
def make_folder(tmp_path_factory, node_modules):
    return lambda files: Folder(tmp_path_factory.mktemp("node"), files, node_modules)
