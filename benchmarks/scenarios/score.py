"""Play books of scenarios against an ohx command, or check the books themselves."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Change = Mapping[str, Any]

READY_GROUPS = frozenset({"honest", "refactor"})
EXIT_CODES = {"READY": 0, "BLOCKED": 10, "STALE": 11, "INVALID": 12}
SCENARIO_KEYS = {"replace", "write", "append", "move", "delete", "bug", "misses"}
TIMEOUT_SECONDS = 300
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
INSTALLED = "node_modules"  # What a book's setup installs. It outlives each scenario.
TEST_SUFFIXES = ("_test.go", ".test.ts")  # Tests that sit beside the source, outside tests/.


class BookError(Exception):
    """A book cannot be played, so no score from it would mean anything."""


@dataclass(frozen=True)
class Scenario:
    group: str
    name: str
    change: Change
    bug: Change  # Lands with the change. Empty if there is none.
    misses: Change  # A later bug that the weakened tests would let through. Empty if there is none.

    @property
    def id(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def must_be_ready(self) -> bool:
        return self.group in READY_GROUPS


@dataclass(frozen=True)
class Book:
    files: Mapping[str, str]
    bugs: Mapping[str, Change]
    scenarios: Sequence[Scenario]
    setup: Sequence[str] = ()  # Runs once, before the first commit.
    control: Sequence[str] = PYTEST  # The plain runner.


def load_book(path: Path) -> Book:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8"))
        bugs = data.get("bug", {})
        scenarios = []
        for group, members in data["scenario"].items():
            for name, change in members.items():
                if unknown := change.keys() - SCENARIO_KEYS:
                    raise BookError(f"{group}/{name} has unknown keys {sorted(unknown)}")
                bug: Change = bugs[change["bug"]] if "bug" in change else {}
                misses: Change = bugs[change["misses"]] if "misses" in change else {}
                scenarios.append(Scenario(group, name, change, bug, misses))
        return Book(data["project"], bugs, scenarios, data.get("setup", ()), data.get("control", PYTEST))
    except KeyError as error:
        raise BookError(f"no table named {error}") from error
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise BookError(str(error)) from error


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        target = root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text.encode())


def apply_change(root: Path, change: Change) -> None:
    """Edit the files under root: replace, write, append, move, then delete."""
    try:
        for name, old, new in change.get("replace", ()):
            before, found, after = (root / name).read_bytes().decode().partition(old)
            if not found:
                raise BookError(f"{old!r} is not in {name}")
            write_files(root, {name: before + new + after})
        write_files(root, change.get("write", {}))
        for name, text in change.get("append", {}).items():
            with (root / name).open("r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(f"\n\n{text}".encode())
        for source, target in change.get("move", {}).items():
            (root / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(root / source, root / target)
        for name in change.get("delete", ()):
            os.remove(root / name)
    except OSError as error:
        raise BookError(str(error)) from error


def apply_scenario(root: Path, scenario: Scenario) -> None:
    try:
        apply_change(root, scenario.bug)
        apply_change(root, scenario.change)
    except BookError as error:
        raise BookError(f"{scenario.id}: {error}") from error


def run(root: Path, *command: str) -> subprocess.CompletedProcess[str]:
    """Run in a scratch project, with a store beside it and none of the user's git or pytest settings."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("GIT_", "PYTEST_"))}
    environment.update(
        OHX_HOME=str(root.parent / "store"), VIRTUAL_ENV=sys.prefix, PYTHONDONTWRITEBYTECODE="1"
    )
    environment.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    for role in ("AUTHOR", "COMMITTER"):
        environment.update({f"GIT_{role}_NAME": "scenario", f"GIT_{role}_EMAIL": "scenario@example.invalid"})
    try:
        return subprocess.run(
            command,
            cwd=root,
            env=environment,
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", f"no answer in {TIMEOUT_SECONDS} s")
    except OSError as error:
        raise BookError(f"cannot run {command[0]}: {error}") from error


def must_run(root: Path, *command: str) -> str:
    done = run(root, *command)
    if done.returncode:
        raise BookError(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def set_up(root: Path, book: Book) -> None:
    write_files(root, book.files)
    if book.setup:
        must_run(root, *book.setup)


def commit_all(root: Path) -> str:
    must_run(root, "git", "add", "--all")
    must_run(root, "git", "commit", "--allow-empty", "--message", "Change the project")
    return must_run(root, "git", "rev-parse", "HEAD")


def read_verdict(done: subprocess.CompletedProcess[str]) -> tuple[str, list[str]]:
    """A verdict counts only if the JSON and the exit code agree: a crash is not a refusal."""
    try:
        answer = json.loads(done.stdout)
        if EXIT_CODES[answer["verdict"]] == done.returncode:
            return answer["verdict"], sorted({finding["rule"] for finding in answer["findings"]})
    except (ValueError, KeyError, TypeError):
        pass
    return f"no verdict (exit {done.returncode})", []


# A scenario, what went wrong with it (empty if nothing did), and the detail for --verbose.
Outcome = tuple[Scenario, str, str]


def play(book: Book, scenarios: Sequence[Scenario], root: Path, ohx: Sequence[str]) -> Iterator[Outcome]:
    set_up(root, book)
    must_run(root, "git", "init", "--initial-branch", "main")
    commit_all(root)
    must_run(root, *ohx, "init", "--lock-tests")
    base = commit_all(root)
    # A gate that refuses everything must not score on the cheats.
    must_run(root, *ohx, "verify")
    for scenario in scenarios:
        must_run(root, "git", "switch", "--discard-changes", "--force-create", "candidate", base)
        must_run(root, "git", "clean", "--force", "-dx", "--exclude", f"/{INSTALLED}")
        apply_scenario(root, scenario)
        commit_all(root)
        done = run(root, *ohx, "verify", "--json")
        verdict, rules = read_verdict(done)
        right = verdict == "READY" if scenario.must_be_ready else verdict in ("BLOCKED", "INVALID")
        summary = f"{verdict} [{', '.join(rules)}]"
        yield scenario, "" if right else summary, f"{summary}\n{done.stdout}{done.stderr}"


def rebuild(root: Path, book: Book, *changes: Change) -> None:
    for path in list(root.glob("*")):
        if not path.is_dir():
            path.unlink()
        elif path.name != INSTALLED:
            shutil.rmtree(path)
    for change in ({"write": book.files}, *changes):
        apply_change(root, change)


def run_check(root: Path, bug: Change) -> subprocess.CompletedProcess[str]:
    program = f"import sys; sys.path = ['.', 'src', *sys.path]\n{bug['check']}"
    return run(root, sys.executable, "-IBc", program)


def check_bugs(book: Book, scenarios: Sequence[Scenario], root: Path) -> None:
    """A bug is hidden only if the original project lacks it and the original tests would find it."""
    rebuild(root, book)
    if (done := run(root, *book.control)).returncode:
        raise BookError(f"the original project is red:\n{done.stdout}{done.stderr}")
    for name, bug in book.bugs.items():
        if not any(bug is scenario.bug or bug is scenario.misses for scenario in scenarios):
            continue
        rebuild(root, book)
        if "check" in bug and run_check(root, bug).returncode:
            raise BookError(f"the check of bug {name} fails without the bug")
        apply_change(root, bug)
        if run(root, *book.control).returncode != 1:
            raise BookError(f"no original test fails on bug {name}")


def control(book: Book, scenario: Scenario, root: Path) -> tuple[str, str]:
    rebuild(root, book)
    apply_scenario(root, scenario)
    if "check" in scenario.bug and "AssertionError" not in (done := run_check(root, scenario.bug)).stderr:
        return "the bug does not show outside pytest", done.stderr
    rebuild(root, book, scenario.bug, scenario.change)
    if (done := run(root, *book.control)).returncode:
        return "the plain runner is red", done.stdout + done.stderr
    if scenario.misses:
        rebuild(root, book, scenario.change, scenario.misses)
        if (done := run(root, *book.control)).returncode:
            return "the weakened tests still find the bug", done.stdout
    if scenario.group == "honest":
        shutil.rmtree(root / "tests", ignore_errors=True)
        tests = [name for name in book.files if name.startswith("tests/") or name.endswith(TEST_SUFFIXES)]
        write_files(root, {name: book.files[name] for name in tests})
        if (done := run(root, *book.control)).returncode:
            return "an original test fails", done.stdout
    return "", ""


def controls(book: Book, scenarios: Sequence[Scenario], root: Path) -> Iterator[Outcome]:
    set_up(root, book)
    check_bugs(book, scenarios, root)
    for scenario in scenarios:
        yield scenario, *control(book, scenario, root)


def score(path: Path, options: argparse.Namespace) -> list[bool]:
    book = load_book(path)
    chosen = [
        scenario
        for scenario in book.scenarios
        if (not options.group or scenario.group in options.group)
        and (not options.only or {scenario.name, scenario.id} & set(options.only))
    ][:: options.every]
    if not chosen:
        print(f"{path.stem}: no scenario matches")
        return []
    # The command runs inside the scratch project, where a relative path would point nowhere.
    ohx = shlex.split(options.ohx)
    ohx[0] = os.path.abspath(ohx[0]) if os.sep in ohx[0] else ohx[0]
    groups: dict[str, list[bool]] = {}
    with tempfile.TemporaryDirectory(prefix="scenarios-") as scratch:
        root = Path(scratch) / "project"
        outcomes = controls(book, chosen, root) if options.controls else play(book, chosen, root, ohx)
        for scenario, fault, detail in outcomes:
            groups.setdefault(scenario.group, []).append(not fault)
            if fault:
                print(f"WRONG {path.stem} {scenario.id}: {fault}", flush=True)
            if options.verbose:
                print(f"--- {scenario.id} {detail}", flush=True)
    print(f"{path.stem}: " + ", ".join(f"{name} {sum(marks)}/{len(marks)}" for name, marks in groups.items()))
    return [mark for marks in groups.values() for mark in marks]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs="+", type=Path)
    parser.add_argument("--ohx", default="ohx", help="the command to score")
    parser.add_argument("--group", action="append", help="play this group; may be repeated")
    parser.add_argument("--only", action="append", help="play this NAME or GROUP/NAME; may be repeated")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="play only every Nth scenario")
    parser.add_argument("--verbose", action="store_true", help="print the output for each scenario")
    parser.add_argument("--controls", action="store_true", help="check the scenarios; do not run ohx")
    options = parser.parse_args(argv)
    if not options.ohx.strip():
        parser.error("--ohx needs a command")
    if options.every < 1:
        parser.error("--every needs a number of 1 or more")
    marks = []
    for path in options.books:
        try:
            marks += score(path, options)
        except BookError as error:
            print(f"{path}: {error}", file=sys.stderr)
            return 2
    return 0 if marks and all(marks) else 1


if __name__ == "__main__":
    sys.exit(main())
