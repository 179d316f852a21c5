"""Tell the owner where the settings may not lock, or let fail, what was meant."""

from collections.abc import Collection, Iterable, Iterator

from ohx.core.contract import Agreement, Baseline
from ohx.core.settings import Settings
from ohx.formats.patterns import locking_keys, locks, matching_nothing, unlocks

_NAMED = 5


def pattern_warnings(
    settings: Settings, folder: str, files: Collection[str], in_doubt: Collection[str], cautious: bool
) -> Iterator[str]:
    """`in_doubt` are the files that only a cautious reading of `lock` and `source` locks."""
    yield from matching_nothing(settings, folder, files)
    state = "stay locked here" if cautious else "are not locked"
    missed = set[str]()
    for key, patterns in locking_keys(settings).items():
        among = in_doubt if key == "`lock`" else files
        found = {
            p for p in among if locks(patterns, folder, p, True) and not locks(patterns, folder, p, False)
        }
        if found:
            missed |= found
            yield (
                f"{key} reads as in .gitignore, where `*` does not cross folders, so it misses files that {state}: "
                f"{_some(found)}. Cover them with `**`, or leave them out with a `!` pattern."
            )
    if reached := set(in_doubt) - missed:
        yield (
            f"`source` reads as in .gitignore, where a bare name matches at any depth, so it reaches files that {state}: "
            f"{_some(reached)}. Write `/NAME` for the project's folder alone, or `**/NAME` for any depth."
        )


def quarantine_warnings(settings: Settings, baselines: Iterable[Baseline]) -> Iterator[str]:
    tests = [result.test for baseline in baselines for result in baseline.results]
    for entry in settings.quarantine:
        if not any(map(entry.covers, tests)):
            yield f"`quarantine` names `{entry.test}`, which is no test here. Write its id as reports show it."


def no_longer_locked(old: Agreement, new: Agreement) -> list[str]:
    """For each file that the old contract locked by choice or as a test, and that the new one leaves open."""
    folder, kept = old.terms.layout.folder, sorted(old.files.keys() & new.files.keys())
    tests = {path for baseline in old.baselines.values() for path in baseline.test_files()}
    was_locked, is_locked, source = old.locked, new.locked, new.terms.settings.source
    lost = [
        f"{path} is no longer locked"
        for path in kept
        if path in was_locked and path not in is_locked
        if path in tests
        or unlocks(source, folder, path, new.terms.layout.cautious_patterns)
        or locks(old.terms.settings.lock, folder, path, True)
    ]
    now = {check.name: check.config for check in new.terms.settings.check}
    for check in (check for check in old.terms.settings.check if check.name in now):
        lost += [
            f"{path} is no longer locked for the check {check.name}"
            for path in kept
            if locks(check.config, folder, path, old.terms.layout.cautious_patterns)
            and not locks(now[check.name], folder, path, new.terms.layout.cautious_patterns)
        ]
    return lost


def _some(paths: Collection[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(sorted(paths)[:_NAMED]) + more
