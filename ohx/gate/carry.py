"""Take over an earlier run of the locked tests, where nothing that its processes asked for has changed."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.attempts import footprint_of
from ohx.core.codec import decode, encode, from_plain
from ohx.core.contract import Contract
from ohx.core.evidence import Confinement, Evidence, Key
from ohx.core.ledger import Attempt, Footprint, Ledger
from ohx.core.paths import ancestors, name
from ohx.core.results import Run
from ohx.core.tree import SYMLINK, Entry
from ohx.formats.pytest_config import NAMES
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.store.store import Store
from ohx.suites.pytest.events import Seen
from ohx.suites.pytest.trees import Snapshot, without_caches
from ohx.trust.record import Record

_RECENT = 5
Differences = dict[str, Entry | None]


class Carried(Struct, frozen=True):
    """Kept in a blob, for a run in which every protected test passed and nothing was found."""

    differences: Differences  # of its tree, from the locked one
    footprint: Footprint
    attempts: tuple[Attempt, ...]
    executed: tuple[str, ...]


def to_carry(contract: Contract, runs: Runs, execution: Execution) -> bytes | None:
    footprint = footprint_of(runs.bench.ledgers)
    if footprint is None or _has_other_inputs(contract) or contract.scope:
        return None
    attempts = tuple(
        attempt for ledger in execution.shards or (execution.ledger,) for attempt in ledger.attempts
    )
    return encode(
        Carried(
            _differences(contract, runs.locked_files),
            footprint,
            attempts,
            tuple(execution.seen[0].all_executed()),
        )
    )


def carried_run(
    contract: Contract, runs: Runs, store: Store, records: Sequence[Record], key: Key
) -> tuple[str, Execution] | None:
    """With the id of the record that it comes from."""
    if _has_other_inputs(contract):
        return None
    suite, now = contract.suite, _differences(contract, runs.locked_files)
    for record, carried, evidence in _earlier(contract, store, records, key):
        confinement = evidence.sandbox if evidence else contract.terms.sandbox
        if (
            confinement is None
            or confinement.name != runs.bench.sandbox.name
            or _shows(contract, carried, now)
        ):
            continue
        run, output = (
            Run(suite.baseline, suite.collection, failures=suite.failures, switched_off=suite.switched_off),
            b"",
        )
        if evidence:
            locked = next(each for each in evidence.runs if each.name == "locked")
            run, output = decode(store.get(locked.results), Run), store.get(locked.output)
        return record, _execution(run, output, confinement, carried)
    return None


def _has_other_inputs(contract: Contract) -> bool:
    """What a build reads, and the caller's variables, are in no footprint."""
    return contract.terms.settings.build is not None or bool(contract.terms.settings.pass_env)


def _earlier(
    contract: Contract, store: Store, records: Sequence[Record], key: Key
) -> Iterator[tuple[str, Carried, Evidence | None]]:
    same = [
        r
        for r in records
        if r.kind == "evidence" and r.body["carry"] and r.body["key"]["contract"] == contract.id
    ]
    for record in {record.body["carry"]: record for record in same[::-1][:_RECENT]}.values():
        evidence = from_plain(record.body, Evidence)
        if evidence.carry and replace(evidence.key, content=key.content) == key:
            yield record.id, decode(store.get(evidence.carry), Carried), evidence
    if contract.suite.footprint is not None and contract.terms.ohx == key.ohx:
        yield contract.id, Carried({}, contract.suite.footprint, (), ()), None


def _shows(contract: Contract, carried: Carried, now: Differences) -> bool:
    """Whether any difference between that run's tree and this one could have shown in it."""
    then, locked = carried.differences, contract.suite.files

    def at(side: Differences, path: str) -> Entry | None:
        return (
            side[path]
            if path in side
            else Entry(locked[path].mode, locked[path].oid)
            if path in locked
            else None
        )

    changed = {
        path: (at(then, path), at(now, path))
        for path in then.keys() | now.keys()
        if at(then, path) != at(now, path)
    }
    # ohx itself reads these for a run.
    if any(name(path) in NAMES or path in carried.footprint.touched for path in changed):
        return True
    # The ledger has where a path began and where it ended, but not the links on its way.
    if any(entry and entry.mode == SYMLINK for sides in changed.values() for entry in sides):
        return True
    moved = [
        path for path, (old, new) in changed.items() if old is None or new is None or old.mode != new.mode
    ]
    folders = [
        {above for path in locked.keys() | side.keys() if at(side, path) for above in ancestors(path)[1:]}
        for side in ((then, now) if moved else ())
    ]
    came_or_went = {*moved, *(folders[0] ^ folders[1] if folders else ())}
    # Only the baseline looked for tests in every folder.
    return (carried.footprint | (contract.suite.footprint or Footprint())).sees(changed, came_or_went)


def _differences(contract: Contract, files: Snapshot) -> Differences:
    before = without_caches(contract.suite.files)
    found: Differences = {path: None for path in before if path not in files}
    for path, source in files.items():
        old = contract.suite.files.get(path)
        if isinstance(source, Entry) and (old is None or (old.mode, old.oid) != (source.mode, source.oid)):
            found[path] = source
    return found


def _execution(run: Run, output: bytes, confinement: Confinement, carried: Carried) -> Execution:
    seen = Seen()
    seen.executed = {"": list(carried.executed)}
    return Execution(
        [run], [seen], output, confinement, Ledger(carried.attempts, footprint=carried.footprint)
    )
