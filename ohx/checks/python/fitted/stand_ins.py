"""Changed lines that ran only while a test had replaced something that they use."""

import ast
from collections.abc import Iterator, Mapping, Sequence, Set

from ohx.checks.python.fitted.runs import Tried
from ohx.checks.python.gaming import rules
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Gap
from ohx.core.results import Result
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.source import functions


def only_with_stand_ins(
    new: Mapping[Result, Tried],
    own: Observations,
    old: Mapping[Result, Tried],
    locked: Observations,
    source: WatchedSource,
) -> Iterator[Gap]:
    """`new` are the change's tests. A test that was not tried may have used the real thing, so it clears its lines."""
    replaced = {test.id: _replaced(each) for test, each in (*old.items(), *new.items())}
    ran = {test.id: _ran(each) for test, each in (*old.items(), *new.items())}
    by_locked = locked.all_executed()

    def is_never_real(site: str, pair: tuple[str, str]) -> bool:
        runners = {test for test, sites in ran.items() if site in sites}
        for seen in (own, *([locked] if site in by_locked else [])):
            # The tests of one way executed the same changed lines.
            for way in map(set, seen.ways):
                if way & runners or (seen is locked and way.isdisjoint(ran)):
                    runners |= way
        is_new = any(test.id in runners for test in new)
        return is_new and all(pair in replaced.get(test, ()) for test in runners)

    pairs = sorted({pair for test in new for pair in replaced[test.id]})
    for path in source.paths:
        for name, node in functions(source.change.module_after(path)).items():
            found = {
                used: min(lines)
                for function, used in pairs
                if function == f"{path} {name}"
                if (
                    lines := [
                        n
                        for n in dependent_lines(node.body, {used})
                        if is_never_real(f"{path}:{n}", (function, used))
                    ]
                )
            }
            if found:
                text = (
                    f"This changed code of {name} ran only while a test had replaced "
                    f"{', '.join(f'`{used}`' for used in found)} with a stand-in, and never with the real thing."
                )
                yield rules.ONLY_WITH_STAND_IN.gap(text, path, min(found.values()))


def _replaced(tried: Tried) -> set[tuple[str, str]]:
    return set(tried.change.usual.stand_ins) if tried.change.usual else set()


def _ran(tried: Tried) -> set[str]:
    checks = tried.change.usual.checks.values() if tried.change.usual else ()
    return {site for check in checks for site in check.way}


def dependent_lines(block: Sequence[ast.stmt], names: set[str], is_led_to: bool = False) -> Iterator[int]:
    """The statements that use one of the names or a value made from it, or that run because of what it did."""
    for node in block:
        heads = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr | ast.withitem)]
        uses = _uses(heads, names)
        if uses:
            parts = (part for head in heads for part in ast.walk(head))
            names |= {ast.unparse(p) for p in parts if isinstance(getattr(p, "ctx", None), ast.Store)}
        if uses or is_led_to:
            yield node.lineno
        decides = is_led_to or (uses and not isinstance(node, ast.With | ast.AsyncWith))
        for inner in (node, *getattr(node, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                yield from dependent_lines(getattr(inner, field, ()), names, decides)
        for handler in getattr(node, "handlers", ()):
            yield from dependent_lines(handler.body, names, is_led_to or _uses(vars(node)["body"], names))


def _uses(nodes: Sequence[ast.AST], names: Set[str]) -> bool:
    parts = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))
    return any(isinstance(part.ctx, ast.Load) and ast.unparse(part) in names for part in parts)
