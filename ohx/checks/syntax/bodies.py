"""Whether new code makes every check that old code makes. What syntax cannot show counts as a difference."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.checks.syntax.declarations import HOOKS, Declared, declared, leaves_early, skips
from ohx.checks.syntax.matchers import assertion, inputs_of_check, is_as_tight
from ohx.checks.syntax.reach import writes
from ohx.formats.syntax.code import Code


class Difference(Struct, frozen=True):
    """A statement or a row as it was and as it is. One of them is None if it was added or dropped."""

    old: Code | None
    new: Code | None


def differences(old: Code, new: Code, *, is_test: bool = False) -> list[Difference]:
    """A test may also gain checks and tighten them. Anything else may only gain rows and subtests."""
    if old == new:
        return []
    compare = _test if is_test else _same
    found = compare(old, new)
    if found and (names := _local_renames(old, new)):
        return min(found, compare(old, new.renamed(names)), key=len)
    return found


def modifier_differences(old: Sequence[Code], new: Sequence[Code]) -> list[Difference]:
    """For what stands around a test: modifiers, loops and conditions. Losing a skip or a retry is free."""
    left, found = list(new), []
    for was in old:
        now = next((each for each in left if (each.kind, each.value) == (was.kind, was.value)), None)
        if now:
            left.remove(now)
            found += _same(was, now)
        elif was.kind != "modifier" or not (skips(was) or was.value in ("only", "retry")):
            found.append(Difference(was, None))
    return found + [Difference(None, each) for each in left]


def _local_renames(old: Code, new: Code) -> dict[str, str]:
    """A local name may change to any that is not in use. A wrong guess leaves the meaning as it is."""

    def only_in(code: Code, other: Code) -> list[str]:
        taken = {each.value for each in other.walk() if each.kind == "name"} | code.free
        taken |= set(code.kids[0].bound() if code.kind == "declare" else ())
        names = (each.value for each in code.walk() if each.kind == "name")
        return [name for name in dict.fromkeys(names) if name not in taken]

    names = dict(zip(only_in(new, old), only_in(old, new), strict=False))
    keys = {each.value for each in new.walk() if each.kind == "key"}
    return {now: was for now, was in names.items() if now not in keys and was not in keys}


def _same(old: Code, new: Code, in_test: bool = False) -> list[Difference]:
    if old == new:
        return []
    if old.kind == new.kind == "table":
        return _rows(old, new)
    if old.kind == new.kind == "block":
        return _Blocks(old, new, in_test).differences()
    if (old.kind, old.value, len(old.kids)) != (new.kind, new.value, len(new.kids)):
        return [Difference(old, new)]
    if in_test and old.kind == "loop" and old.kids[0] == new.kids[0]:
        return _same(old.kids[1], new.kids[1]) + _Blocks(old.kids[2], new.kids[2], True, "loop").differences()
    found = []
    for was, now in zip(old.kids, new.kids, strict=True):
        # An assertion in a `try`, or in a callback, may be meant to fail.
        inner = _same(was, now, in_test and old.kind == "if")
        if any(each.old is was and each.new is now for each in inner):
            return [Difference(old, new)]  # The whole statement is easier to read than a part of it.
        found += inner
    return found


def _rows(old: Code, new: Code) -> list[Difference]:
    lost, gained = Counter(old.kids) - Counter(new.kids), list(Counter(new.kids) - Counter(old.kids))
    if not lost:
        return []
    return [Difference(row, gained[at] if len(gained) == len(lost) else None) for at, row in enumerate(lost)]


def _test(old: Code, new: Code) -> list[Difference]:
    if old.kind != "function" or new.kind != "function":
        return _same(old, new)
    was, now = old.kids[0], new.kids[0]
    more = Code("list", "", now.kids[len(was.kids) :])
    is_alike = now.kids[: len(was.kids)] == was.kids and not old.free.intersection(more.bound())
    if (
        not is_alike
        or ("*" in old.value) != ("*" in new.value)
        or any(e.kind == "default" for e in more.walk())
    ):
        return [Difference(old, new)]
    was, now = _awaiting(old.kids[1]), _awaiting(new.kids[1])
    if (printed := _output(was)) and _output(now)[: len(printed)] == printed:
        was, now = was.with_kids(was.kids[:-1]), now.with_kids(now.kids[:-1])
    return _Blocks(was, now, True, "test").differences()


def _output(body: Code) -> list[str]:
    """The lines that a Go example must print in order. New statements at its end may add to them."""
    comments = body.kids[-1].value if body.kids and body.kids[-1].kind == "directive" else ""
    lines = [line.partition(" ") for line in comments.splitlines()]
    is_one_group = all(
        at == str(number) and rest.startswith("//") for number, (at, _, rest) in enumerate(lines)
    )
    first, *others = [rest[2:] for _, _, rest in lines] or [""]
    if not is_one_group or not first.strip().startswith("Output:"):
        return []
    return "\n".join([first.strip().removeprefix("Output:"), *others]).strip().splitlines()


def _awaiting(body: Code) -> Code:
    """The runner awaits what a test returns, which matters unless that is a plain assertion."""
    if not body.kids or body.kids[-1].kind != "return" or not body.kids[-1].kids:
        return body
    value = body.kids[-1].kids[0]
    is_plain = assertion(value) and not any(
        each.kind == "member"
        and each.value in ("resolves", "rejects", "doesNotReject", "toMatchFileSnapshot")
        for each in value.walk()
    )
    last = value if is_plain or value.kind == "await" else Code("await", "", [value], body.kids[-1].node)
    return body.with_kids([*body.kids[:-1], last])


def _subtest(old: Declared, new: Declared) -> list[Difference]:
    if not old.function or not new.function:
        return [Difference(old.function, None)] if old.function else []
    if old.is_group and old.function.kind == new.function.kind:
        inner = _same(old.function, new.function)
    else:
        inner = differences(old.function, new.function, is_test=True)
    return modifier_differences(old.modifiers, new.modifiers) + inner


class _Blocks:
    def __init__(self, old: Code, new: Code, in_test: bool, body_of: str = "") -> None:
        self.old, self.new, self.in_test, self.body_of = old, new, in_test, body_of

    def differences(self) -> list[Difference]:
        """Each old statement must have its like among the new ones, in order. Subtests in a row may swap."""
        found: list[Difference] = []
        left, lost = list(self.new.kids), []
        previous = None
        for old in self.old.kids:
            at = next((at for at, new in enumerate(left) if not self._statement(old, new)), None)
            if at is None:
                lost.append(old)
                continue
            if declared(old) and all(map(declared, left[:at])) and not lost:
                del left[at]
            else:
                added = [
                    each for each in left[:at] if lost or not self._may_come_between(each, previous, old)
                ]
                found += self._paired(lost, added)
                left, lost = left[at + 1 :], []
            previous = old
        added = [each for each in left if lost or not self._may_come_last(each, previous)]
        return found + list(self._paired(lost, added))

    def _paired(self, lost: list[Code], added: list[Code]) -> Iterator[Difference]:
        for old in lost:
            alike = (each for each in added if (each.kind, each.root) == (old.kind, old.root))
            new = next(alike, added[0] if added else None)
            if new:
                added.remove(new)
            # If nothing else differs, the statement has moved.
            yield from (self._statement(old, new) if new else []) or [Difference(old, new)]
        yield from (Difference(None, each) for each in added)

    def _statement(self, old: Code, new: Code) -> list[Difference]:
        if old == new or (self.in_test and is_as_tight(old, new)):
            return []
        was, now = declared(old), declared(new)
        if new.kind == "return" != old.kind:
            return [Difference(old, new)]
        if was and now and was.runner == now.runner and was.awaited <= now.awaited and not writes(now.title):
            return _subtest(was, now)
        return _same(old, new, self.in_test)

    def _is_contained(self, new: Code) -> bool:
        """It hides no name of the old statements. JavaScript lifts some declarations to the top."""
        declarations = (each for each in new.walk(("function",)) if each.kind == "declare")
        hoisted = (
            each
            for each in declarations
            if each is new or each.value == "var" or each.kids[-1].kind == "function"
        )
        names = {name for each in hoisted for name in each.kids[0].bound()}
        functions = {
            e.kids[0].value for e in self.old.kids if e.kind == "declare" and e.kids[-1].kind == "function"
        }
        return names.isdisjoint(self.old.free | functions)

    def _may_come_last(self, new: Code, previous: Code | None) -> bool:
        if self.body_of == "test":
            registers_a_hook = any(e.callee.rpartition(".")[2] in HOOKS for e in new.walk(("function",)))
            is_directive = new.kind == "directive"
            stops = any(
                e.kind == "call" and skips(e.kids[0]) and not declared(e) for e in new.walk(("function",))
            )
            return self._is_contained(new) and not (stops or registers_a_hook or is_directive)
        if self.body_of == "loop" and (new.kind == "declare" or inputs_of_check(new) is not None):
            return self._is_contained(new) and not writes(new) and not leaves_early(new)
        return self._may_come_between(new, previous, None)

    def _may_come_between(self, new: Code, previous: Code | None, following: Code | None) -> bool:
        if new.kind == "return" or writes(new) or not self._is_contained(new):
            return False
        if test := declared(new):
            # A subtest that shares nothing that is local is as harmless as a new test.
            local = {n for e in self.old.kids if e.kind == "declare" for n in e.kids[0].bound()}
            beside = [each for each in (previous, following) if each and declared(each)]
            outer = test.runner.root if test.runner.kind == "member" else ""
            used = test.function.free if test.function else frozenset()
            return outer not in used and local & used <= {name for each in beside for name in each.free}
        inputs = inputs_of_check(new)
        if not self.in_test or inputs is None:
            return False
        # A call may change what later checks see, unless it is one more example beside others of its function.
        neighbours = [each for each in (previous, following) if each and inputs_of_check(each) is not None]
        known = {"len"} | {e.callee for each in neighbours for e in each.walk() if "." not in e.callee} - {""}
        parts = [each for code in inputs for each in code.walk()]
        return not any(
            each.kind in ("await", "new_expression", "tagged") or each.value == "<-" for each in parts
        ) and all(
            each.callee == "len" or (each.callee in known and each.kids[1:] and each.free == {each.callee})
            for each in parts
            if each.kind == "call"
        )
