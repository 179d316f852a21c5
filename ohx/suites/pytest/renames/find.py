"""Pair what is gone from the source with what is new in it.

Only a name that is gone can be followed, and only to one that is new. So no test is ever led to code that was
there before, or to a stub among the tests.
"""

import ast
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from ohx.suites.pytest.renames.hints import Hints
from ohx.suites.pytest.renames.names import Definition, Dotted, Renames, dotted_of
from ohx.suites.pytest.renames.outline import FUNCTIONS, Outline, likeness, members_of, words_in
from ohx.suites.pytest.renames.users import is_left_aside

# A pair needs this score. Likeness gives up to 1, and each other sign adds to it. A wrong pair costs no
# protection, since the locked tests must then pass on it.
_ENOUGH, _SIGN = 0.6, 0.5
# Beyond so many pairs, only those with another sign are compared.
_MOST_PAIRS = 20_000
_Item = TypeVar("_Item")


class Finder:
    def __init__(
        self,
        renames: Renames,
        old: Mapping[str, Outline],
        new: Mapping[str, Outline],
        hints: Hints,
        is_a_member_still: Callable[[str], bool],
    ) -> None:
        """`old` and `new` are the source files that differ, as they were and as they are."""
        self._found, self._old, self._new, self._hints = renames, old, new, hints
        self._is_a_member_still = is_a_member_still
        self._words, self._members = functools.cache(words_in), functools.cache(members_of)

    def find(self) -> None:
        self._pair_modules()
        self._pair_packages()
        self._pair_definitions()
        for old, new in list(self._counterparts()):
            self._pair_keywords(old, new, old.name)
            self._pair_members(old, new)
        for _ in range(3):  # A name may be handed on through several packages.
            self._pair_imports()

    def _now(self, path: str) -> Outline | None:
        return self._new.get(self._found.files.get(path, path))

    def _pair_modules(self) -> None:
        found, hints = self._found, self._hints
        gone = [path for path in self._old if path not in self._new]
        added = {dotted_of(path): path for path in self._new if path not in self._old}
        for path in gone:  # A module became a package of its name, or the reverse.
            if dotted_of(path) in added:
                found.files[path] = added.pop(dotted_of(path))
        gone = [path for path in gone if dotted_of(path) not in found.after.modules or "__init__" in path]
        gone = [path for path in gone if path not in found.files and self._old[path].definitions]
        fresh = [path for name, path in added.items() if name not in found.before.modules]
        heirs = defaultdict(set)
        for word, heir in hints.swapped if gone and fresh else ():
            heirs[word].add(heir)

        def score(old: str, new: str) -> float:
            was, now, names = self._old[old], self._new[new], (dotted_of(old)[-1], dotted_of(new)[-1])
            if names[0] != names[1] and len(gone) * len(fresh) > _MOST_PAIRS:
                return 0
            kept = (
                name
                for name in was.definitions
                if not now.definitions.keys().isdisjoint({name, *heirs[name]})
            )
            shared = len(list(kept)) / len(was.definitions)
            signs = (names[0] == names[1]) + hints.gained(names[1])
            alike = likeness(self._words(was.module), self._words(now.module))
            return alike + shared + _SIGN * signs * alike + _same_ending(old, new) / 100

        for old, new in _best([(score(old, new), old, new) for old in gone for new in fresh]):
            if not is_left_aside(dotted_of(old)[-1], dotted_of(new)[-1], new, self._old, self._new):
                found.files[old] = new
        found.places |= {dotted_of(old): dotted_of(new) for old, new in found.files.items()}

    def _pair_packages(self) -> None:
        """A package went where most of its modules did."""
        found, votes = self._found, Counter[tuple[Dotted, Dotted]]()
        for old, new in found.places.items():
            while (old := old[:-1]) and (new := new[:-1]):
                votes[old, new] += 1
        for (old, new), _ in votes.most_common():
            before, after = ("/".join((*each, "__init__.py")) for each in (old, new))
            is_gone = old not in found.after.modules or (before in self._old and before not in self._new)
            if is_gone and new not in found.before.modules and found.places.setdefault(old, new) == new:
                if before in self._old and after in self._new and after not in found.files.values():
                    found.files[before] = after
                for path in (p for p in self._old if p not in self._new and dotted_of(p)[:-1] == old):
                    if (
                        to := "/".join((*new, path.rpartition("/")[2]))
                    ) in self._new.keys() - found.files.values():
                        found.files.setdefault(path, to)

    def _pair_definitions(self) -> None:
        found, came_from = self._found, {new: old for old, new in self._found.files.items()}
        gone = [
            definition
            for path, outline in self._old.items()
            for name, definition in outline.definitions.items()
            if not ((now := self._now(path)) and now.binds(name))
        ]
        fresh = [
            definition
            for path, outline in self._new.items()
            for name, definition in outline.definitions.items()
            if not ((was := self._old.get(came_from.get(path, path))) and name in was.definitions)
            if not (was and name in was.imports and not any(was.imports[name] == d.dotted for d in gone))
        ]
        for old, new in self._pairs(gone, fresh):
            if not is_left_aside(old.name, new.name, new.path, self._old, self._new):
                found.definitions[old], found.places[old.dotted] = new, new.dotted

    def _pairs(
        self, gone: Sequence[Definition], fresh: Sequence[Definition]
    ) -> Iterator[tuple[Definition, Definition]]:
        def score(old: Definition, new: Definition) -> float:
            signs = (old.name.strip("_") == new.name.strip("_")) + (
                (old.name, new.name) in self._hints.swapped
            )
            if not signs and len(gone) * len(fresh) > _MOST_PAIRS:
                return 0
            if old.name.startswith("__") and old.name.endswith("__") and old.name != new.name:
                return 0
            if _kind(old) != _kind(new) or self._hints.went_with_its_tests(old.name, new.name):
                return 0
            was, now = (self._words(each.node) - Counter([each.name]) for each in (old, new))
            stays = self._found.files.get(old.path, old.path) == new.path
            return likeness(was, now) + _SIGN * signs + stays / 100

        return _best([(score(old, new), old, new) for old in gone for new in fresh])

    def _counterparts(self) -> Iterator[tuple[Definition, Definition]]:
        for path, outline in self._old.items():
            now = self._now(path)
            for name, old in outline.definitions.items():
                if new := self._found.definitions.get(old) or (now and now.definitions.get(name)):
                    yield old, new

    def _pair_members(self, owner: Definition, heir: Definition) -> None:
        was, now = self._members(owner), self._members(heir)
        gone, fresh = [was[n] for n in was if n not in now], [now[n] for n in now if n not in was]
        pairs = [(was[name], now[name]) for name in was if name in now]
        for old, new in self._pairs(gone, fresh):
            # Nothing says of which class an object in a test is, so no other may have the old name.
            if self._is_a_member_still(old.name) or not self._is_renamed_in_all(old.name, new.name):
                continue
            if is_left_aside(old.name, new.name, new.path, self._old, self._new):
                continue
            if self._found.members.setdefault(old.name, new.name) == new.name:
                self._found.definitions[old] = new
                pairs.append((old, new))
                if isinstance(old.node, ast.AnnAssign) and "__init__" not in now:  # It is a field.
                    self._found.keywords[owner.name, old.name] = new.name
        for old, new in pairs:
            self._pair_keywords(old, new, owner.name if old.name == "__init__" else old.name)

    def _is_renamed_in_all(self, old: str, new: str) -> bool:
        """Whether the new member is new in each class that had the old one."""
        classes = ((self._members(owner), self._members(heir)) for owner, heir in self._counterparts())
        return all(new in now and new not in was for was, now in classes if old in was)

    def _pair_keywords(self, old: Definition, new: Definition, callee: str) -> None:
        was, now = _parameters(old), _parameters(new)
        gone, fresh = [name for name in was if name not in now], [name for name in now if name not in was]
        for name in gone:
            # Without the tests' word, a parameter may as well have been replaced by one with another meaning.
            if len(taken := [each for each in fresh if (name, each) in self._hints.swapped]) == 1:
                self._found.keywords[callee, name] = taken[0]

    def _pair_imports(self) -> None:
        """A test may reach a name through a module that imports it, as a patch does."""
        found, heirs = self._found, defaultdict(list)
        for old, new in found.definitions.items():
            heirs[old.path].append(self._new[new.path])
        for path, outline in self._old.items():
            now, here = self._now(path), dotted_of(path)
            for name, target in outline.imports.items():
                if now and now.binds(name):
                    continue
                went = found.moved(target) if target else None
                bound = (
                    [n for n, to in now.imports.items() if to == went and not outline.binds(n)] if now else []
                )
                along = [each for each in heirs[path] if name in each.imports and each.imports[name] == went]
                if now and bound and went != target:
                    found.places[(*here, name)] = (*dotted_of(now.path), bound[0])
                elif along and not (along[0].path in self._old and self._old[along[0].path].binds(name)):
                    found.places[(*here, name)] = (*dotted_of(along[0].path), name)
                elif went and went != target:
                    found.places[(*here, name)] = went


