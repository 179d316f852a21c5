"""A Dockerfile as a list of steps to carry out, and what `.dockerignore` keeps from them."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from ohx.core.paths import join

_FLAG = re.compile(r"--([\w-]+)(?:=(\S*))?\s+")
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([A-Za-z_][\w.-]*)\2""")
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"'\\])+""")
_VARIABLE = re.compile(r"\\\$|\$(\w+)|\$\{(\w+)(?::?([-+])([^}]*))?\}")


class Heredoc(Struct, frozen=True):
    name: str
    text: str
    quoted: bool


class Step(Struct, frozen=True):
    line: int
    keyword: str
    flags: Mapping[str, str]
    text: str
    heredocs: tuple[Heredoc, ...]

    def listed(self) -> list[str] | None:
        """The words of the JSON form."""
        try:
            words = json.loads(self.text)
        except ValueError:
            return None
        return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None

    def words(self, variables: Mapping[str, str]) -> list[str]:
        if (listed := self.listed()) is not None:
            return [expand(word, variables) for word in listed]
        return [
            "".join(shlex.split(word))
            if "'" in word and '"' not in word
            else expand("".join(shlex.split(word)), variables)
            for word in _WORD.findall(self.text)
        ]


def steps_in(text: str) -> Iterator[Step]:
    lines = enumerate(text.split("\n"), 1)
    meaningful = ((number, line) for number, line in lines if line.strip()[:1] not in ("", "#"))
    for number, line in meaningful:
        while line.rstrip().endswith("\\"):
            line = line.rstrip()[:-1] + next(meaningful, (0, ""))[1]
        keyword, rest, *_ = *line.strip().split(maxsplit=1), "", ""
        flags = {}
        while flag := _FLAG.match(rest):
            flags[flag[1]], rest = flag[2] or "", rest[flag.end() :]
        heredocs = []
        for word in _WORD.findall(rest) if keyword.upper() in ("RUN", "COPY", "ADD") else ():
            if start := _HEREDOC.fullmatch(word):
                body = ""
                for _, inner in lines:
                    inner = inner.lstrip("\t") if start[1] else inner
                    if inner == start[3]:
                        break
                    body += inner + "\n"
                heredocs.append(Heredoc(start[3], body, bool(start[2])))
        yield Step(number, keyword.upper(), flags, rest, tuple(heredocs))


def expand(text: str, variables: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        if match[0] == "\\$":
            return "$"
        known = variables.get(match[1] or match[2], "")
        return (known and match[4]) if match[3] == "+" else known or match[4] or ""

    return _VARIABLE.sub(value, text)


def is_ignored(path: str, dockerignore: str) -> bool:
    """The last pattern that matches the path, or a folder above it, decides."""
    ignored = False
    for line in map(str.strip, dockerignore.splitlines()):
        pattern = join(line.removeprefix("!").strip().lstrip("/") or ".")
        if pattern and not line.startswith("#") and _covers(pattern.split("/"), path.split("/")):
            ignored = not line.startswith("!")
    return ignored


def _covers(pattern: Sequence[str], path: Sequence[str]) -> bool:
    reached = {0}  # how many of the path's parts the pattern so far can stand for
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached, default=len(path) + 1), len(path) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(path) and fnmatchcase(path[n], part)}
    return bool(reached)
