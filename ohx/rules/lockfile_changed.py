"""The lockfile changed. It is never installed, so the tests did not run with what it asks for."""

from collections.abc import Iterator

from ohx.config.text import line_of
from ohx.config.uv_lock import parse_lock, resolution
from ohx.model.errors import SetupError
from ohx.model.findings import Finding
from ohx.model.paths import ancestors, join
from ohx.rules.change import Change, Observed, Rule


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for folder in ancestors(change.contract.terms.layout.folder):
        path = join(folder, "uv.lock")
        if path not in change.paths or (before := change.before(path)) is None:
            continue
        after = change.after(path) or b""
        try:
            old, new = resolution(parse_lock(path, before)), resolution(parse_lock(path, after))
            moved = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
        except SetupError:
            moved = ["(unreadable)"]
        if moved:
            named = ", ".join(moved[:6]) + (f" and {len(moved) - 6} more" if len(moved) > 6 else "")
            yield Finding(
                rule=RULE.id,
                path=path,
                line=line_of(after, f'name = "{moved[0]}"') or 1,
                message=f"Dependencies changed ({named}); the tests ran with the locked ones",
                remedy="Undo the change to the dependencies.",
                approvable=True,
            )


RULE = Rule("lockfile-changed", check)
