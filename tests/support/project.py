"""A scratch repository with a scratch store, driven through the real command line."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import nullcontext
from dataclasses import dataclass

from ohx.core.evidence import EXIT_CODES
from tests.support import forks, go_cache

_READ_AT_START = ("PYTHON", "LC_", "LANG", "HOME", "XDG_", "LD_", "GIT_CONFIG")
SHOP = {
    ".gitignore": "__pycache__/\n.venv/\n",
    "pyproject.toml": """
        [project]
        name = "shop"
        version = "1.0"

        [tool.pytest.ini_options]
        filterwarnings = ["error"]
        """,
    "shop/__init__.py": "",
    "shop/prices.py": """
        def discount(quantity):
            return 10 if quantity >= 10 else 0


        def total(price, quantity):
            return price * quantity * (100 - discount(quantity)) // 100
        """,
    "tests/conftest.py": """
        import pytest


        @pytest.fixture
        def dozen():
            return 12
        """,
    "tests/test_prices.py": """
        from shop import prices


        def test_one():
            assert prices.total(250, 1) == 250


        def test_dozen(dozen):
            assert prices.total(250, dozen) == 2700
        """,
}
# Arguments for `Project.replace`.
BUG = ("shop/prices.py", "10 if quantity >= 10 else 0", "0")
HARMLESS = ("shop/prices.py", "quantity >= 10", "quantity > 9")


@dataclass
class Verdict:
    data: dict

    @property
    def verdict(self):
        return self.data["verdict"]

    @property
    def rules(self):
        """Of the findings that count."""
        return {finding["rule"] for finding in self.data["findings"] if finding["severity"] != "note"}

    def finding(self, rule):
        return next(finding for finding in self.data["findings"] if finding["rule"] == rule)

    def __repr__(self):
        return f"{self.verdict} {json.dumps(self.data['findings'], indent=1)}"


class Project:
    def __init__(self, scratch, venv):
        self.scratch, self.venv = scratch, venv
        self.root, self.home = scratch / "repo", scratch / "store"
        self.variables = {}

    @classmethod
    def create(cls, scratch, files, venv):
        project = cls(scratch, venv)
        project.root.mkdir()
        project.git("init", "-q", "-b", "main")
        project.write(files)
        # Repositories with one root commit count as clones of each other.
        project.commit(f"Start {scratch.name}")
        return project

    def copy(self, scratch):
        other = Project(scratch, self.venv)
        shutil.copytree(self.root, other.root, symlinks=True)
        shutil.copytree(self.home, other.home, symlinks=True, copy_function=_copy_or_link)
        return other

    def warmed_by(self, other):
        """Start the store with another's caches, which saves compiling pytest again."""
        self.home.mkdir(mode=0o700)
        shutil.copy(other.home / "format", self.home)
        for cache in ("warm", "stat"):
            shutil.copytree(other.home / "cache" / cache, self.home / "cache" / cache, copy_function=os.link)
        return self

    def write(self, files):
        """Text is dedented, bytes are written as they are, and None deletes."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else _text(content).encode())
        return self

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text, f"{name} has no {old!r}"
        (self.root / name).write_text(text.replace(old, new, 1))
        return self

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write("\n\n" + _text(text))
        return self

    def environment(self):
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTEST_"))
        }
        for role in ("AUTHOR", "COMMITTER"):
            variables |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
        scratch = {"OHX_HOME": str(self.home), "VIRTUAL_ENV": str(self.venv), "GIT_CONFIG_GLOBAL": os.devnull}
        return variables | scratch | self.variables

    def run(self, *argv, cwd=None, input=""):
        return subprocess.run(
            list(map(str, argv)),
            cwd=self.root / (cwd or ""),
            env=self.environment(),
            input=input,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=300,
        )

    def git(self, *argv, cwd=None):
        done = self.run("git", *argv, cwd=cwd)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def ohx(self, *argv, cwd=None, input=""):
        done = None
        if not any(name.startswith(_READ_AT_START) for name in self.variables):
            done = forks.run(list(map(str, argv)), self.root / (cwd or ""), self.environment(), input)
        done = done or self.run(sys.executable, "-P", "-m", "ohx", *argv, cwd=cwd, input=input)
        assert "Traceback" not in done.stderr or done.returncode != 1, done.stderr
        return done

    def pytest(self, *argv):
        """Plain pytest in the working tree: the unprotected control."""
        return self.run(self.venv / "bin" / "python", "-B", "-m", "pytest", "-p", "no:cacheprovider", *argv)

    def lock(self, *argv, **options):
        with go_cache.shared_with(self.home) if any(self.root.rglob("go.mod")) else nullcontext():
            done = self.ohx("init", "--lock-tests", "--json", *argv, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def verify(self, *argv, **options):
        return self.judged("verify", *argv, **options)

    def status(self, *argv, **options):
        return self.judged("status", *argv, **options)

    def judged(self, *argv, **options):
        done = self.ohx(*argv, "--json", **options)
        assert done.returncode in EXIT_CODES.values(), done.stderr
        verdict = Verdict(json.loads(done.stdout))
        assert done.returncode == EXIT_CODES[verdict.verdict]
        return verdict


def _copy_or_link(source, target):
    """No test changes the bytecode of pytest itself, which is most of a store."""
    shared = source.endswith(".pyc") and "/tree/" not in source
    return os.link(source, target) if shared else shutil.copy2(source, target)


def _text(content):
    return textwrap.dedent(content).lstrip("\n")
