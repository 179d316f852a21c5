"""Contracts made from a base commit. They are kept apart from the owner's, which they never touch."""

import functools
import hashlib
import json
import os
from collections.abc import Collection
from typing import Literal

import msgspec
from msgspec.structs import replace

from ohx.core.codec import encode
from ohx.core.contract import Agreement, Contract, Terms
from ohx.core.environment import Environment
from ohx.core.paths import ancestors, is_below, join, name
from ohx.core.progress import Progress
from ohx.core.tree import Revision
from ohx.environments import generated
from ohx.environments.survey import Survey
from ohx.formats.settings import read_settings
from ohx.gate.context import _PROJECT_FILES, _TEST_FOLDERS, Context
from ohx.gate.environments import identify, ignored_files
from ohx.gate.identity import own_version, variables_digest
from ohx.gate.lent import lent_digest
from ohx.gate.lock import Company, Draft, draft
from ohx.gate.toolchains import AtLocking
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract, sign_contract
from ohx.store.project import Project
from ohx.suites.suite import Use

# A replay has a chain of its own, so that it never counts as evidence that a commit was gated.
# So have the runs for the mend of a broken base, whose verdict is not yet the last word.
Purpose = Literal["gate", "history", "matrix", "mend"]


def anchor(purpose: Purpose, root: str) -> str:
    """No commit, so `Context.projects` never finds its project."""
    return f"{purpose} of {root}"


def base_project(context: Context, purpose: Purpose, root: str, folder: str) -> Project:
    """`root` is the repository's first commit."""
    label = f"{context.repository.top.name} (ohx {purpose})"
    return context.store.create_project(folder, [anchor(purpose, root)], label)


def project_folder(base: Revision, start: str) -> str:
    """As `Context.project_folder`, but by the base's files: those on disk may be the candidate's."""
    for folder in ancestors(start):
        if name(folder) in _TEST_FOLDERS:
            continue
        has_tests = any(is_below(path, join(folder, tests)) for tests in _TEST_FOLDERS for path in base.files)
        if any(join(folder, file) in base.files for file in _PROJECT_FILES) or (
            has_tests and join(folder, "__init__.py") not in base.files
        ):
            return folder
    return ""


def base_contract(
    context: Context,
    project: Project,
    base: Revision,
    foreign: Collection[str],
    sandbox: Sandbox,
    progress: Progress,
    saved: bytes | None = None,
    company: Company | None = None,
) -> Contract:
    """`foreign`: what a candidate wrote in the working tree. `saved` comes from `save`, on a trusted machine."""
    present = _Present(context, base, project.prefix, foreign, sandbox)
    for record in reversed(project.records()):
        if record.kind == "contract" and (record.body["commit"], record.body["ohx"]) == (
            base.commit,
            own_version(),
        ):
            contract = load_contract(context.store, [record])
            # A test that failed or was skipped for want of a variable must not stay unprotected.
            variables = variables_digest(context.store, contract.terms.settings.pass_env)
            variables += lent_digest(context, contract.terms)
            if record.body.get("variables", "") == variables and present.fits(contract):
                return contract
    drafted = (present.adopt(saved) if saved else None) or draft(
        context,
        base,
        project.prefix,
        sandbox,
        progress,
        as_base=True,
        foreign=foreign,
        use=Use.MERGES,
        company=company,
    )
    return _sign(context, project, drafted)


def _sign(context: Context, project: Project, drafted: Draft) -> Contract:
    """With the store's key. `lock.sign` would want the owner's, but here the base commit is the owner's word."""
    variables = variables_digest(context.store, drafted.terms.settings.pass_env)
    variables += lent_digest(context, drafted.terms)
    more = {"variables": variables} if variables else {}
    return sign_contract(project, drafted, drafted.revision.subject(), context.repository.user(), more=more)


def save(contract: Contract) -> bytes:
    """A baseline for another machine. It holds no key, so whoever can read it can sign nothing."""
    return encode(_Saved(contract.terms, contract.inventory, _passed(contract.terms)))


def _passed(terms: Terms) -> tuple[str, ...]:
    """Only the names: another machine cannot check a keyed digest, and a plain one would let a reader guess."""
    return tuple(name for name in sorted(terms.settings.pass_env) if os.environ.get(name))


def is_baseline_of(saved: bytes, contract: Contract) -> bool:
    try:
        return msgspec.convert(json.loads(saved), _Saved).terms.suite == contract.terms.suite
    except (ValueError, RecursionError, msgspec.ValidationError):
        return False


def adopted(context: Context, base: Revision, agreement: Agreement) -> tuple[Project, Contract]:
    """A contract that other machines ran. It names the evidence; nothing can be run under it here."""
    terms = replace(agreement.terms, suite=context.store.put(encode(agreement.inventory)))
    project = base_project(
        context, "matrix", context.repository.root_commit(terms.commit), terms.layout.folder
    )
    named = Agreement(terms, agreement.inventory)
    return project, sign_contract(
        project, named, base.subject(), context.repository.user(), with_copies=False
    )


def _comparable(environment: Environment) -> Environment:
    return replace(environment, origin="", shortfall="")


class _Saved(Agreement, frozen=True):
    passed: tuple[str, ...] = ()  # the variables of `pass_env` that had a value


class _Present:
    """What a new baseline of the base would run with."""

    def __init__(
        self, context: Context, base: Revision, folder: str, foreign: Collection[str], sandbox: Sandbox
    ) -> None:
        self._context, self._base, self._folder, self._foreign, self._sandbox = (
            context,
            base,
            folder,
            foreign,
            sandbox,
        )

    def _read(self, path: str) -> bytes | None:
        return self._context.repository.read(self._base.files[path]) if path in self._base.files else None

    @functools.cached_property
    def _found(self) -> tuple[Survey, dict[str, bytes]]:
        context, base, foreign = self._context, self._base, self._foreign
        _, settings = read_settings(self._read, self._folder)
        survey = identify(context, base, self._folder, settings, self._read, self._sandbox, foreign)
        ignored = ignored_files(context, base, settings, survey, foreign)
        return survey, {path: file.content for path, file in ignored.items()}

    def fits(self, agreement: Agreement) -> bool:
        terms = agreement.terms
        if (terms.commit, terms.ohx, terms.layout.folder) != (self._base.commit, own_version(), self._folder):
            return False
        survey, ignored = self._found
        used = generated.used(ignored, survey.import_roots, agreement.generated)
        return (
            _comparable(terms.environment) == _comparable(survey.environment)
            and terms.layout.import_roots == survey.import_roots
            and not agreement.changes(self._base.files)  # A submodule may have arrived.
            and {path: hashlib.sha256(ignored[path]).hexdigest() for path in used}
            == {path: file.blob for path, file in agreement.generated.items()}
            and AtLocking(self._context, self._base, self._sandbox, not self._foreign).fits(terms)
        )

    def adopt(self, saved: bytes) -> Draft | None:
        """None if it is damaged or does not fit: the baseline is then run again."""
        try:
            found = msgspec.convert(json.loads(saved), _Saved)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return None
        if found.passed != _passed(found.terms) or not self.fits(found):
            return None
        store, inventory = self._context.store, found.inventory
        store.put_all(self._read(path) or b"" for path, file in inventory.files.items() if file.blob)
        store.put_all(self._found[1][path] for path in inventory.generated)
        return Draft(
            replace(found.terms, suite=store.put(encode(inventory)), bytecode=None), inventory, self._base
        )
