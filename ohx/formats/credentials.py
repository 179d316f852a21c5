"""Credentials that show by their shape, or by the name in front of them."""

import re
from collections.abc import Iterator, Sequence

BLANK = "[redacted]"
TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{20,}|[sr]k_live_\w{12,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{24,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|xox[abprs]-[\w-]{10,}"
    r"|npm_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w+/=\s\\]*"
)
_NAME = r"(?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|secret|private|auth)[-_]?key)"
_QUOTED = r"""(?!["']?\$)(?:"[^"\n]*"|'[^'\n]*'|"""  # `$NAME` only says where the secret is.
# Each keeps its first group, and loses the rest.
_IN_CONTEXT = (
    re.compile(r"(://[^\s/:@]{0,200}:)(?!\$)[^\s/@]{1,500}(?=@)"),
    # A header that is an argument of its own ends with it, whatever its scheme and however many cookies it has.
    re.compile(
        r"""(?i)((?:^|["'])(?:(?:proxy-)?authorization|cookie): *+(?:(?:bearer|token|basic) +)?+)(?!\$)[^\n"'\\]+"""
    ),
    re.compile(
        rf"""(?i)((?:authorization|cookie|-{_NAME}): *+(?:(?:bearer|token|basic) +)?+)(?!\$)[^\s"'\\]+"""
    ),
    re.compile(rf"""(?i)({_NAME}=|[?&](?:key|sig|signature)=)(?!=){_QUOTED}[^\s"'&;]+)"""),
    re.compile(rf"""(?i)({_NAME}": *")(?!\$)[^"\n]+"""),
    re.compile(rf"""(?i)((?<!\S)--[\w-]{{0,40}}{_NAME} +)(?!-){_QUOTED}[^\s"';]+)"""),
    re.compile(r"""(\bcurl\b[^\n;|&]{0,500}? (?:-u|--user) +["']?[^\s:"']{1,200}:)(?!\$)[^\s"']+"""),
)
_OPTION = re.compile(rf"(?i)--[\w-]{{0,40}}{_NAME}")
_BEFORE_A_SCRIPT = re.compile(r"-[a-z]*[ce]")
_ASSIGNMENT = re.compile(rf"(?i)[\w-]{{0,60}}{_NAME}=")


def without_credentials(text: str) -> str:
    for pattern in _IN_CONTEXT:
        text = pattern.sub(rf"\1{BLANK}", text)
    return TOKEN.sub(BLANK, text)


def words_without_credentials(words: Sequence[str]) -> Iterator[str]:
    """In a command's arguments, the name can stand in the word before, and the value can hold spaces."""
    is_curl = bool(words) and words[0].rpartition("/")[2] == "curl"
    for before, word in zip(("", *words), words, strict=False):
        if _OPTION.fullmatch(before) and not word.startswith("-"):
            yield BLANK
        elif is_curl and before in ("-u", "--user") and ":" in word:
            yield f"{word.partition(':')[0]}:{BLANK}"
        elif not _BEFORE_A_SCRIPT.fullmatch(before) and (named := _ASSIGNMENT.match(word)):
            yield named[0] + BLANK
        else:
            yield without_credentials(word)
