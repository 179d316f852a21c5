"""What `git add` does to a file's bytes, as gitattributes(5) describes it, with no filter run."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto

from msgspec import Struct

from ohx.git import lfs
from ohx.git.command import ask_git, is_true, records
from ohx.git.location import Location

_IDENT = re.compile(rb"\$Id:[^$\n]*\$")
_UNPRINTABLE = bytes({*range(32), 127} - set(b"\b\t\n\r\x1b\f"))


class LineEnds(Enum):
    KEEP = auto()
    NORMALISE = auto()
    GUESS = auto()


class Conversion(Struct, frozen=True):
    line_ends: LineEnds = LineEnds.KEEP
    ident: bool = False
    lfs: bool = False
    unsupported: str | None = None  # a step that only git can take

    def apply(self, content: bytes, indexed_blob: Callable[[], bytes]) -> bytes:
        if self.lfs:
            content = lfs.pointer_to(content)
        # When it guesses, git leaves alone a file that the index already has with CRLF.
        if self.line_ends is LineEnds.NORMALISE or (
            self.line_ends is LineEnds.GUESS and _is_crlf_text(content) and not _is_crlf_text(indexed_blob())
        ):
            content = content.replace(b"\r\n", b"\n")
        return _IDENT.sub(b"$Id$", content) if self.ident else content


def conversions(
    location: Location, paths: Collection[str], settings: Mapping[str, str]
) -> dict[str, Conversion]:
    if not paths:
        return {}
    # pygit2 looks attributes up through the index, so it fails on a sparse or split one.
    question = b"".join(os.fsencode(path) + b"\0" for path in paths)
    answer = records(ask_git(location, "check-attr", "-z", "--all", "--stdin", stdin=question))
    attributes: dict[str, dict[str, str]] = {}
    for path, name, value in zip(answer[::3], answer[1::3], answer[2::3], strict=True):
        attributes.setdefault(path, {})[name] = value
    return {path: _conversion(attributes.get(path, {}), settings) for path in paths}


def _conversion(attributes: Mapping[str, str], settings: Mapping[str, str]) -> Conversion:
    driver = attributes.get("filter")
    filtered = driver is not None and any(settings.get(f"filter.{driver}.{k}") for k in ("clean", "process"))
    is_lfs = filtered and driver == "lfs" and not any(name.startswith("lfs.extension.") for name in settings)
    encoding = attributes.get("working-tree-encoding", "")
    unsupported = None
    if filtered and not is_lfs:
        unsupported = f"the filter {driver!r}"
    elif encoding.lower() not in ("", "unset", "utf-8", "utf8"):
        unsupported = f"the working-tree-encoding {encoding!r}"
    return Conversion(_line_ends(attributes, settings), attributes.get("ident") == "set", is_lfs, unsupported)


def _line_ends(attributes: Mapping[str, str], settings: Mapping[str, str]) -> LineEnds:
    for name in ("text", "crlf"):
        match attributes.get(name):
            case "unset":
                return LineEnds.KEEP
            case "set" | "input":
                return LineEnds.NORMALISE
            case "auto":
                return LineEnds.GUESS
    if attributes.get("eol") in ("lf", "crlf"):
        return LineEnds.NORMALISE
    autocrlf = settings.get("core.autocrlf", "false")
    return LineEnds.GUESS if autocrlf.lower() == "input" or is_true(autocrlf) else LineEnds.KEEP


def _is_crlf_text(content: bytes) -> bool:
    pairs = content.count(b"\r\n")
    if not pairs or b"\0" in content or content.count(b"\r") != pairs:
        return False
    content = content.removesuffix(b"\x1a")  # DOS's end-of-file mark
    unprintable = len(content) - len(content.translate(None, _UNPRINTABLE))
    printable = len(content) - unprintable - pairs - content.count(b"\n")
    return printable // 128 >= unprintable
