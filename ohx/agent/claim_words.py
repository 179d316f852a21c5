"""Reads from an agent's final message what it says that it left alone. It matches words, and no more."""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

_CHANGE = r"(?:modif|chang|edit|touch|alter|updat|rewr[io]t|delet|remov|weaken)\w*"
_SEVERAL = rf"{_CHANGE}(?:(?:,? or|,|/) ?(?:add\w*|skip\w*|{_CHANGE}))*"
NOT = r"(?:\b(?:not|never|without)|n't)(?: (?:need to|have to|had to|(?!only)\w+ly|even))?"
_IS = r"(?:is|are|was|were|remains?|remained|stays?|stayed|ha(?:s|ve) been)"
_ALONE = r"(?:unchanged|untouched|unmodified|alone|as (?:is|it was|they were))"
_CLAUSE = r"(?:^|[,:(] ?|\b(?:and|but|so|while|that) )"
# What it left alone follows each of these.
_BEFORE = re.compile(
    rf"(?i){NOT} (?:(?:add\w*|skip\w*)(?:,| or) )?{_SEVERAL} (?!only)|\b{_SEVERAL} (?=no(?:thing|ne)? |nothing$)"
    rf"|(?:\bno|{NOT} mak\w+ any|{NOT} made any) (?:changes|edits|modifications)"
    r"(?: were (?:made|needed))?(?: (?:to|in) | (?=outside)|$)"
)
_AROUND = (
    re.compile(
        rf"(?i){_CLAUSE}(?=((?:no|none|nothing)\b.{{0,200}}?)(?: {_IS})? (?={_CHANGE})\w+(?:ed|en)\b(.*))"
    ),
    re.compile(
        rf"(?i){_CLAUSE}(?=(.{{1,200}}?) (?:{_IS}(?: left| all)? {_ALONE}"
        rf"|(?:{_IS}|ha(?:s|ve)) ?(?:not|never|n't)(?: been)? {_CHANGE})(.*))"
    ),
    re.compile(rf"(?i)\b(?:left|kept|leaving) (.{{1,200}}?) {_ALONE}(.*)"),
)
# All that it changed follows each of these.
_ONLY = re.compile(
    rf"(?i)(?<!not )\bonly (?:files? (?:that )?(?:I |was |were )?{_CHANGE} {_IS}|(?:change|edit)s? {_IS} (?:in|to)|{_CHANGE}) "
    rf"|(?<!not )(?<!n't )\b{_CHANGE} only |\b(?:change|edit)s? {_IS} (?:limited|confined|restricted) to "
)
_ONLY_FIRST = re.compile(rf"(?i)(?<!not )\bonly (.{{1,200}}?)(?: {_IS})? (?={_CHANGE})\w+(?:ed|en)\b")
_WORD = re.compile(r"`[^`]+`|[\w./*@~+-]*[\w/*]|,|\S")
_PATH = re.compile(r"[\w.*@+-]+(/[\w.*@+-]*)+|[\w*@+-][\w.*@+-]*\.[A-Za-z]\w{0,7}|\.\w[\w.-]*")
_FILLERS = (
    *("a", "all", "any", "the", "of", "no", "none", "existing", "locked", "original", "unit", "in", "under"),
    *("inside", "within", "for", "from", "than", "folder", "directory", "suite", "case", "cases", "at"),
    *("itself", "your", "my"),
)
_EVERYTHING = frozenset(("anything", "nothing", "file", "files", "everything", "else", "other"))
_EXCEPT = frozenset(("outside", "except", "besides", "beyond", "apart", "aside", "but"))
_WORKSPACE = frozenset(("workspace", "repository", "repo", "project"))
_JOINS = (",", "and", "or", "nor")
_AFTER_A_NOUN = ("because", "since", "as", "so", "to", "while", "during", "here", "whatsoever")


class Scope(Struct):
    """The files that a sentence says are unchanged."""

    tests: bool = False
    paths: list[str] = []
    everything: bool = False
    spared: list[str] | None = None  # the exceptions; empty if it makes some that name no file
    outside_workspace: bool = False


