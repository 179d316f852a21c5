"""The environment that a contract names, and the key for which evidence holds."""

import functools
import os
from collections.abc import Mapping, Sequence

from ohx.core.codec import decode
from ohx.core.contract import Contract
from ohx.core.environment import Environment
from ohx.core.errors import Untrusted
from ohx.core.evidence import Key
from ohx.core.paths import has_python
from ohx.core.toolchains import Toolchain
from ohx.core.tree import Entry, Revision
from ohx.environments.generated import confirm_generated
from ohx.environments.identity import confirm, moved
from ohx.gate.context import Context
from ohx.gate.identity import own_version, today, variables_digest
from ohx.gate.lent import lent_digest


def confirm_environment(context: Context, contract: Contract, tracked: Mapping[str, Entry]) -> Environment:
    """Raises `Untrusted` unless runs can get the content that was locked. `tracked` are the change's files."""
    locked, top = contract.terms.environment, context.repository.top
    expected = decode(context.store.get(locked.manifest), dict[str, str])
    if locked.built_by_uv and not os.path.exists(locked.python):
        locked = _rebuilt(context, contract)
    elif locked.is_fallback and not os.path.exists(locked.python) and not has_python(contract.files):
        from ohx.environments.interpreter import bare_interpreter

        locked = moved(locked, str(bare_interpreter(context.store.cache("bare")).python.parents[1]))

    def drifted(environment: Environment, found: Mapping[str, str]) -> Environment | None:
        from ohx.environments.drift import drift
        from ohx.formats.dependencies.kinds import kind_of

        follows_a_change = any(map(kind_of, contract.changes(tracked)))
        return drift(environment, expected, found, contract.terms.layout.own_names, follows_a_change)

    environment = confirm(locked, expected, top, context.store.cache("stat"), drifted)
    copies = {path: functools.partial(context.read, file) for path, file in contract.generated.items()}
    confirm_generated(top, copies, tracked)
    return environment


def require_unchanged(
    context: Context, contract: Contract, tracked: Mapping[str, Entry], then: Environment
) -> None:
    """After the runs."""
    if confirm_environment(context, contract, tracked) != then:
        cause = f"The checker environment {then.root} changed while the tests ran."
        raise Untrusted("environment-changed", cause, "Verify again, and install nothing meanwhile.")


def _rebuilt(context: Context, contract: Contract) -> Environment:
    """The protected environment is only a cache: the locked files give it again."""
    from ohx.gate.environments import build_protected, project_files
    from ohx.sandbox.choose import choose_sandbox

    terms = contract.terms
    files = project_files(context, contract.files, terms.suite, terms.layout.folder)
    built = build_protected(context, files, terms.commit, terms.settings, choose_sandbox("auto"))
    return moved(terms.environment, str(built.root))


def digest_of(context: Context, toolchains: Sequence[Toolchain]) -> str:
    """What this machine would now supply for them. A project with none imports no provider."""
    if not toolchains:
        return ""
    from ohx.gate.toolchains import toolchains_digest

    return toolchains_digest(context, toolchains)


def key_for(context: Context, contract: Contract, candidate: Revision) -> Key:
    terms = contract.terms
    variables = variables_digest(context.store, terms.settings.pass_env) + lent_digest(context, terms)
    if terms.settings.services:
        from ohx.sandbox.services.programs import servers_digest

        variables += servers_digest(terms.settings.services, context.repository.top)
    lapsed = sum(not entry.holds_on(today()) for entry in terms.settings.quarantine)
    manifest = terms.environment.manifest
    variables += digest_of(context, terms.toolchains)
    return Key(candidate.content, contract.id, manifest, own_version(), variables, lapsed, contract.guard)
