"""What a revision does to a task, in words."""

import ast
from collections.abc import Iterator

from ohx.core.codec import decode
from ohx.core.tasks import Cases, Part, Task, TaskTests
from ohx.formats.python import parse
from ohx.gate.replacements import id_of
from ohx.gate.task_parts import NOUNS
from ohx.output.wording import count
from ohx.store.store import Store
from ohx.suites.pytest.ids import dotted_name, split_path
from ohx.suites.pytest.source import functions as defined_in
from ohx.suites.pytest.task_names import is_test

_CASES, _SECRET = ("cases", "held_back"), ("hidden", "held_back")


def differences(store: Store, old: Task | None, new: Task) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What changed, and which of that gives up protection. No hidden test or held-back case is named."""
    were_replaced = old.replaces if old else ()
    released = [
        f"{new.id}: replaces the locked test {id_of(test)}"
        for test in new.replaces
        if test not in were_replaced
    ]
    if old is None:
        parts = ", ".join(count(part.count, NOUNS[kind]) for kind, part in new.parts().items())
        allowed = "; special cases are allowed" * new.special_cases
        allowed += f"; {_scope(new)}" * bool(new.branch)
        return (f"added the task {new.id}: {new.title} ({parts}{allowed})", *released), tuple(released)
    changes = [
        f"{new.id}: the {field} is now: {getattr(new, field)[:200]}"
        for field in ("title", "summary")
        if getattr(old, field) != getattr(new, field)
    ]
    changes += [
        f"{new.id}: protects {id_of(test)} again" for test in old.replaces if test not in new.replaces
    ]
    changes += released
    lost = list(released)
    if old.branch != new.branch:
        changes.append(f"{new.id}: now {_scope(new)}")
        lost += changes[-1:] if new.branch else []
    now_held = dict(_items(store, "held_back", new.held_back))
    if old.special_cases != new.special_cases:
        changes.append(f"{new.id}: special cases are {'now' if new.special_cases else 'no longer'} allowed")
        lost += changes[-1:] if new.special_cases else []
    for kind, noun in NOUNS.items():
        before, after = (dict(_items(store, kind, task.parts().get(kind))) for task in (old, new))
        # A case that is now held back is still required.
        before = {item: was for item, was in before.items() if kind != "cases" or now_held.get(item) != was}
        groups = {
            "added": [item for item in after if item not in before],
            "removed": [item for item in before if item not in after],
            "changed": [item for item in before if item in after and before[item] != after[item]],
        }
        for verb, items in groups.items():
            if items:
                named = "" if kind in _SECRET else f" ({', '.join(items)})"
                changes.append(f"{new.id}: {verb} {count(len(items), noun)}{named}")
                lost += changes[-1:] if verb != "added" else []
        if kind not in _CASES:
            was, now = (_around_the_tests(store, task.parts().get(kind)) for task in (old, new))
            if files := [path for path in was if now.get(path, was[path]) != was[path]]:
                where = count(len(files), "file") if kind == "hidden" else ", ".join(files)
                changes.append(f"{new.id}: changed what its {noun}s rest on ({where})")
                lost += changes[-1:]
    return tuple(changes or [f"{new.id}: its files moved, or changed outside the tests"]), tuple(lost)


def _around_the_tests(store: Store, part: Part | None) -> dict[str, str]:
    """Each file without its tests and imports: fixtures, constants and data."""

    class Strip(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | None:
            dropped = is_test(node) or isinstance(node, ast.Import | ast.ImportFrom)
            return None if dropped else self.generic_visit(node)

    files = decode(store.get(part.blob), TaskTests).files if part else {}
    modules = {path: parse(text.encode("latin-1")) for path, text in files.items() if path.endswith(".py")}
    return files | {
        path: ast.dump(Strip().generic_visit(module)) for path, module in modules.items() if module
    }


def _items(store: Store, kind: str, part: Part | None) -> Iterator[tuple[str, object]]:
    """Each test or case, with what defines it."""
    if part and kind in _CASES:
        yield from ((case.name, case) for case in decode(store.get(part.blob), Cases).cases)
    elif part:
        tests = decode(store.get(part.blob), TaskTests)
        found = {
            path: defined_in(parse(content)) for path, content in tests.contents() if path.endswith(".py")
        }
        for test in tests.functions:
            node = found.get(split_path(test)[0], {}).get(dotted_name(test))
            yield test, node and ast.dump(node)


def _scope(task: Task) -> str:
    if not task.branch:
        return "for every branch"
    return f"for the descendants of {task.branch} at {task.commit[:10]}"
