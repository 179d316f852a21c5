"""Contracts made from a base commit. They are kept apart from the owner's, which they never touch."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec.structs import replace

from ohx import __version__
from ohx.config.settings import read_settings
from ohx.environment import generated
from ohx.gate.contracts import load_contract
from ohx.gate.environments import identify
from ohx.gate.lock import draft, ignored_files, sign
from ohx.gate.progress import Watcher
from ohx.gate.site import _PROJECT_FILES, _TEST_FOLDERS, Site
from ohx.model.contract import Contract
from ohx.model.paths import ancestors, is_below, join, name
from ohx.model.tree import Revision
from ohx.sandbox.interface import Sandbox
from ohx.store.project import Project
from ohx.trust.record import Record

# A replay has a chain of its own, so that it never counts as evidence that a commit was gated.
Purpose = Literal["gate", "history"]


class BaseProject(Project):
    """Its one anchor is no commit, so `Site.projects` never finds it."""

    def add_anchor(self, commit: str) -> None:
        pass


class _SiteOf(Site):
    """The same repository and store, in which `sign` finds only this project."""

    def __init__(self, site: Site, project: Project) -> None:
        self.repository, self.store, self._project = site.repository, site.store, project

    def projects(self) -> list[Project]:
        return [self._project]


def anchor(purpose: Purpose, root: str) -> str:
    return f"{purpose} of {root}"


def base_project(site: Site, purpose: Purpose, root: str, folder: str) -> BaseProject:
    """`root` is the repository's first commit."""
    label = f"{site.repository.top.name} (ohx {purpose})"
    return BaseProject(
        site.store.layout, site.store.create_project(folder, [anchor(purpose, root)], label).folder
    )


def project_folder(base: Revision, start: str) -> str:
    """As `Site.project_folder`, but by the base's files: those on disk may be the candidate's."""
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
    site: Site,
    project: BaseProject,
    base: Revision,
    foreign: Collection[str],
    sandbox: Sandbox,
    watch: Watcher,
) -> Contract:
    """`foreign`: what a candidate wrote in the working tree."""
    earlier = [
        record
        for record in project.records()
        if record.kind == "contract"
        and (record.body["commit"], record.body["ohx"]) == (base.commit, __version__)
    ]
    if earlier and (contract := _reusable(site, earlier, base, project.prefix, foreign, sandbox)):
        return contract
    drafted = draft(site, base, project.prefix, sandbox, watch, as_base=True, foreign=foreign)
    return sign(_SiteOf(site, project), drafted, lambda records: None)


def _reusable(
    site: Site,
    earlier: Sequence[Record],
    base: Revision,
    folder: str,
    foreign: Collection[str],
    sandbox: Sandbox,
) -> Contract | None:
    """A contract whose baseline ran with the very files and environment that a new one would have."""

    def read(path: str) -> bytes | None:
        return site.repository.read(base.files[path]) if path in base.files else None

    _, settings = read_settings(read, folder)
    found = identify(site, base, folder, settings, read, sandbox, foreign)
    ignored = ignored_files(site, base, settings, found, foreign)
    for record in reversed(earlier):
        if record.body["environment"]["manifest"] != found.environment.manifest:
            continue
        contract = load_contract(site, [record])
        environment, kept = contract.terms.environment, contract.suite.generated
        present = generated.used(ignored, found.import_roots, kept)
        if (
            replace(environment, origin="") == replace(found.environment, origin="")
            and contract.terms.layout.import_roots == found.import_roots
            and not contract.changes(base.files)  # A submodule may have arrived.
            and {path: hashlib.sha256(ignored[path][1]).hexdigest() for path in present}
            == {path: file.blob for path, file in kept.items()}
        ):
            return contract
    return None
