"""Lock the tests of each Go module, and run them for a change."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.commands import Command, Place
from ohx.core.contract import Baseline
from ohx.core.errors import SetupError
from ohx.core.findings import Gap
from ohx.core.paths import join, relative
from ohx.core.results import Result, Session
from ohx.core.runs import Lab, Purpose, Request, Run, Side, Tests
from ohx.core.suites import IdleSuite
from ohx.core.toolchains import Need
from ohx.core.tree import Tree
from ohx.formats.go_modules import C_FILES, workspace_of
from ohx.suites.go.command import TOOLCHAIN, go_test
from ohx.suites.go.files import Module, helpers_among, modules_in
from ohx.suites.go.left_out import gap_of, gaps_in
from ohx.suites.go.reader import Habits, Observed
from ohx.suites.go.tags import limited, tagged, tests_in
from ohx.suites.limits import PATIENCE, PATIENCE_WITH_NEW_TESTS, limits_at_locking, time_limits
from ohx.suites.sighted import Sighted
from ohx.suites.suite import Ability, Followed, Found, LockedTests, Locking, Suite, unprotected_in

if TYPE_CHECKING:
    from ohx.suites.go.renames.follow import Renames


class Facts(Struct, frozen=True):
    module: Module
    habits: Habits
    tags: str = ""
    left_out: tuple[str, ...] = ()  # the test files that build constraints kept out of its run
    within: tuple[str, ...] = ("",)  # the folders of its packages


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
            self._facts = replace(
                self._facts,
                module=renames.module(self._facts.module),
                habits=renames.habits(self._facts.habits),
            )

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
        tree = self.tree(request, place.built)
        return go_test(
            tree=tree,
            folder=folder,
            workspace=workspace_of(self.change.before if is_base else self.change.after, folder),
            place=place,
            selection=limited(request.selection, self._facts.module, self._facts.within, tree),
            settings=settings,
            limits=time_limits(settings, self.baseline, patience),
            guarded=self.baseline.locked if is_locked else (),
            habits=self._facts.habits,
            baseline=self.baseline.results,
            variables=variables,
            tags=self._facts.tags,
        )


class _AtLocking(Struct, frozen=True):
    locking: Locking
    module: Module
    tags: str = ""
    within: tuple[str, ...] = ("",)
    only: tuple[Result, ...] | None = None  # the tests to which every run is limited

    def command(self, request: Request, place: Place) -> Command:
        locking, folder = self.locking, self.module.folder
        selection = replace(request.selection, tests=self.only) if self.only else request.selection
        return go_test(
            tree=locking.tree,
            folder=folder,
            workspace=workspace_of(locking.read_if_tracked, folder),
            place=place,
            selection=limited(selection, self.module, self.within, locking.tree),
            settings=locking.settings,
            limits=limits_at_locking(locking.settings, locking.limits),
            guarded=_test_side(self.module, locking),
            tags=self.tags,
        )


class GoRunner:
    def lock(self, locking: Locking, lab: Lab) -> Found:
        search = _Search(locking, lab)
        for module in modules_in(locking.tracked, locking.layout.project_folder):
            search.add(module)
        return Found(search.suites, search.idle, search.gaps)

    def find(self, locking: Locking, taken: Collection[str]) -> Iterator[Sighted]:
        project = locking.layout.project_folder
        for module in modules_in(locking.tracked, project):
            needs = (Need(TOOLCHAIN, module.folder),)
            yield Sighted(
                name=_name(module, project),
                origin=join(module.folder, "go.mod"),
                tests=frozenset(p for p in locking.tracked if p.endswith("_test.go") and module.holds(p)),
                declared_in=join(module.folder, "go.mod"),
                program=_AtLocking(locking, module),
                needs=needs,
            )
            for each in tagged(module, locking, taken):
                yield Sighted(
                    name=_name(module, project, each.tags),
                    origin=each.origin,
                    tests=each.files,
                    # Any failure in a new suite counts as new, and the module's other tests may fail on the base.
                    program=_AtLocking(
                        locking, module, each.tags, each.within, tests_in(each.files, locking)
                    ),
                    needs=needs,
                )

    def left_out(self, change: Change, runs: Sequence[Run]) -> Iterator[Gap]:
        ours = (each for key, each in change.contract.baselines.items() if key.partition(":")[0] == "go")
        facts = (msgspec.convert(baseline.facts, Facts) for baseline in ours)
        return gaps_in(change, ((each.module, each.left_out) for each in facts), runs)

    def open(self, change: Change, name: str, baseline: Baseline) -> Suite:
        return GoSuite(change, name, baseline)


class _Search:
    """Tags can also swap the source, so a run with them never takes the place of the plain one."""

    def __init__(self, locking: Locking, lab: Lab) -> None:
        self._locking, self._lab = locking, lab
        self.suites: dict[str, LockedTests] = {}
        self.idle: list[IdleSuite] = []
        self.gaps: list[Gap] = []

    def add(self, module: Module) -> None:
        locking, name = self._locking, _name(module, self._locking.layout.project_folder)
        try:
            locking.toolchain(Need(TOOLCHAIN, module.folder))
        except SetupError as refusal:
            return self._set_aside(name, module, refusal.cause)
        plain, built = _lock(module, locking, self._lab)
        if isinstance(plain, LockedTests):
            self.suites[name] = plain
        # With no test outside the tags, plain `go test` is no suite of this module.
        with_tags = set() if built and isinstance(plain, str) else self._add_tagged(module, built)
        if isinstance(plain, str) and not with_tags:
            return self._set_aside(name, module, plain)
        self.gaps += map(gap_of, sorted(set(module.test_files(locking.tracked)) - built - with_tags))

    def _add_tagged(self, module: Module, plain: Collection[str]) -> set[str]:
        """Returns the test files of the suites that can run."""
        locking, taken, running = self._locking, set(plain), set[str]()
        for each in tagged(module, locking, taken):
            name = _name(module, locking.layout.project_folder, each.tags)
            found, built = _lock(module, locking, self._lab, each.tags, each.within)
            if not (files := frozenset(built - taken)):
                continue
            taken |= files
            if isinstance(found, LockedTests) and any(r.file in files for r in found.baseline.protected()):
                self.suites[name] = found
                running |= built
            else:
                cause = found.rstrip(".") if isinstance(found, str) else "no test behind its tags passes here"
                self.idle.append(IdleSuite(name=name, origin=each.origin, cause=cause, files=files))
        return running

    def _set_aside(self, name: str, module: Module, cause: str) -> None:
        origin, files = join(module.folder, "go.mod"), _test_side(module, self._locking)
        self.idle.append(IdleSuite(name=name, origin=origin, cause=cause.rstrip("."), files=files))


def _name(module: Module, project: str, tags: str = "") -> str:
    folder = "" if module.folder == project else relative(module.folder, project)
    return (f"go:{folder}" + f"#{tags}" * bool(tags)).removesuffix(":")


def _lock(
    module: Module, locking: Locking, lab: Lab, tags: str = "", within: tuple[str, ...] = ("",)
) -> tuple[LockedTests | str, set[str]]:
    """Text says why its tests cannot run here. With either come the test files that `go` builds."""
    program = _AtLocking(locking, module, tags, within)
    (run,) = lab.run([Request(program, Purpose.BASELINE, stage="Running the Go tests")])
    session, seen = run.session, run.observed
    built = seen.test_files() if isinstance(seen, Observed) else set()
    if obstacle := _obstacle(session):
        return obstacle, built
    assert isinstance(seen, Observed)
    module = replace(module, helpers=helpers_among(seen.packages))
    left_out = tuple(sorted(set(module.test_files(locking.tracked)) - built))
    baseline = Baseline(
        locked=_test_side(module, locking),
        results=session.results,
        collection=session.collection,
        failures=session.failures,
        unprotected=(
            *unprotected_in(session, lambda result: result.text.partition("\n")[0]),
            *seen.never_reached(session, tags),
        ),
        seconds=run.seconds,
        facts=msgspec.to_builtins(Facts(module, seen.habits, tags, left_out, within)),
    )
    return LockedTests(baseline, program), built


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
