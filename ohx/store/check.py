"""The thorough check: every signature, every listed file, and who can read the keys."""

import shlex

import msgspec

from ohx.core.errors import KeyExposed, Untrusted
from ohx.store import disk, keyring, pending
from ohx.store.project import Project
from ohx.store.store import Store
from ohx.trust.keys import ROLES
from ohx.trust.record import Record


class StoreReport(msgspec.Struct, frozen=True):
    projects: int
    records: int  # in sound chains
    blobs: int  # distinct files that those records list
    problems: tuple[Untrusted, ...]


def check_store(store: Store) -> StoreReport:
    problems = exposed_keys(store)
    folders = store.project_folders()
    count = 0
    listed: set[str] = set()
    for folder in folders:
        try:
            project = Project(store.layout, folder)
            records = sound_records(project)
            listed.update(
                digest for entry in pending.entries(store.layout, project) for digest in entry.blobs
            )
        except Untrusted as problem:
            problems.append(problem)
            continue
        count += len(records)
        listed.update(digest for record in records for digest in record.blobs)
    for digest in sorted(listed):
        try:
            store.get(digest)
        except Untrusted as problem:
            problems.append(problem)
    return StoreReport(len(folders), count, len(listed), tuple(problems))


def sound_records(project: Project) -> tuple[Record, ...]:
    """For commands on the whole store, whose refusals must say which project they mean."""
    try:
        return project.records(every_signature=True)
    except Untrusted as problem:
        cause = f"{project.name} ({project.folder}): {problem.cause}"
        raise Untrusted(problem.code, cause, problem.remedy) from None


def exposed_keys(store: Store) -> list[Untrusted]:
    paths = [keyring.key_file(store.layout, role) for role in ROLES]
    wanted = {store.layout.keys: "700"} | dict.fromkeys(paths, "600")
    with disk.refusing_errors(store.home):
        return [
            KeyExposed(
                "key-exposed",
                f"Other users have access to {path}.",
                f"Run `chmod {mode} {shlex.quote(str(path))}`.",
            )
            for path, mode in wanted.items()
            if path.exists() and path.stat().st_mode & 0o077
        ]
