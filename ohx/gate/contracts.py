"""The environment that a contract names, and the key for which evidence holds."""

import functools
import os
from collections.abc import Collection

from ohx.core.codec import decode
from ohx.core.contract import Contract
from ohx.core.environment import Environment
from ohx.core.evidence import Key
from ohx.core.tree import Revision
from ohx.environments.generated import confirm_generated
from ohx.environments.identity import confirm, moved
from ohx.gate.context import Context
from ohx.gate.identity import own_version, today, variables_digest


def confirm_environment(context: Context, contract: Contract, tracked: Collection[str]) -> Environment:
    """Raises `Untrusted` unless the environment has the content that was locked."""
    locked, top = contract.terms.environment, context.repository.top
    expected = decode(context.store.get(locked.manifest), dict[str, str])
    if locked.built_by_uv and not os.path.exists(locked.python):
        locked = _rebuilt(context, contract)
    environment = confirm(locked, expected, top, context.store.cache("stat"))
    copies = {path: functools.partial(context.read, file) for path, file in contract.generated.items()}
    confirm_generated(top, copies, tracked)
    return environment


def _rebuilt(context: Context, contract: Contract) -> Environment:
    """The protected environment is only a cache: the locked lockfile gives it again."""
    from ohx.environments.interpreter import named_interpreter
    from ohx.environments.protected import provide
    from ohx.git.tags import latest_tag

    terms, files, top = contract.terms, contract.files, context.repository.top
    built = provide(
        context.store.cache("environments"),
        lambda path: context.read(files[path]) if path in files else None,
        terms.layout.folder,
        terms.settings,
        named_interpreter(terms.settings, top / terms.layout.folder, top),
        lambda: latest_tag(context.repository, terms.commit),
    )
    return moved(terms.environment, str(built.root))


def key_for(context: Context, contract: Contract, candidate: Revision) -> Key:
    terms = contract.terms
    variables = variables_digest(context.store, terms.settings.pass_env)
    lapsed = sum(not entry.holds_on(today()) for entry in terms.settings.quarantine)
    return Key(candidate.content, contract.id, terms.environment.manifest, own_version(), variables, lapsed)
