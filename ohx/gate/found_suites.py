"""At locking, where the settings list no suites: lock the main suite, and those that the project runs beside it."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ohx.checks.settings import pytest_options as known
from ohx.core.commands import TimeLimits
from ohx.core.errors import SetupError
from ohx.core.frameworks import Framework
from ohx.core.paths import ancestors, is_below, join, relative
from ohx.core.runs import Lab
from ohx.core.suites import SuiteSettings
from ohx.formats.workspace import glob_matches
from ohx.gate.suite_candidates import Candidate, candidates, name_for, spelt_options
from ohx.gate.suite_layout import has_own_config, locking_for, meaning_in_force, meaning_of, test_modules
from ohx.gate.suite_overlap import SELECTORS, Overlap, Tried, has_new_tests
from ohx.suites.pytest.runner_commands import covers
from ohx.suites.suite import LockedTests, Locking

# Nobody asked for these suites, so a test that waits for a server must not hold up every locking for long.
_LIMITS = TimeLimits(whole=1800, silence=45)
# A further command may be a stress test or a benchmark, which would then slow down every verification.
_LEAST_SECONDS, _TIMES_THE_OTHERS = 30, 3


class Search:
    """`lock` takes one suite's baseline."""

    def __init__(self, project: Locking, lab: Lab, lock: Callable[[Locking], LockedTests]) -> None:
        self._project, self._lab, self._lock, self._top = project, lab, lock, project.layout.folder
        self._kept: list[Tried] = []
        self._idle: list[Tried] = []

    def suites(self) -> tuple[list[Tried], list[Tried]]:
        """Return the suites that run, with the main one first, and those that cannot run here."""
        bare = locking_for(self._project, "", SuiteSettings())
        found = [self._plain(each) for each in candidates(self._project)]
        found = [each for each in found if not self._is_unwanted(each, bare)]
        main = self._main_and_folders(bare, found)
        if main and main.refusal:
            # The project itself may never run its tests all at once.
            here = [
                each.asked.args for each in found if not each.asked.folder and each.asked.runner != "django"
            ]
            if not here or not all(here):
                raise main.refusal
        elif main:
            self._kept.insert(0, main)
        for candidate in filter(self._is_worth_a_run, found):
            tried = self._try_beside_the_others(self._narrowed(candidate))
            (self._kept if tried.passed else self._idle).append(tried)
        if main and main.refusal and not self._kept:
            raise main.refusal
        return self._kept, [each for each in self._idle if each.refusal or has_new_tests(each, self._kept)]

    def _main_and_folders(self, bare: Locking, found: Sequence[Candidate]) -> Tried | None:
        """A folder gets a suite of its own if it has its own settings, or if the main suite does worse there."""
        nested = {self._folder(c): c for c in reversed(found) if c.asked.folder and not c.asked.args}
        if bare.layout.framework.name != "pytest":
            nested = {}
        # The innermost come first, so that a folder around them can leave them out.
        order = sorted(nested, key=lambda folder: (-folder.count("/"), folder))
        order = [folder for folder in order if self._modules(nested[folder])]
        tried: dict[str, Tried] = {}

        def attempt(folder: str) -> Tried:
            if folder not in tried:
                candidate = self._without_inner_suites(nested[folder])
                tried[folder] = self._try(candidate, [each.name for each in tried.values()])
            return tried[folder]

        for folder in (folder for folder in order if has_own_config(self._project, folder)):
            if attempt(folder).passed and all(r.outcome != "failed" for r in attempt(folder).results):
                self._kept.append(attempt(folder))
        main, apart = self._try_main(bare), len(self._kept)
        for folder in order:
            there = [r for r in (main.results if main else ()) if is_below(r.file, folder)]
            is_troubled = main is None or main.refusal or any(r.outcome == "failed" for r in there)
            if (is_troubled or folder in tried) and tried.get(folder) not in self._kept:
                passed = {test for test in (main.passed if main else ()) if is_below(test, folder)}
                ours = attempt(folder).passed
                if ours > passed or (ours and ours == passed and has_own_config(self._project, folder)):
                    self._kept.append(attempt(folder))
                elif main and main.refusal and attempt(folder).refusal:
                    self._idle.append(attempt(folder))  # It may be what stopped the main suite.
        return self._try_main(bare) if len(self._kept) > apart or self._idle else main

    def _try_main(self, bare: Locking) -> Tried | None:
        """None if all the paths that its settings name have suites of their own."""
        candidate = self._without_inner_suites(Candidate(SuiteSettings(), ""))
        if candidate.asked.args and not meaning_of(bare, self._top, bare.settings.pytest_args).operands:
            roots = self._roots_left(bare)
            if roots == []:
                return None
            args = (*candidate.asked.args, *(relative(root, self._top) or "." for root in roots or ()))
            candidate = replace(candidate, asked=SuiteSettings(args=args))
        locking = locking_for(self._project, "", candidate.asked) if candidate.asked.args else bare
        return self._run("", candidate, locking)

    def _roots_left(self, bare: Locking) -> list[str] | None:
        """pytest does not ignore a path that `testpaths` names. None if that names none of another suite's."""

        def is_taken(path: str) -> bool:
            return any(is_below(path, each.folder) for each in (*self._kept, *self._idle))

        places = sorted({each for path in bare.tracked for each in ancestors(path)})
        globs = (join(self._top, root) for root in meaning_in_force(bare).roots())
        found = {glob: [place for place in places if glob_matches(place, glob)] for glob in globs}
        if not any(is_taken(root) for roots in found.values() for root in roots):
            return None
        left = []
        for glob, roots in found.items():
            # The folder before the wildcard stays, so that a new member's tests are collected.
            fixed = next(above for above in ancestors(glob) if not set(above) & set("*?["))
            left += [fixed] if any(map(is_taken, roots)) else roots
        return [root for root in dict.fromkeys(left) if not is_taken(root)]

    def _without_inner_suites(self, candidate: Candidate) -> Candidate:
        folder = self._folder(candidate)
        inner = (each.folder for each in (*self._kept, *self._idle))
        ignored = [f"--ignore={relative(each, folder)}" for each in inner if is_below(each, folder)]
        return replace(candidate, asked=replace(candidate.asked, args=tuple(ignored)), is_whole=True)

    def _try_beside_the_others(self, candidate: Candidate) -> Tried:
        left_out, taken = self._overlap(candidate).left_out(), [each.name for each in self._idle]
        tried = self._try(candidate, taken, left_out)
        meaning = meaning_of(self._project, self._folder(candidate), candidate.asked.args)
        usual = {flag: v for flag, v in meaning.flags.items() if flag in known.SWITCHES | known.VALUED}
        if (
            tried.refusal
            and not tried.results
            and usual != meaning.flags
            and candidate.asked.runner == "pytest"
        ):
            # An option may belong to a plugin that only CI installs.
            asked = replace(candidate.asked, args=(*spelt_options(usual), *meaning.operands))
            return self._try(replace(candidate, asked=asked), taken, left_out)
        return tried

    def _try(self, candidate: Candidate, taken: Sequence[str], left_out: Sequence[str] = ()) -> Tried:
        name = name_for(self._project, candidate.asked, [*taken, *(each.name for each in self._kept)])
        try:
            locking = self._locking(candidate, name)
        except SetupError as refusal:
            layout = replace(self._project.layout, folder=self._folder(candidate))
            locking = replace(self._project, layout=layout)
            return Tried(name=name, candidate=candidate, locking=locking, refusal=refusal)
        layout = replace(locking.layout, left_out=tuple(left_out))
        return self._run(
            name, candidate, replace(locking, layout=layout, limits=limits_for(candidate, self._kept))
        )

    def _run(self, name: str, candidate: Candidate, locking: Locking) -> Tried:
        tried, before = Tried(name=name, candidate=candidate, locking=locking), len(self._lab.runs)
        try:
            tried = replace(tried, tests=self._lock(locking))
        except SetupError as refusal:
            tried = replace(tried, refusal=refusal)
        if len(self._lab.runs) == before:
            return tried
        session = self._lab.runs[before].session
        return replace(
            tried, interruption=session.interruption, results=(*session.results, *session.collection)
        )

    def _locking(self, candidate: Candidate, name: str) -> Locking:
        """What the project's `pytest_args` deselect stays out, and their paths are the main suite's alone."""
        project, asked = self._project, candidate.asked
        given = meaning_of(project, self._top, project.settings.pytest_args)
        own = meaning_of(project, self._folder(candidate), asked.args)
        paths = () if asked.folder or own.operands else given.operands
        settings = replace(project.settings, pytest_args=(*spelt_options(given.flags), *paths))
        both = [
            word
            for flag in SELECTORS
            if given.last(flag) and own.last(flag) is not None
            for word in (
                flag,
                " and ".join(f"({side.last(flag)})" for side in (given, own) if side.last(flag)),
            )
        ]
        return locking_for(
            replace(project, settings=settings), name, replace(asked, args=(*asked.args, *both))
        )

    def _folder(self, candidate: Candidate) -> str:
        return join(self._top, candidate.asked.folder)

    def _modules(self, candidate: Candidate) -> set[str]:
        try:
            return test_modules(self._locking(candidate, "tests"))
        except SetupError:
            return set()  # Trying it gives the cause.

    def _plain(self, candidate: Candidate) -> Candidate:
        """`cd worker && pytest tests` is that folder's whole suite, if its tests are all there."""
        asked, bare = candidate.asked, replace(candidate, asked=replace(candidate.asked, args=()))
        if not asked.folder or asked.runner != "pytest" or not asked.args:
            return candidate
        only_paths = not meaning_of(self._project, self._folder(candidate), asked.args).flags
        return bare if only_paths and set() != self._modules(candidate) == self._modules(bare) else candidate

    def _is_unwanted(self, candidate: Candidate, bare: Locking) -> bool:
        """Whether the project's `pytest_args` leave out all of its tests."""
        if not bare.settings.pytest_args:
            return False
        given = meaning_of(bare, self._top, bare.settings.pytest_args).flags
        globs = [
            join(self._top, path) for flag in ("--ignore", "--ignore-glob") for path in given.get(flag, ())
        ]
        unlimited = replace(bare, settings=replace(bare.settings, pytest_args=()))
        unwanted = test_modules(unlimited) - test_modules(bare)
        try:
            modules = test_modules(locking_for(unlimited, "tests", candidate.asked))
        except SetupError:
            return False
        return bool(modules) and all(
            path in unwanted or any(glob_matches(above, glob) for above in ancestors(path) for glob in globs)
            for path in modules
        )

    def _overlap(self, candidate: Candidate) -> Overlap:
        return Overlap(self._project, candidate.asked, self._modules(candidate), self._kept)

    def _is_worth_a_run(self, candidate: Candidate) -> bool:
        asked = candidate.asked
        if asked.runner == "django":
            return self._is_another_django_command(candidate)
        for each in self._idle:
            # Other variables are not worth another wait.
            is_whole = each.candidate.is_whole and not asked.args
            if each.candidate.asked.folder == asked.folder and (
                is_whole or each.candidate.asked.args == asked.args
            ):
                return False
        if candidate.is_member and not self._modules(candidate):
            return False
        return self._overlap(candidate).may_add_tests()

    def _is_another_django_command(self, candidate: Candidate) -> bool:
        """Only a run shows which tests its tags, labels and settings choose."""

        def command(locking: Locking) -> Framework:
            found = locking.layout.framework
            return replace(found, variables=found.variables | locking.settings.env)

        try:
            ours = command(self._locking(candidate, "tests"))
        except SetupError:
            return True  # Trying it gives the cause.
        others = (command(each.locking) for each in (*self._kept, *self._idle))
        return not any(covers(other, ours) for other in others if other.name == "django")

    def _narrowed(self, candidate: Candidate) -> Candidate:
        """Of `pytest tests e2e`, only `pytest e2e` is left if another suite runs `tests`."""
        meaning = meaning_of(self._project, self._folder(candidate), candidate.asked.args)

        def with_paths(*paths: str) -> Candidate:
            return replace(
                candidate, asked=replace(candidate.asked, args=(*spelt_options(meaning.flags), *paths))
            )

        if candidate.asked.runner != "pytest" or len(meaning.operands) < 2:
            return candidate
        wanted = [path for path in meaning.operands if self._overlap(with_paths(path)).may_add_tests()]
        try:
            # Its paths decide where pytest finds its settings.
            configs = {
                self._locking(c, "tests").layout.pytest_config for c in (candidate, with_paths(*wanted))
            }
        except SetupError:
            return candidate
        return with_paths(*wanted) if wanted and len(configs) == 1 else candidate


def limits_for(candidate: Candidate, kept: Sequence[Tried]) -> TimeLimits:
    seconds = [each.tests.baseline.seconds for each in kept if each.tests]
    if candidate.asked.folder or not seconds:
        return _LIMITS
    return replace(
        _LIMITS, whole=min(_LIMITS.whole, max(_LEAST_SECONDS, round(_TIMES_THE_OTHERS * sum(seconds))))
    )
