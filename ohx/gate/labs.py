"""Set up the real lab, for a verification or for locking."""

import functools
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.checks.open_tasks import OpenTask, open_tasks
from ohx.core.change import Change
from ohx.core.contract import Layout
from ohx.core.dependencies import Provision
from ohx.core.environment import Environment
from ohx.core.evidence import Approval
from ohx.core.progress import Progress
from ohx.core.runs import Side, Tests
from ohx.core.settings import Settings
from ohx.environments import own
from ohx.environments.bytecode import find_bytecode
from ohx.environments.lent_pytest import with_pytest
from ohx.formats.dependencies.kinds import may_name_dependencies
from ohx.gate.context import Context
from ohx.gate.hidden_places import out_of_sight
from ohx.lab.jobs import Launcher
from ohx.lab.python import PythonSupport
from ohx.lab.sandboxed import SandboxLab
from ohx.sandbox.interface import Sandbox
from ohx.suites.build import Built, build
from ohx.suites.trees import base_tree, without_caches

if TYPE_CHECKING:
    from ohx.gate.toolchains import Supplies


def draw_seed() -> int:
    return 1 + secrets.randbelow(2**31)


def lab_for(
    context: Context,
    change: Change,
    environment: Environment,
    sandbox: Sandbox,
    jobs: int,
    progress: Progress,
    approval: Approval | None = None,
) -> SandboxLab:
    """Each lab draws a hash seed, so that a change cannot rely on one order of a set.

    This installs the change's dependencies, and tells the change about them. An `approval` may allow a new source.
    """
    terms, store = change.contract.terms, context.store
    compiled = find_bytecode(store.cache("bytecode"), store.cache("stat"), terms.bytecode)
    launcher = _launcher(context, terms.layout, terms.settings, environment, sandbox, open_tasks(change))
    launcher = replace(launcher, locked=change.contract.files, readable=(compiled,) if compiled else ())
    python = replace(_python(context), compiled=compiled)
    lab = SandboxLab(launcher, python, (draw_seed(), terms.layout.hash_seed), jobs, progress)

    if may_need_others(change, environment):
        from ohx.gate.provisions import Provisions

        provisions = Provisions(context, change, environment, sandbox, approval, progress)
        change.dependencies = provisions.dependencies()

        def provision(side: Side, tests: Tests) -> Provision:
            given = provisions.for_run(side, tests)
            return replace(given, environment=with_pytest(given.environment, store.cache("pytest")))

        lab.provision = provision

    @functools.cache
    def supplies() -> "Supplies":
        from ohx.gate.toolchains import Supplies

        return Supplies(context, change, sandbox, approval, progress)

    lab.supply = lambda side, need: supplies().supply(side, need)
    lab.admit = lambda need: supplies().admit(need, lab.admitted)
    lab.needs = tuple(each.need for each in terms.toolchains)
    if terms.toolchains:
        supplies().install()

    @functools.cache
    def built(side: Side) -> Built:
        tree = base_tree(change, {}) if side is Side.BASE else without_caches(change.candidate.files)
        return build(lab, terms.settings, tree, side)

    lab.built = built
    return lab


def may_need_others(change: Change, environment: Environment) -> bool:
    """Most changes run in the locked environment as it is, and should not pay for finding that out."""
    if type(environment) is not Environment or any(map(may_name_dependencies, change.paths)):
        return True
    return any(
        own.as_declared(each, change.before, change.after) != each or own.needs_the_backend(each, change)
        for each in environment.own
    )


def lab_at_locking(
    context: Context,
    layout: Layout,
    settings: Settings,
    environment: Environment,
    sandbox: Sandbox,
    progress: Progress,
    tasks: Sequence[OpenTask],
) -> SandboxLab:
    launcher = _launcher(context, layout, settings, environment, sandbox, tasks)
    return SandboxLab(launcher, _python(context), (layout.hash_seed, layout.hash_seed), 1, progress)


def _launcher(
    context: Context,
    layout: Layout,
    settings: Settings,
    environment: Environment,
    sandbox: Sandbox,
    tasks: Sequence[OpenTask],
) -> Launcher:
    return Launcher(
        sandbox=sandbox,
        environment=with_pytest(environment, context.store.cache("pytest")),
        settings=settings,
        folder=layout.folder,
        repository=context.repository.top,
        hidden=(context.store.home, context.repository.common_dir, *out_of_sight(context, tasks)),
        read=context.read,
    )


def _python(context: Context) -> PythonSupport:
    store = context.store
    return PythonSupport(baselines=store.cache("bytecode"), warm=store.cache("warm"))
