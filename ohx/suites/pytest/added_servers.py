"""The servers that a change adds to the settings. Its own tests need them before any contract has them."""

from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.services import Service
from ohx.formats.settings import read_settings
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.runner_commands import for_the_tests


def own_services(change: PythonChange) -> dict[str, Service]:
    """The suite's locked services, and each new server that takes no port or variable of theirs."""
    terms = change.whole.contract.terms
    services = dict(change.contract.terms.settings.services)
    try:
        _, settings = read_settings(change.after, terms.layout.folder)
    except SetupError:
        return services  # `ohx-settings` reports that.
    asked = settings.suites.get(change.suite_name)
    wanted = settings.services if asked is None or asked.services is None else asked.services
    for name, server in settings.services.items():
        clashes = any(
            (server.port and server.port == other.port) or server.env.keys() & other.env.keys()
            for other in services.values()
        )
        if server.kind and name in wanted and name not in terms.settings.services and not clashes:
            # Nobody has approved these yet, so none may steer the machine or the interpreter.
            allowed = for_the_tests(dict.fromkeys(server.env, "")).keys() - {"PYTHONPATH"}
            services[name] = replace(server, env={k: v for k, v in server.env.items() if k in allowed})
    return services
