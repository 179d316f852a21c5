"""Make a contract from a revision."""

import os
import secrets
from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.commands import take_baselines
from ohx.checks.registry import require_known
from ohx.core.codec import encode, to_plain
from ohx.core.contract import Contract, Layout, LockedFile, Suite, Terms, protected_results
from ohx.core.errors import SetupError
from ohx.core.paths import name
from ohx.core.progress import Progress
from ohx.core.settings import Settings
from ohx.core.tree import EXECUTABLE, FILE, Revision
from ohx.environments import generated
from ohx.environments.project import Modules
from ohx.environments.survey import Survey
from ohx.formats import pytest_config
from ohx.formats.settings import Reader, read_settings
from ohx.gate.approvals import signers_text
from ohx.gate.context import Context
from ohx.gate.environments import identify
from ohx.gate.identity import own_version
from ohx.gate.lock_patterns import pattern_warnings
from ohx.gate.owners import require_anchor, require_authority
from ohx.git.remote import pinned_url
from ohx.lab.bench import Bench
from ohx.lab.build import build
from ohx.lab.limits import limits_for
from ohx.sandbox.interface import Sandbox
from ohx.store.ssh_signer import SshSigner
from ohx.suites.pytest.baseline import take_baseline
from ohx.suites.pytest.collected import find_inspections
from ohx.suites.pytest.sides import find_test_side, imported_by_name, likely_test_side
from ohx.suites.pytest.trees import Snapshot, without_caches
from ohx.trust.owners import CONTRACT
from ohx.trust.record import Record

# Rules compare these with their locked versions, which git may have pruned by then.
_COMPARED = (".py", ".pyi", ".toml", ".ini", ".cfg", ".yml", ".yaml", ".json", ".txt", ".lock", ".sh", ".mk")


class Draft(Struct, frozen=True):
    """A contract that is not signed yet."""

    terms: Terms
    suite: Suite
    revision: Revision
    signer: SshSigner | None = None  # None: the store's key will sign


def lock(context: Context, sandbox: Sandbox, progress: Progress, signer: SshSigner | None = None) -> Contract:
    def refuse_to_replace(records: Collection[Record]) -> None:
        if any(record.kind == "contract" for record in records):
            raise SetupError(
                "already-locked",
                "This project already has a contract, and `init` never replaces one.",
                "To make the present tests the contract, the owner runs `ohx accept`.",
            )

    revision, folder = context.repository.working(), context.project_folder()
    if project := context.project_at(folder):
        refuse_to_replace(project.records())
    require_anchor(context, (), signer, revision)
    return sign(
        context,
        replace(draft(context, revision, folder, sandbox, progress), signer=signer),
        refuse_to_replace,
    )


def draft(
    context: Context,
    revision: Revision,
    folder: str,
    sandbox: Sandbox,
    progress: Progress,
    *,
    as_base: bool = False,
    foreign: Collection[str] = (),
) -> Draft:
    """A contract `as_base` follows no branch. `foreign`: what a candidate wrote in the working tree."""
    repository = context.repository

    def read(path: str) -> bytes | None:
        return repository.read(revision.files[path]) if path in revision.files else None

    _, settings = read_settings(read, folder)
    require_known(settings.notes)
    follow_url = None if as_base else _follow_url(context, settings.follow)
    progress("Identifying the environment")
    found = identify(context, revision, folder, settings, read, sandbox, foreign)
    config, _ = pytest_config.find(read, folder, found.environment.pytest_version)
    ignored = ignored_files(context, revision, settings, found, foreign)
    layout = Layout(
        folder=folder,
        pytest_config=config,
        import_roots=found.import_roots,
        own_names=tuple(Modules([*revision.files, *ignored]).own_names(found.import_roots)),
        hash_seed=1 + secrets.randbelow(2**31),
        cautious_patterns=as_base,
    )
    bench = Bench(
        sandbox=sandbox,
        environment=found.environment,
        settings=settings,
        layout=layout,
        limits=limits_for(settings),
        repository=repository.top,
        hidden=(context.store.home, repository.common_dir),
        read=context.read,
    )
    tracked = without_caches(revision.files)
    if settings.build is not None:
        progress("Building")
    built = build(bench, tracked)
    if built.failure:
        cause = f"The `build` command failed: {built.failure}.\n{built.output}"
        raise SetupError(
            "build-failed", cause, "It runs with no network, with the environment's tools alone."
        )
    ignored = {path: file for path, file in ignored.items() if path not in built.files}
    snapshot: Snapshot = {**ignored, **built.files, **tracked}
    baseline = take_baseline(bench, snapshot, context.store, list(os.environ), found.guessed_roots, progress)

    checks = take_baselines(bench, snapshot)

    progress("Signing")
    facts, seen = baseline.facts, baseline.execution.seen[0]
    inspections = find_inspections(
        baseline.run,
        facts,
        imported_by_name(seen.imported if facts.kinds else (), lambda path: read(path) or b""),
        set(likely_test_side(tracked, folder)[0]),
        lambda selections: bench.pytest(snapshot, (config, snapshot.get(config or "")), selections).runs,
    )
    side = find_test_side(
        tracked.keys(),
        baseline.run,
        facts,
        seen.imported,
        folder,
        settings,
        lambda path: read(path) or b"",
        inspections,
        layout.cautious_patterns,
    )
    locked = side.locked
    needed = generated.used(ignored, layout.import_roots, {*seen.imported, *facts.reads})
    suite = Suite(
        files=_stored_files(
            context, revision, locked | {result.file for result in baseline.run.results}, read
        ),
        locked=locked,
        generated={
            path: LockedFile(ignored[path][0], "", context.store.put(ignored[path][1])) for path in needed
        },
        doctests=facts.doctests,
        inspections=inspections,
        scripts=side.scripts,
        baseline=baseline.run.results,
        collection=baseline.run.collection,
        failures=baseline.run.failures,
        switched_off=baseline.run.switched_off,
        unprotected=baseline.unprotected,
        checks={
            family: kept for family, contexts in seen.counts.items() if (kept := _in_files(contexts, locked))
        },
        used=locked.intersection(
            [*seen.imported, *facts.reads, *(test.file for test in baseline.run.results)]
        ),
        usual_attempts=frozenset(attempt.key for ledger in bench.ledgers for attempt in ledger.attempts),
        footprint=baseline.execution.ledger.footprint,
        residue=frozenset(seen.residue),
        collecting=facts.collecting,
        preload=tuple(
            name
            for name in facts.preload
            if name.partition(".")[0] in layout.own_names and not _is_locked_module(name, locked)
        ),
        usual_types=facts.usual_types,
        usual_signs=frozenset(
            {
                (s.kind, s.detail)
                for s in baseline.run.signs
                if s.kind not in ("read", "write") or s.detail in locked
            }
            | {("rewritten", path) for path in baseline.execution.rewritten}
        ),
        instrumented=tuple(path for path in baseline.instrumented if path in locked),
        readers={
            p: tuple(sorted({file for _, file in found})) for p, found in facts.reads.items() if p in locked
        },
    )
    terms = Terms(
        ohx=own_version(),
        commit=revision.commit or repository.resolve("HEAD"),
        tree=revision.tree,
        settings=settings,
        layout=replace(
            layout,
            idle_roots=tuple(facts.idle_roots),
            search_path=tuple(facts.search_path),
            test_folders=side.folders,
            test_patterns=tuple(facts.patterns),
            doctest_modules=facts.doctest_modules,
        ),
        environment=found.environment,
        suite=context.store.put(encode(suite)),
        protected=len(protected_results(suite)),
        unprotected=len(suite.unprotected),
        baseline_seconds=round(baseline.seconds, 2),
        sandbox=baseline.execution.confinement,
        bytecode=baseline.execution.bytecode,
        follow_url=follow_url,
        checks=checks,
        warnings=tuple(pattern_warnings(settings, folder, tracked, side.in_doubt, layout.cautious_patterns)),
    )
    return Draft(terms, suite, revision)