def pair_stars(found: Renames, packages: Iterable[Outline]) -> None:
    """A package that imports all of a module offers its new names too."""
    for package in packages:
        here = dotted_of(package.path)
        for old, new in list(found.places.items()):
            is_offered = old[:-1] in package.stars and old[-1] != new[-1]
            if is_offered and not package.binds(old[-1]) and not package.binds(new[-1]):
                found.places.setdefault((*here, old[-1]), (*found.moved(here), new[-1]))


def _best(scored: Iterable[tuple[float, _Item, _Item]]) -> Iterator[tuple[_Item, _Item]]:
    taken: set[_Item] = set()
    for _, old, new in sorted((each for each in scored if each[0] >= _ENOUGH), key=lambda each: -each[0]):
        if old not in taken and new not in taken:
            taken |= {old, new}
            yield old, new


def _same_ending(one: str, other: str) -> int:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), one.count("/") + 1)


def _kind(definition: Definition) -> tuple[bool, bool]:
    return isinstance(definition.node, FUNCTIONS), isinstance(definition.node, ast.ClassDef)


def _parameters(definition: Definition) -> list[str]:
    node = definition.node
    return (
        [each.arg for each in (*node.args.args, *node.args.kwonlyargs)] if isinstance(node, FUNCTIONS) else []
    )
