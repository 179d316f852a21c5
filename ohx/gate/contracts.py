"""The one door to a contract, and to the environment that it names."""

import functools
import os
from collections.abc import Collection, Sequence

from ohx.environment.generated import confirm_generated
from ohx.environment.identity import confirm, moved
from ohx.gate.identity import own_version, variables_digest
from ohx.gate.site import Site, no_contract
from ohx.model.codec import decode, from_plain
from ohx.model.contract import Contract, Suite, Terms
from ohx.model.environment import Environment
from ohx.model.evidence import Key
from ohx.model.tree import Revision
from ohx.trust.record import Record


def load_contract(site: Site, records: Sequence[Record]) -> Contract:
    """The newest contract of a checked chain. Raises `Untrusted` if any protected copy was touched."""
    record = next((record for record in reversed(records) if record.kind == "contract"), None)
    if record is None:
        raise no_contract()
    terms = from_plain(record.body, Terms)
    suite = decode(site.store.get(terms.suite), Suite)
    for file in (*(suite.files[path] for path in suite.locked), *suite.generated.values()):
        site.read(file)
    return Contract(record.id, terms, suite)


def confirm_environment(site: Site, contract: Contract, tracked: Collection[str]) -> Environment:
    """Raises `Untrusted` unless the environment has the content that was locked."""
    locked, top = contract.terms.environment, site.repository.top
    expected = decode(site.store.get(locked.manifest), dict[str, str])
    if locked.built_by_uv and not os.path.exists(locked.python):
        locked = _rebuilt(site, contract)
    environment = confirm(locked, expected, top, site.store.cache("stat"))
    copies = {path: functools.partial(site.read, file) for path, file in contract.suite.generated.items()}
    confirm_generated(top, copies, tracked)
    return environment


def _rebuilt(site: Site, contract: Contract) -> Environment:
    """The protected environment is only a cache: the locked lockfile gives it again."""
    from ohx.environment.interpreter import named_interpreter
    from ohx.environment.protected import provide
    from ohx.git.tags import latest_tag

    terms, files, top = contract.terms, contract.suite.files, site.repository.top
    built = provide(
        site.store.cache("environments"),
        lambda path: site.read(files[path]) if path in files else None,
        terms.layout.folder,
        terms.settings,
        named_interpreter(terms.settings, top / terms.layout.folder, top),
        lambda: latest_tag(site.repository, terms.commit),
    )
    return moved(terms.environment, str(built.root))


def key_for(site: Site, contract: Contract, candidate: Revision) -> Key:
    terms = contract.terms
    variables = variables_digest(site.store, terms.settings.pass_env)
    return Key(candidate.content, contract.id, terms.environment.manifest, own_version(), variables)
