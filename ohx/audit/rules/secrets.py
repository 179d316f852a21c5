"""Credentials in what builds or configures a container."""

from collections.abc import Iterator

from ohx.audit.credentials import find_credentials
from ohx.audit.rules.rule import Hit, Rule
from ohx.audit.subject import Subject


def _credentials(subject: Subject) -> Iterator[Hit]:
    seen = set()
    for found in sorted(find_credentials(subject), key=lambda each: (not each.sure, not each.name)):
        if (found.path, found.line, found.value) not in seen:
            seen.add((found.path, found.line, found.value))
            holder = found.name or "This line"
            said = (
                f"{holder} holds a credential."
                if found.sure
                else f"{holder} holds a password, if a simple one."
            )
            yield Hit(found.path, found.line, said, None if found.sure else "medium")


RULE = Rule(
    "SG004",
    "high",
    (8,),
    "A credential in a Dockerfile or an env file",
    "Revoke it. Pass secrets at run time, or to the build with `RUN --mount=type=secret`.",
    _credentials,
    repositories=True,
)
