"""Find the new version of each locked test, wherever it now stands, and say what it lost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.checks.syntax.bodies import Difference, differences, modifier_differences
from ohx.checks.syntax.outline import Scope, Test
from ohx.checks.syntax.reach import writes
from ohx.formats.syntax.code import Code

_MOST_GUESSES = 5000  # at which new test an old one has become; those that are left count as gone


class Loss(Struct, frozen=True):
    why: str  # follows the test's name in a sentence
    differences: tuple[Difference, ...] = ()
    is_shared: bool = False  # it lies outside the test, so other tests may have it too


class Outcome(Struct, frozen=True):
    old: Test
    new: Test | None
    losses: Sequence[Loss] = ()


def outcomes(old: Sequence[Test], new: Sequence[Test]) -> list[Outcome]:
    """No new test stands for two old ones."""
    comparison = _Comparison(old, new)
    found: dict[Test, Outcome] = {}
    left = dict.fromkeys(new)
    guesses = _MOST_GUESSES
    # Sound pairs come first, the likeliest before the others. Then what is left pairs by name.
    for key, must_be_sound in (
        (lambda test: (test.path, test.titles), True),
        (lambda test: test.titles if test.is_helper else test.code, True),
        (lambda test: test.is_helper and test.titles, True),
        (lambda test: (test.path, test.titles), False),
        (lambda test: test.titles[-1:], False),
        (lambda test: test.titles if test.is_helper else test.code, False),
    ):
        offered = defaultdict(list)
        for test in left:
            offered[test.is_helper, key(test)].append(test)
        for was in (test for test in old if test not in found):
            for now in (test for test in offered[was.is_helper, key(was)] if test in left):
                if was.is_helper and was.path != now.path and not was.path.endswith(".go"):
                    continue
                is_a_guess = must_be_sound and was.code != now.code and was.titles != now.titles
                if is_a_guess and (guesses := guesses - 1) < 0:
                    break
                losses = comparison.losses(was, now)
                if not (losses and must_be_sound):
                    found[was] = Outcome(was, now, losses)
                    del left[now]
                    break
    return [found.get(test) or Outcome(test, None) for test in old]


def _setup(test: Test) -> list[tuple[Code, Scope]]:
    return [(code, scope.homes.get(code, scope)) for scope in test.scope.chain() for code in scope.setup]


class _Comparison:
    def __init__(self, old: Sequence[Test], new: Sequence[Test]) -> None:
        self._definitions: dict[tuple[Code, Code], list[Difference]] = {}
        before = {code for _, code in _written(old)}
        # What new code writes to, by the declaration's place in memory.
        self._written = {target: code for target, code in _written(new) if code not in before}

    def losses(self, old: Test, new: Test) -> list[Loss]:
        own = modifier_differences(old.around, new.around)
        own += differences(old.code, new.code, is_test=not old.is_helper)
        found = [Loss("was edited", tuple(own))] if own else []
        was, now = _setup(old), _setup(new)
        if [code for code, _ in was] != [code for code, _ in now]:
            blocks = (Code("block", "", (code for code, _ in each)) for each in (was, now))
            if changed := differences(*blocks):
                found.append(Loss("runs under other hooks, mocks or settings", tuple(changed), True))
        used = old.code.free.union(old.runners, *(each.free for each in old.around))
        waiting = [(name, old.scope, new.scope) for name in sorted(used)]
        waiting += [
            (name, old.scope, new.scope) for name in sorted(new.runners - used) if new.scope.find(name)
        ]
        if len(was) == len(now):
            waiting += [
                (n, a, b) for (code, a), (_, b) in zip(was, now, strict=True) for n in sorted(code.free)
            ]
        # A name that an edited test no longer uses may be gone with good reason.
        return found + ([] if own else list(self._names(waiting)))

    def _names(self, waiting: list[tuple[str, Scope, Scope]]) -> Iterator[Loss]:
        """Each name must mean what it meant, and so must the names in its definition."""
        seen = set(waiting)
        for word, old, new in waiting:
            name = word.removeprefix(":")
            was, now = old.find(name), new.find(name)
            if not was and name != word:
                continue
            if len(was) != len(now):
                pair = Difference(was[-1][0] if was else None, now[-1][0] if now else None)
                yield Loss(f"uses `{name}`, which now means something else", (pair,), True)
                continue
            for (before, old_home), (after, new_home) in zip(was, now, strict=True):
                if (before, after) not in self._definitions:
                    self._definitions[before, after] = differences(before, after)
                if changed := self._definitions[before, after]:
                    yield Loss(f"uses `{name}`, which was edited", tuple(changed), True)
                    continue
                if writer := self._written.get(id(after)):
                    yield Loss(f"uses `{name}`, which new code changes", (Difference(None, writer),), True)
                more = [(each, old_home, new_home) for each in sorted(before.free)]
                waiting += [each for each in more if each not in seen]
                seen.update(more)


def _written(tests: Sequence[Test]) -> Iterator[tuple[int, Code]]:
    """Writes to constants, tables, helpers and imports. A variable that hooks fill afresh is meant for that."""
    scopes = {scope for test in tests for scope in test.scope.chain()}
    places = [(code, test.scope) for test in tests for code in (test.code, *test.around, *test.titles)]
    places += [(code, scope) for scope in scopes for code in scope.setup]
    places += [each for scope in scopes for found in scope.names.values() for each in found]
    for code, scope in places:
        for name, writer in writes(code).items():
            if writer.callee.endswith("spyOn") and _restores(code, scope):
                continue
            for declaration, _ in scope.find(name):
                value = declaration.kids[-1]
                is_filled = value.kind in ("list", "object", "table", "composite") and value.kids
                if is_filled or value.kind in ("number", "string", "function", "import"):
                    yield id(declaration), writer


def _restores(test: Code, scope: Scope) -> bool:
    hooks = [test, *(code for each in scope.chain() for code in each.setup)]
    return any(each.value in ("mockRestore", "restoreAllMocks") for code in hooks for each in code.walk())
