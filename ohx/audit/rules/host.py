"""What a task hands from the host to a container that the agent can act in."""

import re
from collections.abc import Iterator

from ohx.audit.model import FileLine
from ohx.audit.rules.credentials import is_secret_name
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.subject import Subject
from ohx.core.paths import join, parent
from ohx.formats.values import listed

_FROM_HOST = re.compile(r"(?<!\$)\$\{?(\w+)")


def _passed(given: object) -> Iterator[tuple[str, str]]:
    """Yield each variable that gets a secret of the host's, with the host's name for it."""
    pairs = given.items() if isinstance(given, dict) else (str(e).split("=", 1) for e in listed(given))
    for key, *rest in pairs:
        # In a compose file, a name without a value takes the host's.
        names = [str(key)] if rest in ([], [None]) else _FROM_HOST.findall(str(rest[0]))
        yield from ((str(key), each) for each in names if is_secret_name(each) or is_secret_name(str(key)))


@rule("SG048", "medium", (8,), "A secret of the host's is within the agent's reach")
def _secrets(subject: Subject) -> Iterator[Hit]:
    """Fix: Keep it out of the agent's container. Give it only to a separate verifier, or to a proxy."""
    service = subject.agent_service
    found: list[tuple[FileLine, str]] = [
        (subject.at_service(service, key), secret)
        for key, secret in _passed(service.settings.get("environment"))
    ]
    for section in ("environment", "agent"):
        given = _passed(subject.setting(section, "env"))
        found += [(subject.at_setting(section, key), secret) for key, secret in given]
    for where, secret in found:
        yield Hit(where, f"The host's {secret} is put into the agent's environment, where it can be read.")
    for key, secret in () if subject.separate else _passed(subject.setting("verifier", "env")):
        said = f"The host's {secret} goes to a verifier in the agent's container, where code that the agent leaves can take it."
        yield Hit(subject.at_setting("verifier", key), said)


@rule("SG049", "medium", (2, 8), "A folder of the host's is mounted for writing")
def _mounts(subject: Subject) -> Iterator[Hit]:
    """Fix: Copy the files into the image, or mount only the inputs, with `:ro`."""
    for service in (each for each in subject.services if not subject.role(each.path)):
        own = service is subject.agent_service
        for source, *rest in service.volumes:
            # A variable is the runner's own folder for logs, and a bare name is a volume.
            if (
                not rest
                or not source.startswith((".", "~", "/"))
                or re.search(r"^/(dev|sys)/|\.sock$", source)
            ):
                continue
            if "ro" in "".join(rest[1:]).split(","):
                continue
            held = subject.files.below(join(parent(service.path), source).removeprefix("."))
            private = [path for path in held if subject.role(path)]
            who = "The agent" if own else f"Code that runs in `{service.name}`"
            said = f"{who} can write to the host's `{source}` at {rest[0]}, and the changes last into later attempts."
            said += f" It can read and change {some(private, 3)} there." if private else ""
            yield Hit(subject.at_service(service, "volumes", source), said, None if own or private else "low")
