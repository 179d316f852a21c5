"""Lock the tests of each Go module, and run them for a change."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.commands import Command, Place
from ohx.core.contract import Baseline
from ohx.core.errors import SetupError
from ohx.core.paths import join, relative
from ohx.core.results import Session
from ohx.core.runs import Lab, Purpose, Request, Side, Tests
from ohx.core.suites import IdleSuite
from ohx.core.toolchains import Need
from ohx.core.tree import Tree
from ohx.formats.go_modules import C_FILES, workspace_of
from ohx.suites.go.command import TOOLCHAIN, go_test
from ohx.suites.go.files import Module, helpers_among, modules_in
from ohx.suites.go.reader import Habits, Observed
from ohx.suites.limits import PATIENCE, PATIENCE_WITH_NEW_TESTS, limits_at_locking, time_limits
from ohx.suites.sighted import Sighted
from ohx.suites.suite import Ability, Followed, Found, LockedTests, Locking, Suite, unprotected_in

if TYPE_CHECKING:
    from ohx.suites.go.renames.follow import Renames


class Facts(Struct, frozen=True):
    module: Module
    habits: Habits


class GoSuite(Suite):
    abilities = frozenset({Ability.RUN, Ability.SYNTAX})
    language = "go"

    def __init__(self, change: Change, name: str, baseline: Baseline, follows: bool = True) -> None:
        self.change, self.name, self.baseline = change, name, baseline
        self._facts = msgspec.convert(baseline.facts, Facts)
        self._as_locked, self._renames = (change, name, baseline), self._follow() if follows else None
        if renames := self._renames:
            self.change, self.baseline = renames.change(), renames.baseline()
            self.followed = Followed(names=renames.names)
            self._facts = Facts(renames.module(self._facts.module), renames.habits(self._facts.habits))

    def _follow(self) -> "Renames | None":
        """Without an edit of a locked file, no test has a new name. Then no grammar is loaded."""
        if not any(path.endswith(".go") for path in self.baseline.locked.intersection(self.change.paths)):
            return None
        from ohx.suites.go.renames.follow import follow

        return follow(self.change, self.baseline, self._facts.module, self.is_test_side)

    def tree(self, request: Request, built: Tree) -> Tree:
        if self._renames and request.side is Side.CHANGE and request.tests is Tests.LOCKED:
            request = replace(request, overlay={**self._renames.contents, **request.overlay})
        return super().tree(request, built)

    def is_test_side(self, path: str) -> bool:
        terms = self.change.contract.terms
        return path in self.baseline.locked or self._facts.module.is_test_side(
            path, terms.settings, terms.layout
        )

    def command(self, request: Request, place: Place) -> Command:
        folder, is_base = self._facts.module.folder, request.side is Side.BASE
        if is_base and self._renames:
            return self._renames.on_the_base(GoSuite(*self._as_locked, follows=False), request, place)
        is_locked = request.tests is Tests.LOCKED
        patience = PATIENCE if is_locked else PATIENCE_WITH_NEW_TESTS
        settings, variables = self.change.contract.terms.settings, {}
        if not is_base and any(path.endswith(C_FILES) for path in self.change.paths):
            # A new flag bypasses the cache.
            variables["CGO_CPPFLAGS"] = f"{settings.env.get('CGO_CPPFLAGS', '')} -DOHX_REBUILD".strip()
        return go_test(
            tree=self.tree(request, place.built),
            folder=folder,
            workspace=workspace_of(self.change.before if is_base else self.change.after, folder),
            place=place,
            selection=request.selection,
            settings=settings,
            limits=time_limits(settings, self.baseline, patience),
            guarded=self.baseline.locked if is_locked else (),
            habits=self._facts.habits,
            baseline=self.baseline.results,
            variables=variables,
        )


class _AtLocking:
    def __init__(self, locking: Locking, module: Module) -> None:
        self._locking, self._module = locking, module

    def command(self, request: Request, place: Place) -> Command:
        locking, folder = self._locking, self._module.folder
        return go_test(
            tree=locking.tree,
            folder=folder,
            workspace=workspace_of(locking.read_if_tracked, folder),
            place=place,
            selection=request.selection,
            settings=locking.settings,
            limits=limits_at_locking(locking.settings, locking.limits),
            guarded=_test_side(self._module, locking),
        )


class GoRunner:
    def lock(self, locking: Locking, lab: Lab) -> Found:
        suites, idle, project = {}, [], locking.layout.project_folder
        for module in modules_in(locking.tracked, project):
            name, found = _name(module, project), _lock(module, locking, lab)
            if isinstance(found, LockedTests):
                suites[name] = found
            else:
                origin, files = join(module.folder, "go.mod"), _test_side(module, locking)
                idle.append(IdleSuite(name=name, origin=origin, cause=found.rstrip("."), files=files))
        return Found(suites, idle)

    def find(self, locking: Locking, taken: Collection[str]) -> Iterator[Sighted]:
        project = locking.layout.project_folder
        for module in modules_in(locking.tracked, project):
            yield Sighted(
                name=_name(module, project),
                origin=join(module.folder, "go.mod"),
                tests=frozenset(p for p in locking.tracked if p.endswith("_test.go") and module.holds(p)),
                declared_in=join(module.folder, "go.mod"),
                program=_AtLocking(locking, module),
                needs=(Need(TOOLCHAIN, module.folder),),
            )

    def open(self, change: Change, name: str, baseline: Baseline) -> Suite:
        return GoSuite(change, name, baseline)


def _name(module: Module, project: str) -> str:
    return "go" if module.folder == project else f"go:{relative(module.folder, project)}"


def _lock(module: Module, locking: Locking, lab: Lab) -> LockedTests | str:
    """Text says why its tests cannot run here."""
    try:
        locking.toolchain(Need(TOOLCHAIN, module.folder))
    except SetupError as refusal:
        return refusal.cause
    program = _AtLocking(locking, module)
    (run,) = lab.run([Request(program, Purpose.BASELINE, stage="Running the Go tests")])
    session, seen = run.session, run.observed
    if obstacle := _obstacle(session):
        return obstacle
    assert isinstance(seen, Observed)
    module = replace(module, helpers=helpers_among(seen.packages))
    baseline = Baseline(
        locked=_test_side(module, locking),
        results=session.results,
        collection=session.collection,
        failures=session.failures,
        unprotected=(
            *unprotected_in(session, lambda result: result.text.partition("\n")[0]),
            *seen.never_reached(session),
        ),
        seconds=run.seconds,
        facts=msgspec.to_builtins(Facts(module, seen.habits)),
    )
    return LockedTests(baseline, program)


def _obstacle(session: Session) -> str | None:
    if stop := session.interruption:
        return ": ".join([stop.cause, *stop.detail.splitlines()[-1:]])
    if session.contradictions:
        return session.contradictions[0]
    if any(result.ran for result in session.results):
        return None
    said = [each.text for each in (*session.collection, *session.results)] + [
        f.text for f in session.failures
    ]
    return ": ".join(["none of its tests ran", *next(filter(None, said), "").splitlines()[:1]])


def _test_side(module: Module, locking: Locking) -> frozenset[str]:
    return frozenset(p for p in locking.tracked if module.is_test_side(p, locking.settings, locking.layout))


GO = GoRunner()
