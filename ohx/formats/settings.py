"""Read `ohx.toml`, or `[tool.ohx]` in `pyproject.toml`."""

import difflib
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from ohx.core.errors import SetupError
from ohx.core.paths import join
from ohx.core.rules import GAP_KINDS
from ohx.core.settings import Settings
from ohx.formats.patterns import is_valid, locking_keys, unlocking_keys
from ohx.formats.service_settings import check_services
from ohx.formats.suite_settings import check_suites
from ohx.formats.text import may_mention, parse_toml, table

Reader = Callable[[str], bytes | None]
_LARGEST = 10**9


def read_settings(read: Reader, folder: str) -> tuple[str | None, Settings]:
    """The file that holds the settings, if any, and the settings."""
    found: dict[str, dict[str, Any]] = {}
    if (content := read(path := join(folder, "ohx.toml"))) is not None:
        document = parse_toml(path, content)
        nested = table(document, "tool", "ohx") if document.keys() == {"tool"} else None
        found[path] = document if nested is None else nested
    content = read(path := join(folder, "pyproject.toml"))
    if (
        content
        and may_mention(content, "ohx")
        and (nested := table(parse_toml(path, content), "tool", "ohx"))
    ):
        found[path] = nested
    if len(found) > 1:
        raise SetupError(
            "settings-twice", f"Both {' and '.join(found)} hold ohx's settings.", "Keep them in one file."
        )
    if not found:
        return None, Settings()
    path, values = found.popitem()
    return path, _checked(path, values)


def nearest(word: str, valid: Collection[str]) -> str:
    return difflib.get_close_matches(word.lower(), valid, n=1, cutoff=0)[0]


def _checked(path: str, values: dict[str, Any]) -> Settings:
    for key in values:
        if key not in Settings.__struct_fields__:
            raise SetupError(
                "settings-unknown-key",
                f"{path} has the unknown key `{key}`.",
                f"The nearest valid key is `{nearest(key, Settings.__struct_fields__)}`.",
            )
    if isinstance(entries := values.get("quarantine"), list):
        # A test's id alone is short for a table with no end date.
        values = values | {
            "quarantine": [{"test": each} if isinstance(each, str) else each for each in entries]
        }
    try:
        settings = msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace(" | null", "")
        quoted = "Expected `int`, got `str`" in cause
        remedy = "Write a whole number, without quotes or a unit." if quoted else "Correct the value."
        raise SetupError("settings-bad-value", f"{path}: {cause}.", remedy) from error
    for key, value in values.items():
        if fault := _impossible(value):
            raise SetupError("settings-bad-value", f"{path}: `{key}` {fault}.", "Correct the value.")
    if settings.environment == "uv" and settings.python and "/" not in settings.python:
        raise SetupError(
            "settings-bad-value", f"{path}: `python` must be a path.", "Give the interpreter's full path."
        )
    for root in settings.import_paths:
        if root.startswith("/"):
            raise SetupError(
                "settings-bad-value",
                f"{path}: `import_paths` has the absolute path {root}.",
                "Give folders relative to the project.",
            )
    names = [check.name for check in settings.check]
    if len(set(names)) < len(names) or not all(check.name and check.run for check in settings.check):
        cause = f"{path}: each [[check]] needs a `name` of its own, and something to `run`."
        raise SetupError("settings-bad-value", cause, "Correct it.")
    for key, patterns in (locking_keys(settings) | unlocking_keys(settings)).items():
        if invalid := [pattern for pattern in patterns if not is_valid(pattern)]:
            raise SetupError(
                "settings-bad-value",
                f"{path}: {key} has the invalid pattern `{invalid[0]}`.",
                "Write it as in .gitignore, with a backslash before each `[`, `!` or backslash that is part of a name.",
            )
    if any(not name or "=" in name for name in settings.env):
        raise SetupError("settings-bad-value", f"{path}: `env` has an impossible variable.", "Correct it.")
    for kind in settings.block_on:
        if kind not in GAP_KINDS:
            cause = f"{path}: `block_on` names `{kind}`, which is not a kind of gap."
            raise SetupError("settings-unknown-rule", cause, f"The nearest is `{nearest(kind, GAP_KINDS)}`.")
    check_services(path, settings)
    check_suites(path, settings)
    return settings


def _impossible(value: object) -> str | None:
    """Values of the right type that no system call takes."""
    if isinstance(value, dict | list):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return next(filter(None, map(_impossible, parts)), None)
    if isinstance(value, int) and value > _LARGEST:
        return f"is larger than {_LARGEST:,}"
    return "holds a NUL character" if isinstance(value, str) and "\0" in value else None
