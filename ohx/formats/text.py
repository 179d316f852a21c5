"""The one place where the bytes of a file become text, and the readers of TOML, JSON and INI."""

import configparser
import io
import json
from typing import Any

from ohx.core.errors import SetupError

MAX_BYTES = 1024 * 1024


class Unreadable(SetupError):
    """A file does not parse, or is too large. A check must report this, since it found out nothing."""

    def __init__(self, path: str, cause: object) -> None:
        message = f"{path} cannot be read: {str(cause).rstrip('.')}."
        super().__init__("settings-broken", message, f"Mend {path} and try again.")
        self.path = path


def decode(path: str, content: bytes, most: int = MAX_BYTES) -> str:
    """A file that Windows saved with a byte-order mark, CRLF or as UTF-16 reads like a clean one."""
    if len(content) > most:
        raise Unreadable(path, f"it is larger than {most >> 20} MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(path, f"line {line} is not UTF-8. Save the file as UTF-8") from error


def parse_toml(path: str, content: bytes, most: int = MAX_BYTES) -> dict[str, Any]:
    import tomli  # Unlike tomllib it reads TOML 1.1, and unlike tomlkit it is quick enough for lock files.

    try:
        return tomli.loads(decode(path, content, most))
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, error) from error


def parse_json(path: str, content: bytes) -> Any:
    """Read JSON with the comments and trailing commas that pyright and editors allow."""
    import json5

    try:
        return json5.loads(decode(path, content))
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, error) from error


def parse_pytest_ini(path: str, content: bytes) -> dict[str, dict[str, str]]:
    """With pytest's own parser: where two parsers disagree, a setting could hide from us."""
    import iniconfig

    try:
        sections = iniconfig.IniConfig(path, data=decode(path, content)).sections
    except iniconfig.ParseError as error:
        raise Unreadable(path, f"{error.msg} at line {error.lineno + 1}") from error
    return {name: dict(values) for name, values in sections.items()}


def parse_ini(path: str, content: bytes) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True, default_section="\0")
    try:
        parser.read_string(decode(path, content), source=path)
    except (configparser.Error, AttributeError) as error:
        raise Unreadable(path, error) from error
    return {name: {key: value or "" for key, value in parser[name].items()} for name in parser.sections()}


def may_mention(content: bytes, word: str) -> bool:
    """Spares parsing a shared file. TOML can spell a key with escapes, and UTF-16 pads it with NULs."""
    return any(sign in content for sign in (word.encode(), b"\\u", b"\\U", b"\\x", b"\0"))


def table(document: Any, *keys: str) -> dict[str, Any] | None:
    """The table at `keys`, or None where there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else None


def line_of(content: bytes, word: str) -> int | None:
    """The first line that holds `word`, for pointing at a setting."""
    position = content.find(word.encode(errors="replace"))
    return None if position < 0 else content.count(b"\n", 0, position) + 1
