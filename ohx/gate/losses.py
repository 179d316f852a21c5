"""Put each given-up test beside its new version, and group those with one cause."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ohx.checks.python.edits.weakening import TEST_REMOVED
from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.core.losses import Cause, Loss, Row
from ohx.core.rules import TEST_FAILED
from ohx.formats.python_edits import TOP, edit_in, paired, statements
from ohx.formats.syntax.reader import language_of
from ohx.suites.pytest.ids import dotted_name

_CHECK = re.compile(r"assert|raises")
_QUOTED = re.compile(r"(?m)^- ?(.*)\n\+ ?(.*)$")
_NAMED, _LONGEST_EDIT = 3, 30
_SUPPORT, _OTHER = "What these tests use was edited", "Other findings"


def causes_of(change: Change, findings: Sequence[Finding]) -> list[Cause]:
    """Every finding is in exactly one loss. The largest group comes first, so that no small one scrolls away."""
    versions = _Versions(change)
    by_subject: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        subject = finding.test.partition("[")[0] if finding.test else finding.path or ""
        by_subject.setdefault((finding.path or "", subject), []).append(finding)
    losses = [
        Loss(path, subject, tuple(found), _rows(versions, path, subject, found))
        for (path, subject), found in by_subject.items()
    ]
    edits = Counter(map(_one_edit, losses))
    groups: dict[str, list[Loss]] = {}
    for loss in losses:
        groups.setdefault(_cause(loss, versions, edits[_one_edit(loss)] > 1), []).append(loss)
    if support := list(_support(change, losses, versions)):
        groups[_SUPPORT] = support
    return sorted((Cause(title, tuple(each)) for title, each in groups.items()), key=lambda c: -len(c.losses))


def _rows(versions: "_Versions", path: str, subject: str, findings: Sequence[Finding]) -> tuple[Row, ...]:
    """The findings on a test in JavaScript or Go quote each old statement, and below it the new one."""
    if not (language_of(path) and findings[0].test):
        return versions.rows(path, dotted_name(subject))
    quoted = (pair for finding in findings for pair in _QUOTED.findall(finding.detail))
    return tuple(Row(old, new) for old, new in quoted)


def _cause(loss: Loss, versions: "_Versions", shares_its_edit: bool) -> str:
    if not loss.findings[0].test:
        return _OTHER
    edit, name = _one_edit(loss), dotted_name(loss.subject)
    is_gone = versions.is_gone(loss.path, name) or (
        bool(language_of(loss.path)) and loss.findings[0].rule == TEST_REMOVED.id
    )
    if is_gone or any(finding.rule == TEST_FAILED.id for finding in loss.findings):
        words = set(re.findall(r"\w+", " ".join(versions.old(loss.path).get(name, ()))))
        called = [each for each in versions.edited_source if each[0].rpartition(".")[2] in words]
        if called or (not is_gone and versions.edited_source):
            named = [f"{function} in {path}" for function, path in called or versions.edited_source]
            more = f" and {len(named) - _NAMED} more" if len(named) > _NAMED else ""
            return f"The change edits {', '.join(named[:_NAMED])}{more}"
    if is_gone:
        return "Tests were removed"
    if edit and shares_its_edit:
        return f"`{edit.old}` became `{edit.new}`"
    return "Tests were edited" if loss.rows else "Tests whose own text is the same"


def _one_edit(loss: Loss) -> Row | None:
    edit, *others = {edit_in(row) for row in loss.rows} or [Row("", "")]
    is_short = 0 < len(edit.old) <= _LONGEST_EDIT and 0 < len(edit.new) <= _LONGEST_EDIT
    return edit if is_short and not others else None


def _support(change: Change, losses: Sequence[Loss], versions: "_Versions") -> Iterator[Loss]:
    """The edited helpers, constants and data, since a test may check less with no edit of its own."""
    whole = {loss.path for loss in losses if not dotted_name(loss.subject)}
    named = {loss.path for loss in losses if loss.findings[0].test}
    baselines = change.contract.baselines.values()
    tests = {(result.file, dotted_name(result.id)) for each in baselines for result in each.results}
    tests |= {(loss.path, dotted_name(loss.subject)) for loss in losses if dotted_name(loss.subject)}
    others = {path for path, _ in tests} - named
    # The findings of another language quote each edit that its tests depend on.
    others |= set(filter(language_of, named))
    for path in sorted(change.contract.locked.intersection(change.paths) - whole - others) if named else ():
        if path in change.candidate.files:
            names = [name for name in versions.old(path) if (path, name) not in tests]
            rows = [
                row for name in names for row in paired(versions.old(path)[name], versions.new(path, name))
            ]
            yield from [Loss(path, path, (), tuple(rows))] * bool(rows)


class _Versions:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._texts = {path: (before, after) for path, before, after in change.texts()}
        self._parts = functools.cache(self._read)

    def old(self, path: str) -> dict[str, list[str]]:
        return self._parts(path, 0)

    def new(self, path: str, name: str) -> list[str]:
        """A test may have moved to another file."""
        if name in self._parts(path, 1):
            return self._parts(path, 1)[name]
        return self._arrived.get(name, []) if name != TOP else []

    def is_gone(self, path: str, name: str) -> bool:
        return name != TOP and name in self.old(path) and not self.new(path, name)

    def rows(self, path: str, name: str) -> tuple[Row, ...]:
        """Of one test, or without a name of the whole locked file. Other files' findings quote them."""
        old = self.old(path) if path in self._change.contract.locked else {}
        if self.is_gone(path, name):
            return tuple(Row(text.strip(), "") for text in old.get(name, ()) if _CHECK.search(text))
        names = [name] if name and name in old else [] if name else list(old)
        return tuple(row for each in names for row in paired(old[each], self.new(path, each)))

    @functools.cached_property
    def edited_source(self) -> list[tuple[str, str]]:
        """Each function that the change edits or removes, with its file."""
        paths = (p for p in self._texts if p.endswith(".py") and p not in self._change.contract.locked)
        return [
            (name, path)
            for path in paths
            for name, text in self.old(path).items()
            if name != TOP and text != self.new(path, name)
        ]

    @functools.cached_property
    def _arrived(self) -> dict[str, list[str]]:
        paths = (path for path in self._texts if path.endswith(".py"))
        return {n: text for p in paths for n, text in self._parts(p, 1).items() if n not in self.old(p)}

    def _read(self, path: str, side: int) -> dict[str, list[str]]:
        if path in self._texts:
            content = self._texts[path][side]
        else:  # It is unchanged, or no text that can be shown.
            is_same = path.endswith(".py") and path not in self._change.paths
            content = (self._change.before(path) if is_same else None) or b""
        parsed = statements(content) if path.endswith(".py") else None
        return parsed or {TOP: content.decode(errors="replace").splitlines()}
