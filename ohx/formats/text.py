"""Settings files as people save them."""

import codecs
import configparser
from typing import Any

from ohx.core.errors import SetupError

MAX_BYTES = 1024 * 1024
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What copying from a web page or a chat leaves behind.
_PASTED = (
    (("```",), "That line is a Markdown fence, which is not TOML. "),
    (("\u00a0",), "That line has a no-break space, where TOML needs a plain one. "),
    (("\u2018", "\u201c"), "That line has curly quotes, where TOML needs straight ones. "),
)


def _broken(path: str, cause: object, hint: str = "") -> SetupError:
    said = f"{path} cannot be read: {str(cause).rstrip('.')}."
    return SetupError("settings-broken", said, f"{hint}Mend {path} and try again.")


def decode(path: str, content: bytes, most: int = MAX_BYTES) -> str:
    if len(content) > most:
        raise _broken(path, f"it is larger than {most >> 20} MiB.")
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _broken(path, f"line {line} is not UTF-8. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(path: str, content: bytes) -> dict[str, Any]:
    import tomlkit

    text = decode(path, content)
    try:
        return tomlkit.parse(text).unwrap()
    except (tomlkit.exceptions.TOMLKitError, ValueError, RecursionError) as error:
        number = getattr(error, "line", 0)
        line = "".join(text.split("\n")[number - 1 : number])
        hint = next((hint for marks, hint in _PASTED if any(mark in line for mark in marks)), "")
        raise _broken(path, error, hint) from error


def parse_pytest_ini(path: str, content: bytes) -> dict[str, dict[str, str]]:
    """With pytest's own parser: where two parsers disagree, a setting could hide from us."""
    import iniconfig

    try:
        sections = iniconfig.IniConfig(path, data=decode(path, content)).sections
    except iniconfig.ParseError as error:
        raise _broken(path, f"{error.msg} at line {error.lineno + 1}") from error
    return {name: dict(values) for name, values in sections.items()}


def parse_ini(path: str, content: bytes) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True, default_section="\0")
    try:
        parser.read_string(decode(path, content), source=path)
    except (configparser.Error, AttributeError) as error:
        raise _broken(path, error) from error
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
