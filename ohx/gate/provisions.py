"""Give each run of a verification its environment."""

import functools
from pathlib import Path

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from ohx.checks.dependencies.concerns import finding_for
from ohx.core.change import Change
from ohx.core.codec import decode
from ohx.core.dependencies import Concern, DependencyChange, Provision
from ohx.core.environment import Environment, OwnPackage
from ohx.core.errors import SetupError, Unbuildable
from ohx.core.evidence import Approval
from ohx.core.progress import Progress
from ohx.core.runs import Side, Tests
from ohx.environments import own, reinstall, sides
from ohx.environments.difference import difference
from ohx.environments.drift import Drifted, hidden_paths
from ohx.environments.identity import package_changes
from ohx.environments.indexes import Indexes
from ohx.environments.installer import Installer
from ohx.environments.layers import Layer
from ohx.environments.project import Modules
from ohx.environments.recipe import Recipe, read_recipe
from ohx.environments.vetting import vet
from ohx.formats.dependencies.kinds import may_name_dependencies
from ohx.gate.context import Context
from ohx.gate.environments import machine_of, project_files
from ohx.gate.retired_packages import retired_packages
from ohx.sandbox.interface import Sandbox

_NO_CONSENT = "ohx fetches nothing from a new place until the owner has approved it."


class Provisions:
    def __init__(
        self,
        context: Context,
        change: Change,
        environment: Environment,
        sandbox: Sandbox,
        approval: Approval | None,
        progress: Progress,
    ) -> None:
        self._context, self._change, self._environment = context, change, environment
        self._approval, self._progress = approval, progress
        self._terms, self._machine = change.contract.terms, machine_of(context, sandbox)
        folder = self._terms.layout.folder
        self._before = project_files(context, change.base_files, self._terms.suite, folder)
        self._after = project_files(context, change.candidate.files, change.candidate.content, folder)
        self._recipe = self._base_recipe()
        self._installer = self._installer_for(self._recipe)
        self._found = DependencyChange(extra=environment.extra if isinstance(environment, Drifted) else ())

        self._base = sides.restored(environment, self._recipe, self._installer, self._machine.caches("stat"))
        self._packages = sides.Changed(self._base, self._base)
        try:
            self._install()
        except SetupError as error:  # The change then runs with the base's packages, and a finding says so.
            self._found = replace(self._found, not_installed=error.cause)
        self._own = [self._reinstalled(package) for package in environment.own]
        self.for_run = functools.cache(self._for_run)

    def dependencies(self) -> DependencyChange:
        packages, fresh = self._packages, self.for_run(Side.CHANGE, Tests.OWN).environment
        concerns = (*self._found.concerns, *packages.concerns, *(c for o in self._own for c in o.concerns()))
        has_wheel = any(each.wheel for each in self._own)
        # What the locked tests do not get as the change has it must be tried in a plain run.
        is_held = packages.whole.packages() != packages.held.packages()
        is_held = is_held or any(each.kind in ("plugin", "start-up") for each in concerns)
        return replace(
            self._found,
            differs=has_wheel
            or packages.whole != self._base
            or any(o.package != o.locked for o in self._own),
            needs_plain_run=is_held or has_wheel,
            environment=fresh,
            packages=tuple(package_changes(self._environment.packages, fresh.packages).values()),
            concerns=concerns,
            not_built=next((each.failure for each in self._own if not each.base_builds), ""),
        )

    def _base_recipe(self) -> Recipe:
        environment = self._environment
        installed = environment.packages | dict.fromkeys(environment.own_packages, "0")
        try:
            return read_recipe(self._before, self._terms.settings, environment.python_version, installed)
        except SetupError:
            return Recipe()  # The change may be the one that mends it.

    def _installer_for(self, recipe: Recipe) -> Installer:
        files = self._before if recipe is self._recipe else self._after
        indexes = Indexes(recipe, files, self._machine.caches("downloads"), trusted=self._recipe)
        environment = self._environment
        return Installer(
            self._machine, Path(environment.parts["python"]), environment.python_version, indexes
        )

    def _install(self) -> None:
        before, environment, python = self._recipe, self._environment, self._environment.python_version
        if not any(map(may_name_dependencies, self._change.paths)):
            return
        after = read_recipe(self._after, self._terms.settings, python, base=before)
        read_from = before.read_from | after.read_from
        if read_from.isdisjoint(self._change.paths) and not after.indexes:
            return
        self._progress("Installing the change's dependencies")
        listings = self._machine.caches("listings")
        concerns = vet(before, after, (self._before, self._after), self._installer.indexes, listings)
        self._found = replace(self._found, concerns=tuple(concerns))
        if any(each.needs_consent and not self._is_approved(each) for each in concerns):
            self._found = replace(self._found, awaits_consent=True)
            raise Unbuildable(_NO_CONSENT)
        if after.requires_python != before.requires_python and python not in SpecifierSet(
            after.requires_python, True
        ):
            raise Unbuildable(
                f"The change asks for Python {after.requires_python}, and the tests run on {python}."
            )

        if dropped := sorted((before.local & after.folders.keys()) - after.local):
            raise Unbuildable(f"Nothing depends on {dropped[0]} any more, but the tests can still import it.")

        if concerns or (before.pins, before.needs, before.local) != (after.pins, after.needs, after.local):
            installer = self._installer_for(after)
            moved = difference(before, after, self._base.packages(), environment.own_packages, installer)
            layers = [*installer.all_unpacked(moved.gained), *self._new_members(after, installer)]
            if layers or moved.lost:
                own_names = Modules(self._after.paths).own_names(self._terms.layout.import_roots)
                retired = retired_packages(self._change, moved.lost, self._base.packages())
                self._packages = sides.changed(self._base, layers, moved.lost, own_names, retired)
        lists = () if after.path else after.chosen
        local = tuple(after.folders)
        self._found = replace(
            self._found, installed_from=read_from, lockfile=after.path, lists=lists, local=local
        )

    def _new_members(self, after: Recipe, installer: Installer) -> list[Layer]:
        """A package of the repository that the change begins to use is on no import path yet, so it is built."""
        known = {self._terms.layout.folder, *(self._recipe.folders[name] for name in self._recipe.local)}
        folders = {after.folders[name] for name in after.local} - known
        return [installer.project(self._after, folder, "0", whole=True) for folder in sorted(folders)]

    def _is_approved(self, concern: Concern) -> bool:
        return self._approval is not None and self._approval.covers(finding_for(concern, self._change))

    def _reinstalled(self, locked: OwnPackage) -> reinstall.Reinstalled:
        change = self._change
        declared = reinstall.Reinstalled(locked, own.as_declared(locked, change.before, change.after))
        if not own.needs_the_backend(locked, change):
            return declared
        self._progress("Building the project")
        return reinstall.reinstalled(declared, change, (self._before, self._after), self._installer)

    def _for_run(self, side: Side, tests: Tests) -> Provision:
        environment, is_change = self._environment, side is Side.CHANGE
        stack = self._base
        if is_change:
            stack = self._packages.held if tests is Tests.LOCKED else self._packages.whole
        shipped, roots = list[str](), list[str]()
        for each in self._own:
            package = each.package if is_change else each.locked
            if tests is Tests.PLAIN and each.wheel:
                wheel = each.wheel if is_change else reinstall.build(package, self._before, self._installer)
                stack = stack.without([package.name]).over([wheel])
                shipped += own.top_level_names(wheel.site)
                roots += reinstall.roots_of(each.locked, self._change)
            elif package != each.locked or isinstance(environment, Drifted):
                package = own.with_locked_plugins(package, each.locked) if tests is Tests.LOCKED else package
                stack = stack.with_metadata(package, each.locked)
        if stack == self._base and not isinstance(environment, Drifted):
            given = Provision(environment)
        else:
            expected = decode(self._context.store.get(environment.manifest), dict[str, str])
            given = stack.provision(self._machine.caches("layers"), hidden_paths(environment, expected))
        watched = sides.files_of(stack, self._packages.watched, given) if tests is not Tests.PLAIN else ()
        return replace(given, watched=watched, shipped=tuple(shipped), shipped_roots=tuple(roots))
