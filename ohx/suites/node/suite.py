"""The tests of one start of Vitest, Jest or node:test, for one change."""

import functools
import json
from typing import Any

import msgspec
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.commands import Command, Place
from ohx.core.contract import Baseline
from ohx.core.paths import ancestors, is_below, join, name, parent, relative
from ohx.core.runs import Purpose, Request, Side, Tests
from ohx.core.tree import FILE, MadeFile, Tree
from ohx.suites.limits import PATIENCE, PATIENCE_WITH_NEW_TESTS, time_limits
from ohx.suites.node.command import Fallback, Start, node_command
from ohx.suites.node.events import Sighting
from ohx.suites.node.files import CODE, RUNNER_SETTINGS, TEST_NAME, specifiers_in, stem
from ohx.suites.node.scripts import Invocation, invocations, manifest_in
from ohx.suites.node.sides import MANIFEST_KEYS, goes_with_tests, locked_imports
from ohx.suites.suite import Ability, Suite

_COPY = ".ohx-change."


class NodeSuite(Suite):
    abilities = frozenset({Ability.RUN, Ability.SYNTAX})
    language = "javascript"

    def __init__(self, change: Change, name: str, baseline: Baseline) -> None:
        self.change, self.name, self.baseline = change, name, baseline
        self.start = msgspec.convert(baseline.facts, Start)
        self._locked_stems = {stem(path) for path in baseline.locked}

    def is_test_side(self, path: str) -> bool:
        if path in self.change.base_files:
            return path in self.baseline.locked
        start = self.start
        if stem(path) in self._locked_stems:  # It could answer to the import of a locked file.
            return True
        # Jest takes a mock from any folder below its root, even a member's.
        if self._is_a_members(path) and not (start.runner == "jest" and "__mocks__" in path.split("/")):
            return False
        is_test = is_below(path, start.folder) and TEST_NAME.search(relative(path, start.folder))
        return bool(is_test) or goes_with_tests(start.runner, start.folder, start.test_folders, path)

    def edited_files(self) -> frozenset[str] | None:
        if self._manifests_edited or self._own_invocation != self.start.invocation:
            return None
        return frozenset(filter(self.is_test_side, self.change.paths))

    def command(self, request: Request, place: Place) -> Command:
        start, selection, tree = self.start, request.selection, self.tree(request, place.built)
        is_change = request.side is Side.CHANGE
        is_own, fallback = is_change and request.tests is not Tests.LOCKED, None
        if is_own:
            start = replace(start, invocation=self._own_invocation)
        elif is_change:
            copies = self._changed_settings()
            fallback = self._fallback(copies)
            tree = tree | self._locked_manifests(tree) | {_copy_of(path): copies[path] for path in copies}
        if selection.files is None and not is_own:
            selection = replace(selection, files=tuple(self.baseline.test_files()))
        new_in_members = filter(self._is_a_members, self.change.added())
        start = replace(start, left_out=(*start.left_out, *new_in_members))

        # A coverage floor is for the change's own suite, since the locked tests miss new code.
        stands_for_own = request.tests is not Tests.LOCKED or self.edited_files() == frozenset()
        is_whole = request.selection.is_whole and request.purpose is not Purpose.EXPERIMENT
        patience = PATIENCE_WITH_NEW_TESTS if is_own else PATIENCE
        return node_command(
            start,
            tree,
            place,
            selection,
            time_limits(self.change.contract.terms.settings, self.baseline, patience),
            services=self.change.contract.terms.settings.services,
            counts=functools.partial(self._counts, is_own),
            coverage=is_whole and (stands_for_own or not is_change),
            guarded=[path for path in self.baseline.locked if path in tree],
            fallback=fallback,
        )

    def _counts(self, is_own: bool, sighting: Sighting) -> bool:
        if sighting.key in self.start.usual:
            return False
        # The change's own tests may bring matchers and tests, by themselves or from a package. Its source may not.
        may_be_honest = sighting.kind in ("replaced", "doubled", "declared")
        is_by_tests = may_be_honest and (not sighting.by or self.is_test_side(sighting.by))
        return not (is_own and is_by_tests)

    def _is_a_members(self, path: str) -> bool:
        return any(is_below(path, member) for member in self.start.members)

    @functools.cached_property
    def _own_invocation(self) -> Invocation:
        """What the change's version of the script says, or the locked one if it no longer starts the runner."""
        locked, path = self.start.invocation, join(self.start.folder, "package.json")
        if not locked.script or path not in self.change.paths:
            return locked
        before, after = (
            invocations(self.start.runner, manifest_in(content), locked.script)
            for content in (self.change.before(path), self.change.after(path))
        )
        position = before.index(locked) if locked in before else 0
        return after[position] if before != after and position < len(after) else locked

    @functools.cached_property
    def _manifests_edited(self) -> dict[str, dict[str, Any]]:
        """Each package.json whose settings for the runner differ, as it is with the locked settings put back."""
        keys, folder, edited = MANIFEST_KEYS[self.start.runner], self.start.folder, {}
        for path in self.change.paths:
            if name(path) == "package.json" and (is_below(path, folder) or parent(path) in ancestors(folder)):
                before, after = manifest_in(self.change.before(path)), manifest_in(self.change.after(path))
                restored = {key: value for key, value in after.items() if key not in keys}
                restored |= {key: before[key] for key in keys if key in before}
                restored |= locked_imports(parent(path), before, after, self.baseline.locked)
                if restored != after:
                    edited[path] = restored
        return edited

    def _locked_manifests(self, tree: Tree) -> Tree:
        edited = self._manifests_edited.items()
        return {
            path: MadeFile(FILE, json.dumps(manifest, indent=2).encode())
            for path, manifest in edited
            if path in tree and not self.is_test_side(path)
        }

    def _changed_settings(self) -> Tree:
        """The change's versions of the runner's own settings, where they differ from the locked ones."""
        files, runner = self.change.candidate.files, self.start.runner
        edited = [path for path in self.change.paths if path in files and self.is_test_side(path)]
        found: Tree = {p: files[p] for p in edited if runner != "node" and RUNNER_SETTINGS[runner].search(p)}
        manifest = join(self.start.folder, "package.json")
        if manifest in self._manifests_edited and (
            inline := manifest_in(self.change.after(manifest)).get(runner)
        ):
            found[join(self.start.folder, "jest.config.json")] = MadeFile(FILE, json.dumps(inline).encode())
        return found

    def _fallback(self, copies: Tree) -> Fallback:
        fallback = Fallback(copies={path: _copy_of(path) for path in copies}, added=self.change.added())
        if not copies or self.start.runner != "jest":
            return fallback
        old = [path for path in self.change.base_files if is_below(path, self.start.folder)]
        code = (self.change.before(path) or b"" for path in old if CODE.search(path))
        return replace(fallback, old_files=old, old_imports=set().union(*map(specifiers_in, code)))


def _copy_of(path: str) -> str:
    return join(parent(path), _COPY + name(path))
