"""Try each thing that ohx needs here. To add a check, write a function and list it in `CHECKS`."""

import functools
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from ohx.core.contract import Contract
from ohx.core.environment import Environment
from ohx.core.errors import KeyExposed, NoContract, NotARepository, Refusal, SetupError
from ohx.formats.settings import read_settings
from ohx.gate.context import Context
from ohx.gate.contracts import confirm_environment
from ohx.gate.environments import identify
from ohx.git.repository import Repository
from ohx.sandbox.choose import backend_names, choose_sandbox
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Limits, Sandbox
from ohx.store import disk, keyring
from ohx.store.check import check_store, exposed_keys
from ohx.store.contracts import load_contract
from ohx.store.store import Store
from ohx.trust.keys import ROLES

# Only "fail" stands in the way of a verdict.
State = Literal["ok", "warn", "fail", "skip"]
T = TypeVar("T")


class Diagnosis(Struct, frozen=True):
    state: State
    message: str
    remedy: str = ""
    code: str = ""


class _NotTriedError(Exception):
    """A check needs something that is not here, or whose own check has failed."""


class Machine:
    """What the checks share. Asking for something that is unusable skips the check that asks."""

    def __init__(self, start: Path, sandbox_name: str) -> None:
        self.start, self.sandbox_name = start, sandbox_name

    @functools.cached_property
    def sandbox(self) -> Sandbox:
        if self.sandbox_name == "none":
            raise _NotTriedError("a sandbox")
        return _needed("a sandbox", lambda: choose_sandbox(self.sandbox_name))

    @functools.cached_property
    def repository(self) -> Repository:
        return _needed("a repository", lambda: Repository.open(self.start))

    @functools.cached_property
    def context(self) -> Context:
        _needed("a repository with a commit", lambda: self.repository.resolve("HEAD"))
        return _needed("the store", lambda: Context(self.start))

    @functools.cached_property
    def store(self) -> Store:
        return _needed("the store", self.open_store)

    def open_store(self) -> Store:
        try:
            return Store.open(outside=[self.repository.top, self.repository.common_dir])
        except _NotTriedError:
            return Store.open()

    def contract(self) -> Contract | None:
        try:
            return load_contract(self.context.store, self.context.project().records())
        except SetupError as refusal:
            if not isinstance(refusal, NoContract):
                raise
            return None


def _needed(what: str, get: Callable[[], T]) -> T:
    try:
        return get()
    except Refusal:
        raise _NotTriedError(what) from None


def _refused(refusal: Refusal, state: State = "fail") -> Diagnosis:
    return Diagnosis(state, refusal.cause, refusal.remedy, refusal.code)


def sandboxes(machine: Machine) -> Iterator[Diagnosis]:
    wanted = machine.sandbox_name
    refusals: dict[str, Refusal] = {}
    names = [name for name in dict.fromkeys((*backend_names(), wanted)) if name not in ("auto", "none")]
    for name in names:
        try:
            choose_sandbox(name)
        except Refusal as refusal:
            refusals[name] = refusal
    used = next((name for name in names if name not in refusals and wanted in ("auto", name)), None)
    for name in names:
        if failure := refusals.get(name):
            state: State = "fail" if used is None and wanted in ("auto", name) else "warn"
            yield Diagnosis(state, f"{name}: {failure.cause}", failure.remedy, failure.code)
        else:
            yield Diagnosis(
                "ok", f"{name} starts and its canaries hold" + (" (in use)" if name == used else "")
            )
    if wanted == "none":
        remedy = "Unset OHX_SANDBOX, and leave out `--sandbox none`."
        yield Diagnosis("fail", "The sandbox `none` is never READY.", remedy, "no-sandbox")


def store(machine: Machine) -> Iterator[Diagnosis]:
    opened = machine.open_store()
    with opened.layout.writing():
        trial = disk.scratch_name(opened.layout.scratch)
        disk.write_whole({trial: b"trial\n"}, opened.layout.scratch)
        trial.unlink()
    found = check_store(opened)
    problems = [problem for problem in found.problems if not isinstance(problem, KeyExposed)]
    yield from map(_refused, problems)
    if not problems:
        yield Diagnosis("ok", f"{opened.home} can be written, and all records ({found.records:,}) are sound")


def keys(machine: Machine) -> Iterator[Diagnosis]:
    present = keyring.public_keys(machine.store.layout)
    exposed = exposed_keys(machine.store)
    yield from map(_refused, exposed)
    if not exposed:
        for role in ROLES:
            state = "is private" if role in present else "is made on first use"
            yield Diagnosis("ok", f"the {role}'s key {state}")


