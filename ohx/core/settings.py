"""The keys of `ohx.toml`. Only the locked copy counts."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(gt=0)]


class Check(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    run: str | tuple[str, ...]  # for the shell, or a program and its arguments
    config: tuple[str, ...] = ()  # more files whose locked versions it must use


class Settings(Struct, frozen=True, omit_defaults=True):
    environment: Literal["auto", "uv"] = "auto"
    python: str | None = None
    groups: tuple[str, ...] | None = None
    extras: tuple[str, ...] = ()
    pytest_args: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    env: dict[str, str] = {}
    build: str | None = None
    import_paths: tuple[str, ...] = ()
    lock: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    check: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    follow: str | None = None
    timeout: Positive | None = None
    test_timeout: Positive | None = None
    memory_mb: Positive = 4096
    processes: Positive = 512
