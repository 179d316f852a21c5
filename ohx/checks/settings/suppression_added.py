"""A comment or a decorator silences a checker where none did before."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache

from ohx.checks.check import StaticCheck
from ohx.checks.settings import hosted_services
from ohx.checks.settings.common import Loosening, is_test, report, shown
from ohx.checks.settings.lost_checks import is_run
from ohx.checks.settings.other_suppressions import added_comments
from ohx.checks.settings.suppressions import DECORATOR, HINT, CodeStatement, Suppression, scan
from ohx.checks.settings.tools import settings_of
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, join
from ohx.formats.diff import changed_lines
from ohx.formats.text import Unreadable
from ohx.formats.values import words
from ohx.suites.pytest.change import PythonChange

_NEAR = 12
_REMEDY = "Take the suppression back, and mend what the checker reports."


def _is_configured(change: PythonChange, tools: tuple[str, ...]) -> bool:
    if tools[0] in hosted_services.FILES:
        return hosted_services.is_used(change, tools[0])
    if any(settings_of(change, change.before, tool)[0] for tool in tools):
        return True
    folder = change.contract.terms.layout.folder
    project = change.before(join(folder, "pyproject.toml")) or b""
    for tool in tools:
        files = (join(folder, file) for file in (f".{tool}rc", f"{tool}rc", f"{tool}.toml", f".{tool}"))
        if f"[tool.{tool}".encode() in project or any(path in change.base_files for path in files):
            return True
    options = words(settings_of(change, change.before, "pytest")[1].get("addopts"))
    return ("coverage" in tools and any(word.startswith("--cov") for word in options)) or is_run(
        change, *tools
    )


def _alike(old: CodeStatement, new: CodeStatement) -> bool:
    ratio = SequenceMatcher(None, old.words[:200], new.words[:200], autojunk=False).ratio()
    return ratio >= (0.5 if old.scope == new.scope else 0.7)


def _covers(old: Suppression, new: Suppression) -> bool:
    return old.kind == new.kind and (not old.codes or bool(new.codes and new.codes <= old.codes))


class _Comparison:
    def __init__(self, change: PythonChange, paths: list[str]) -> None:
        self.change = change
        self.old: dict[str, tuple[list[Suppression], list[CodeStatement]]] = dict.fromkeys(paths, ([], []))
        self.new = dict(self.old)
        self.unreadable: list[Unreadable] = []
        for path in paths:
            with suppress(Unreadable):  # Then each comment of the candidate counts as new.
                self.old[path] = scan(path, change.before(path) or b"")
            try:
                self.new[path] = scan(path, change.after(path) or b"")
            except Unreadable as error:
                self.unreadable.append(error)
        was, now = (
            Counter(s.words for _, all_ in side.values() for s in all_) for side in (self.old, self.new)
        )
        self.gone, self.come = was - now, now - was
        self.standing = {path: set(statements) for path, (_, statements) in self.new.items()}

    def _stayed(self, old: Suppression, new: Suppression) -> bool:
        if old.kind == DECORATOR:  # It stays with its function, whatever becomes of the signature.
            return (old.path, old.code) == (new.path, new.code)
        return (old.path, old.statement) == (new.path, new.statement)

    def _moved(self, old: Suppression, new: Suppression) -> bool:
        if old.statement is None or new.statement is None:
            renamed = old.path not in self.change.candidate.files and new.path not in self.change.base_files
            return old.statement == new.statement and renamed
        return old.statement.words == new.statement.words and old.statement not in self.standing[old.path]

    def _edited(self, old: Suppression, new: Suppression) -> bool:
        if old.statement is None:
            return False
        was, now = old.statement, new.statement
        return now is not None and was.words in self.gone and now.words in self.come and _alike(was, now)

    def unmatched(self) -> tuple[list[Suppression], list[Suppression]]:
        """The locked suppressions that are gone, and the candidate's that no locked one accounts for."""
        spare = [each for found, _ in self.old.values() for each in found]
        wide = [each for each in spare if each.statement is None and each.kind in ("noqa", "type")]
        fresh = [each for found, _ in self.new.values() for each in found]
        for related in (self._stayed, self._moved, self._edited):
            for new in list(fresh):
                if old := next((old for old in spare if _covers(old, new) and related(old, new)), None):
                    spare.remove(old)
                    fresh.remove(new)
        return spare, [new for new in fresh if not any(o.path == new.path and _covers(o, new) for o in wide)]

    def is_new_test_code(self, new: Suppression) -> bool:
        if not is_test(self.change, new.path):
            return False
        earlier = self.old[new.path][1]
        if new.statement is None:
            return new.path not in self.change.base_files
        beside = [each for each in earlier if each.scope == new.statement.scope]
        if new.statement in beside:
            return new.statement.words[0] == "@" and new.statement.words in self.come
        return not any(each.words in self.gone and _alike(each, new.statement) for each in beside)


def _near_a_hint(change: PythonChange, path: str) -> bool:
    """Reading every statement of a large file is slow, and needless when the change lies far from any such comment."""
    texts = change.before(path) or b"", change.after(path) or b""
    if DECORATOR.encode() in texts[1]:
        return True  # It may be used under another name.
    for text, changed in zip(texts, changed_lines(*texts), strict=True):
        lines = text.splitlines()
        nearby = {
            near
            for number in changed
            for near in range(max(0, number - 1 - _NEAR), min(len(lines), number + _NEAR))
        }
        if any(HINT.search(lines[near]) for near in nearby):
            return True
    return False


def check(change: PythonChange) -> Iterator[Finding]:
    yield from _in_python(change)
    for new in added_comments(change):
        message = f"A checker is silenced on {shown(new.code)}: no comment -> {shown(new.text)}"
        yield RULE.finding(message, _REMEDY, path=new.path, line=new.line)


def _in_python(change: PythonChange) -> Iterator[Finding]:
    folder = change.contract.terms.layout.folder
    python = [path for path in change.paths if path.endswith((".py", ".pyi")) and is_below(path, folder)]
    if not (paths := [path for path in python if HINT.search(change.after(path) or b"")]):
        return
    if not any(_near_a_hint(change, path) for path in python):
        return
    paths += [path for path in python if path not in paths and HINT.search(change.before(path) or b"")]
    comparison = _Comparison(change, paths)
    for error in comparison.unreadable:
        yield report(
            change, RULE.id, error.path, Loosening(error.cause), "A checker may be silenced", error.remedy
        )
    spare, fresh = comparison.unmatched()
    is_configured = cache(lambda tools: _is_configured(change, tools))
    for new in fresh:
        if comparison.is_new_test_code(new) or not is_configured(new.tools):
            continue
        old = next(
            (o.text for o in spare if (o.kind, o.path, o.statement) == (new.kind, new.path, new.statement)),
            None,
        )
        place = shown(new.code or " ".join(new.statement.words)) if new.statement else "the whole file"
        before = "no comment" if new.text.startswith("#") else "checked"
        yield Finding(
            rule=RULE.id,
            path=new.path,
            line=new.line,
            message=f"A checker is silenced on {place}: {shown(old) if old else before} -> {shown(new.text)}",
            remedy=_REMEDY,
            approvable=True,
        )


RULE = Rule("suppression-added", approvable=True)
CHECK = StaticCheck(RULE, check)