def repository(machine: Machine) -> Iterator[Diagnosis]:
    try:
        opened = Repository.open(machine.start)
    except SetupError as refusal:
        if not isinstance(refusal, NotARepository):
            raise
        raise _NotTriedError("a repository") from None
    revision = opened.commit("HEAD") if opened.bare else opened.working()
    yield Diagnosis("ok", f"{opened.top} can be read (files: {len(revision.files):,})")


def contract(machine: Machine) -> Iterator[Diagnosis]:
    if found := machine.contract():
        yield Diagnosis(
            "ok", f"{found.id[:10]} is signed and whole (protected tests: {found.terms.protected:,})"
        )
    else:
        yield Diagnosis("warn", "This folder has no contract.", "Run `ohx init --lock-tests`.", "no-contract")


def environment(machine: Machine) -> Iterator[Diagnosis]:
    context, sandbox = machine.context, machine.sandbox
    git, locked = context.repository, _needed("a sound contract", machine.contract)
    revision = _needed("a readable tree", lambda: git.commit("HEAD") if git.bare else git.working())

    def read(path: str) -> bytes | None:
        return git.read(revision.files[path]) if path in revision.files else None

    if locked:
        found, state = confirm_environment(context, locked, revision.files), "is as it was locked"
    else:
        folder = context.project_folder()
        found = identify(context, revision, folder, read_settings(read, folder)[1], read, sandbox).environment
        state = "would be locked"
    _start_pytest(found, context, sandbox)
    runner = f"pytest {found.pytest_version}" if found.pytest_version else "without pytest"
    versions = f"Python {found.python_version}, {runner}"
    yield Diagnosis("ok", f"{found.python} ({found.origin}; {versions}) starts in the sandbox and {state}")
    if found.irregular:
        message = f"Installed files differ from their package's RECORD: {', '.join(found.irregular[:5])}."
        yield Diagnosis(
            "warn", message, "Unless that is intended, reinstall those packages.", "irregular-files"
        )


def _start_pytest(found: Environment, context: Context, sandbox: Sandbox) -> None:
    with run_folder() as folder:
        (folder / "tree").mkdir()
        job = Job(
            (found.python, "-I", "-B", "-c", "import pytest" if found.pytest_version else "import unittest"),
            folder,
            folder / "tree",
            context.repository.top,
            readable=tuple(map(Path, found.readable)),
            hidden=(context.store.home, context.repository.common_dir),
            limits=Limits(seconds=120),
        )
        outcome = sandbox.run(job, lambda line: True)
    if outcome.status != 0:
        said = outcome.output.decode(errors="replace").strip().rpartition("\n")[2] or outcome.ending
        install = shlex.join(("uv", "pip", "install", "--python", found.python, "--reinstall", "pytest"))
        raise SetupError(
            "pytest-broken", f"pytest does not start in the sandbox: {said}", f"Run `{install}`."
        )


def suites(machine: Machine) -> Iterator[Diagnosis]:
    from ohx.doctor.suites import check_suites

    return check_suites(machine)


def services(machine: Machine) -> Iterator[Diagnosis]:
    from ohx.doctor.services import check_services

    return check_services(machine)


def hooks(machine: Machine) -> Iterator[Diagnosis]:
    from ohx.doctor.hooks import check_hooks

    return check_hooks(machine)


def workflows(machine: Machine) -> Iterator[Diagnosis]:
    from ohx.doctor.workflows import check_workflows

    return check_workflows(machine)


Check = Callable[[Machine], Iterator[Diagnosis]]
CHECKS: dict[str, Check] = {
    "sandbox": sandboxes,
    "store": store,
    "keys": keys,
    "repository": repository,
    "contract": contract,
    "environment": environment,
    "suites": suites,
    "services": services,
    "hooks": hooks,
    "workflows": workflows,
}


def examine(machine: Machine) -> Iterator[tuple[str, Diagnosis]]:
    """A check may simply raise a refusal. None stops those after it."""
    for name, check in CHECKS.items():
        try:
            for result in check(machine):
                yield name, result
        except _NotTriedError as missing:
            yield name, Diagnosis("skip", f"needs {missing}")
        except Refusal as refusal:
            yield name, _refused(refusal)
        except OSError as error:
            remedy = "Check that path's permissions, and the free space."
            yield name, Diagnosis("fail", str(error), remedy, "machine")
