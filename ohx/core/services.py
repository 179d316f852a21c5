"""A server that runs beside the tests, as a `[services.NAME]` table describes it."""

from typing import Literal

from msgspec import Struct


class Service(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Literal["postgresql", "redis", "mysql"] | None = None
    run: str | None = None  # for the shell; any program that listens on its port
    env: dict[str, str] = {}  # for the tests
    port: int | None = None
    user: str | None = None
    password: str | None = None
    database: str | None = None
    init: str | None = None  # for the shell, once the server answers
