"""Free what no contract or evidence needs."""

import functools
from collections.abc import Iterator
from pathlib import Path

from ohx.core.codec import from_plain
from ohx.core.contract import Terms
from ohx.environments.cache import entry_of
from ohx.store.check import sound_records
from ohx.store.gc import Freed, collect
from ohx.store.store import Store


def clean(store: Store) -> Freed:
    # Asked for only once `collect` has the store to itself, so no contract can arrive unseen.
    needed = functools.cache(lambda: set(_needed_paths(store)))
    return collect(store, keep_caches=lambda entry: any(path.is_relative_to(entry) for path in needed()))


def _needed_paths(store: Store) -> Iterator[Path]:
    caches = store.layout.caches
    for project in store.projects():
        records = sound_records(project)
        contracts = [record.body for record in records if record.kind == "contract"]
        followed = [record.body["terms"] for record in records if record.kind == "main"]
        for terms in (from_plain(body, Terms) for body in (*contracts[-1:], *followed[-1:])):
            yield Path(terms.environment.root)
            yield entry_of(caches / "warm", terms.environment.manifest)
            if terms.bytecode:
                yield caches / "bytecode" / terms.bytecode