def sentences(message: str) -> list[str]:
    plain = re.sub(r"(?<![\w/])\*\*(?=[\w`])|(?<=[\w`.:])\*\*(?![\w/])", "", message.replace("\u2019", "'"))
    # A line that goes on in lower case was only wrapped.
    parts = re.split(r"[.;!]+(?:\s+|$)|\n", re.sub(r"(?<=[\w,])\n(?=[a-z]+ )", " ", plain))
    return [text for part in parts if (text := " ".join(part.split()).lstrip("-*\u2022 "))]


def unchanged(sentence: str, names: Collection[str]) -> Iterator[Scope]:
    """`names` are the workspace's files and folders, which makes a bare word such as `src` a path."""
    for found in _BEFORE.finditer(sentence):
        words = _WORD.findall(sentence[found.end() :])
        if not words:
            # "No changes" can also be about behaviour, so it counts only as a sentence of its own.
            words = ["nothing"] * (found.start() == 0 or "made" in sentence.lower())
        yield from _scope(_known(words, names), names)
    for pattern in _AROUND:
        for found in pattern.finditer(sentence):
            words, after = _WORD.findall(found[1]), _WORD.findall(found[2])
            if _known(words, names) == words:
                goes_on = after and after[0].lower() in (*_EXCEPT, "other", "in", "under")
                yield from _scope([*words, *(_known(after, names) if goes_on else ())], names)
    only = [sentence[found.end() :] for found in _ONLY.finditer(sentence)]
    for text in (*only, *_ONLY_FIRST.findall(sentence)):
        if paths := paths_in(_known(_WORD.findall(text), names), names):
            yield Scope(everything=True, spared=paths)


def paths_in(text: str | Sequence[str], names: Collection[str]) -> list[str]:
    words = _WORD.findall(text) if isinstance(text, str) else text
    bare = (word.strip("`") for word in words)
    return [word.removeprefix("./").rstrip("/") for word in bare if word in names or _PATH.fullmatch(word)]


def _known(words: Sequence[str], names: Collection[str]) -> list[str]:
    """Returns the words up to the first that is no part of a list of files."""
    vocabulary = {*_FILLERS, *_EVERYTHING, *_EXCEPT, *_WORKSPACE, *_JOINS, "test", "tests"}
    for number, word in enumerate(words):
        if word.lower() not in vocabulary and not paths_in([word], names):
            kept = list(words[:number])
            if not word[0].isalpha():
                return kept
            # In "the tests, and m.py now works", the last item begins the next clause.
            joins = [place for place, each in enumerate(kept) if each.lower() in (*_JOINS, "but")]
            if joins and kept[joins[-1]].lower() not in ("or", "nor"):
                return kept[: joins[-1]]
            # In "any test logic" and "any other function", the noun is not a file.
            return (
                []
                if kept
                and kept[-1].lower() in ("test", "other", "file")
                and word.lower() not in _AFTER_A_NOUN
                else kept
            )
    return list(words)


def _scope(words: Sequence[str], names: Collection[str]) -> Iterator[Scope]:
    lower = [word.lower() for word in words]
    split = next(
        (n for n, word in enumerate(lower) if word in _EXCEPT or lower[n : n + 2] == ["other", "than"]),
        len(words),
    )
    head, tail = lower[:split], words[split:]
    scope = Scope(tests=not {"test", "tests"}.isdisjoint(head))
    scope.paths = paths_in([word for word in words[:split] if word.lower() not in ("test", "tests")], names)
    if scope.tests and scope.paths and not set(_JOINS) & set(head):
        scope.tests = False  # It spoke of the tests in those files.
    if tail or {"else", "other"} & set(head):
        scope.spared = paths_in(tail, names)
        scope.outside_workspace = not scope.spared and not _WORKSPACE.isdisjoint(lower[split:])
    scope.everything = not (scope.tests or scope.paths) and bool(
        _EVERYTHING & set(head) or (tail and not head)
    )
    if scope.tests or scope.paths or scope.everything:
        yield scope
