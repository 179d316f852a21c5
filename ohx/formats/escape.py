"""Make untrusted text harmless."""

import re
import unicodedata

_SUSPECT = re.compile(r"[^\x20-\x7e]")
# A CI runner obeys `::name::` at the start of a line, and `##[name]` anywhere in one.
_COMMAND = re.compile(r"(?m)(?<=#)#(?=\[|vso\[)|(?<=^:):|(?<=\s:):")
_MARKDOWN = re.compile(r"[\\`*_{}\[\]()<>#+!|~&$@:]|(?<=www)\.")
# A list, a rule or a heading's underline.
_BLOCK_START = re.compile(r"^(\d*)([-=.])")


def _visible(match: re.Match[str]) -> str:
    character = match[0]
    if 0xDC80 <= ord(character) <= 0xDCFF:
        return f"\\x{ord(character) - 0xDC00:02x}"  # a byte of a name that is not UTF-8
    if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp"):
        return character.encode("unicode_escape").decode()
    return character


def line(text: str, limit: int | None = None) -> str:
    """One line, with control characters spelt out."""
    text = _COMMAND.sub(lambda match: "\\" + match[0], _SUSPECT.sub(_visible, text))
    if limit is None or len(text) <= limit:
        return text
    # Both ends matter: a test's file comes first, and what happened to it last.
    return f"{text[: limit * 2 // 3]}...{text[-limit // 3 :]}"


def visible(text: str) -> str:
    """For a page: line ends stay, and other control characters are spelt out."""
    return "\n".join(lines(text))


def lines(text: str, limit: int | None = None) -> list[str]:
    return [line(part.expandtabs(4), limit) for part in text.split("\n")] if text else []


def markdown(text: str, limit: int | None = None) -> str:
    """Entities, since GitHub links addresses even behind a backslash."""
    text = _MARKDOWN.sub(lambda match: f"&#{ord(match[0])};", line(text, limit).strip())
    text = _BLOCK_START.sub(lambda match: f"{match[1]}&#{ord(match[2])};", text)
    # Mentions are found in the rendered page, so only a zero-width space stops one.
    return text.replace("&#64;", "&#64;&#8203;")


def code_span(text: str) -> str:
    text = line(text, 300)
    ticks = "`" * (_longest_run(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def code_block(text: str) -> list[str]:
    fence = "`" * max(3, _longest_run(text) + 1)
    return [fence + "text", *lines(text, 300), fence]


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