def sign(context: Context, draft: Draft, check: Callable[[tuple[Record, ...]], None]) -> Contract:
    """`check` sees the chain under the store's lock, and may refuse."""
    terms, repository = draft.terms, context.repository

    def check_all(records: tuple[Record, ...]) -> None:
        check(records)
        require_authority(records, draft.signer, CONTRACT)
        require_anchor(context, records, draft.signer, draft.revision)

    allowed = signers_text(repository, draft.revision)
    project = context.project_at(terms.layout.folder) or context.store.create_project(
        terms.layout.folder, [repository.root_commit(terms.commit)], repository.top.name
    )
    project.add_anchor(terms.commit)
    files = (*draft.suite.files.values(), *draft.suite.generated.values())
    blobs = {terms.suite, terms.environment.manifest, *(file.blob for file in files if file.blob)}
    blobs |= {part.blob for task in terms.tasks for part in task.parts().values()}
    record = project.append(
        "contract",
        draft.revision.subject(),
        to_plain(terms) | ({"signers": allowed} if allowed else {}),
        blobs=blobs,
        actor=repository.user(),
        check=check_all,
        signer=draft.signer,
    )
    return Contract(record.id, terms, draft.suite)


def _is_locked_module(module: str, locked: Collection[str]) -> bool:
    return any(f"/{path}".endswith(f"/{module.replace('.', '/')}.py") for path in locked)


def _in_files(sites: dict[str, int], files: Collection[str]) -> dict[str, int]:
    return {site: n for site, n in sites.items() if ":" not in site or site.rpartition(":")[0] in files}


def _follow_url(context: Context, follow: str | None) -> str | None:
    if follow is None:
        return None
    remote, _, branch = follow.partition("/")
    url = context.repository.config(f"remote.{remote}.url")
    if not url or not branch:
        raise SetupError(
            "settings-bad-value",
            f"`follow` names {follow}, which is not a branch of one of this repository's remotes.",
            'Write it as follow = "origin/main".',
        )
    return pinned_url(url, context.repository.top)


def ignored_files(
    context: Context, revision: Revision, settings: Settings, survey: Survey, foreign: Collection[str]
) -> dict[str, tuple[int, bytes]]:
    # In a candidate's checkout, its .gitignore chose these files, and its code may have built them.
    if context.repository.bare or foreign:
        return {}
    top = context.repository.top
    found = generated.find_generated(
        top, survey.import_roots, survey.own_names, context.repository.ignored_files
    )
    return {
        path: (EXECUTABLE if os.access(top / path, os.X_OK) else FILE, content)
        for path, content in found.items()
        if path not in revision.files and not (settings.build is not None and path.endswith(generated.NATIVE))
    }


def _stored_files(
    context: Context, revision: Revision, always: Collection[str], read: Reader
) -> dict[str, LockedFile]:
    committed = revision.files if revision.commit else context.repository.commit("HEAD", measured=False).files

    def is_kept(path: str) -> bool:
        compared = path.endswith(_COMPARED) or "." not in name(path)[1:]
        return compared or path in always or committed.get(path) != revision.files[path]

    kept = [path for path in revision.files if is_kept(path)]
    blobs = dict(zip(kept, context.store.put_all(read(path) or b"" for path in kept), strict=True))
    return {
        path: LockedFile(entry.mode, entry.oid, blobs.get(path)) for path, entry in revision.files.items()
    }
