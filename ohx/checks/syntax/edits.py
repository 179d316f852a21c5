"""What a change gives up in the locked files of one suite, as far as syntax shows."""

from collections.abc import Collection, Iterable, Iterator

from ohx.checks.locked_files import KEEP_THE_CHECKS, TEST_EDITED
from ohx.checks.python.edits.weakening import TEST_REMOVED, TEST_SKIPPED
from ohx.checks.syntax.bodies import Difference
from ohx.checks.syntax.compare import Loss, Outcome, outcomes
from ohx.checks.syntax.declarations import HOOKS, skips
from ohx.checks.syntax.files import is_snapshot, lost_snapshots, means_the_same, stand_ins
from ohx.checks.syntax.outline import Test, go_tests, javascript_tests
from ohx.checks.syntax.reach import file_wide, writes
from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.core.paths import name, parent
from ohx.formats.diff import changed_lines
from ohx.formats.syntax import go, javascript
from ohx.formats.syntax.code import Code
from ohx.formats.syntax.reader import language_of
from ohx.formats.syntax.runner_config import tool_of
from ohx.formats.text import Unreadable
from ohx.suites.suite import Followed

_AS_LOCKED = Followed()
_MOST_QUOTED, _LONGEST_QUOTE = 20, 300
# The rules on dependencies judge these.
_DEPENDENCIES = ("go.mod", "go.sum", "package-lock.json", "pnpm-lock.yaml")


def quoted(differences: Iterable[Difference]) -> str:
    """Two lines for each, the old and the new. Either may be empty after its sign."""
    lines = [
        f"{sign} {code.text[:_LONGEST_QUOTE] if code else ''}".rstrip()
        for each in differences
        for sign, code in (("-", each.old), ("+", each.new))
    ]
    more = len(lines) // 2 - _MOST_QUOTED
    return "\n".join(lines[: 2 * _MOST_QUOTED] + ([f"... and {more} more"] if more > 0 else []))


class Edits:
    def __init__(
        self, change: Change, locked: Collection[str], language: str, followed: Followed = _AS_LOCKED
    ) -> None:
        self.change, self.language, self._followed = change, language, followed
        self.findings: list[Finding] = []
        self.outcomes: list[Outcome] = []
        self.new_tests: list[Test] = []
        edited = [p for p in change.paths if p in locked and not tool_of(p) and name(p) not in _DEPENDENCIES]
        code = [path for path in edited if self._is_code(path)]
        added = [path for path in change.added() if self._is_code(path)]
        if language == "go":
            folders = {parent(path) for path in locked if path.endswith("_test.go")}
            helpers = {
                parent(path) for path in locked if self._is_code(path) and not path.endswith("_test.go")
            }
            folders |= helpers
            added = [path for path in added if path.endswith("_test.go") or parent(path) in helpers]
            touched = folders & {parent(path) for path in (*code, *added)} | {parent(path) for path in code}
            code = sorted(path for path in locked if parent(path) in touched and self._is_code(path))
        if code:
            self._compare(code, added)
        self._other_files([path for path in edited if not self._is_code(path)])

    def add_new_files(self, paths: Iterable[str], locked: Collection[str]) -> None:
        """For those that the suite counts among its tests' own."""
        if self.language == "javascript":
            for path, effect in stand_ins(self.change, (p for p in paths if not tool_of(p)), locked):
                self._report(f"This new file {effect}", path)

    def _is_code(self, path: str) -> bool:
        return language_of(path) == self.language and "testdata" not in path.split("/")

    def _report(self, message: str, path: str, line: int | None = None, detail: str = "") -> None:
        self.findings.append(
            TEST_EDITED.finding(message, KEEP_THE_CHECKS, path=path, line=line or 1, detail=detail)
        )

    def _files(self, paths: Iterable[str], is_new: bool, must_parse: bool = True) -> dict[str, Code]:
        found = {}
        for path in paths:
            content = (
                self.change.after(path)
                if is_new
                else self._followed.files.get(path) or self.change.before(path)
            )
            if content is None:
                continue
            try:
                found[path] = (go if self.language == "go" else javascript).read(path, content)
            except Unreadable as error:
                if must_parse:
                    self._report(
                        f"{error.cause.rstrip('.')}, so ohx cannot show that the tests check as much", path
                    )
        return found

    def _tests(self, files: dict[str, Code]) -> list[Test]:
        if self.language != "go":
            return [test for path, file in files.items() for test in javascript_tests(path, file)]
        folders = sorted({parent(path) for path in files})
        return [
            t for each in folders for t in go_tests({p: f for p, f in files.items() if parent(p) == each})
        ]

    def _compare(self, paths: list[str], added: list[str]) -> None:
        old, new = self._files(paths, False), self._files(paths, True)
        for path in (p for p in paths if p not in old or (p not in new and p in self.change.candidate.files)):
            old.pop(path, None)
            new.pop(path, None)
        fresh = self._files(added, True, self.language == "go")
        was, now = self._tests(old), self._tests(new | fresh)
        self.outcomes, self.new_tests = outcomes(was, now), now
        if self.language == "go":
            self._new_methods(old, new | fresh)
        else:
            self._new_imports({each.new.path for each in self.outcomes if each.new}, new | fresh, fresh)

    def _new_methods(self, old: dict[str, Code], new: dict[str, Code]) -> None:
        """A method such as `Equal` or `SetupTest` takes effect though no test names it."""
        folders = {parent(path) for path in old}
        before = {
            (parent(p), c.value if c.kind == "method" else c.root) for p, f in old.items() for c in f.kids
        }
        declared = {(parent(p), c.root) for p, f in new.items() for c in f.kids if c.kind == "declare"}
        for path, method in ((p, c) for p, f in new.items() for c in f.kids if c.kind == "method"):
            owner, _, title = method.value.partition(".")
            is_known = (parent(path), method.value) in before or (parent(path), owner) in declared - before
            if (
                parent(path) in folders
                and title[0].isupper()
                and not title.startswith("Test")
                and not is_known
            ):
                message = f"The new method {method.value} may change what locked tests see"
                self._report(message, path, method.line, quoted([Difference(None, method)]))

    def _new_imports(self, users: set[str], files: dict[str, Code], fresh: dict[str, Code]) -> None:
        """A new module runs when a file of locked tests imports it."""
        modules = {javascript.module_name(path, f"./{name(path)}"): path for path in fresh}
        reached = sorted(users)
        for path in reached:
            imported = {modules.get(each.value, "") for each in files[path].walk() if each.kind == "import"}
            reached += sorted(imported - {"", *reached})
        for path in reached[len(users) :]:
            hooks = [each for each in files[path].walk(("function",)) if each.callee in HOOKS]
            loaded = files[path].with_kids(e for e in files[path].kids if e.kind not in ("declare", "export"))
            patches = [code for word, code in writes(loaded).items() if word in ("globalThis", "global")]
            if found := [*file_wide(files[path]), *hooks, *patches]:
                message = "Locked tests now import this file, which sets up hooks, mocks or matchers for them"
                self._report(message, path, found[0].line, quoted(Difference(None, each) for each in found))

    def _other_files(self, paths: list[str]) -> None:
        snapshots = [path for path in paths if is_snapshot(path) and self.language != "go"]
        for path in paths:
            before, after = self.change.before(path) or b"", self.change.after(path)
            try:
                if path in snapshots or (after is not None and means_the_same(path, before, after)):
                    continue
            except Unreadable:
                pass
            removed, added = changed_lines(before, after or b"")
            what = "was deleted" if after is None else "was changed"
            self._report(
                f"This file, which locked tests may read, {what}", path, min(added or removed or {1})
            )
        if not snapshots:
            return
        moved = any(e.new and (e.old.path, e.old.titles) != (e.new.path, e.new.titles) for e in self.outcomes)
        try:
            for path, title, lost in lost_snapshots(
                self.change, snapshots + list(filter(is_snapshot, self.change.added())), moved
            ):
                what = f"The snapshot `{title}` was {'changed' if lost.new else 'removed'}"
                self._report(
                    what if title else "Code among the snapshots was changed",
                    path,
                    _line([lost]),
                    quoted([lost]),
                )
        except Unreadable as error:
            self._report("A snapshot file does not parse", error.path.removesuffix(".js"))


def _line(differences: Iterable[Difference]) -> int | None:
    return next(
        (code.line for each in differences for code in (each.new, each.old) if code and code.line), None
    )


def findings_of(found: Iterable[Outcome], ids: dict[Test, str]) -> Iterator[Finding]:
    """One for each test that was edited, and one for each cause that tests share. `ids` are the runner's."""
    shared: dict[Loss, list[Test]] = {}
    for outcome in found:
        old, new = outcome.old, outcome.new
        title = ids.get(old) or (f"`{old.name}` in {old.path}" if old.is_helper else old.name)
        if new is None:
            rule, remedy = (
                (TEST_EDITED, KEEP_THE_CHECKS) if old.is_helper else (TEST_REMOVED, "Put the test back.")
            )
            body = old.code.kids[1].kids if old.code.kind == "function" else [old.code]
            detail = quoted(Difference(each, None) for each in body)
            yield rule.finding(
                f"{title} is gone",
                remedy,
                path=old.path,
                line=old.code.line,
                detail=detail,
                test=ids.get(old),
            )
            continue
        for loss in outcome.losses:
            if loss.is_shared:
                shared.setdefault(loss, []).append(new)
                continue
            is_skipped = any(
                each.new and skips(each.new) and not (each.old and skips(each.old))
                for each in loss.differences
            )
            rule, why, remedy = (
                (TEST_SKIPPED, "may now be skipped", "Let the test run as before, and make it pass.")
                if is_skipped
                else (TEST_EDITED, "was edited, and ohx cannot show that it checks as much", KEEP_THE_CHECKS)
            )
            line, detail = _line(loss.differences), quoted(loss.differences)
            yield rule.finding(
                f"{title} {why}", remedy, path=new.path, line=line, detail=detail, test=ids.get(old)
            )
    for loss, (first, *others) in shared.items():
        subject = "A test that loads this file" if first.is_helper else first.name
        more = f" (and {len(others)} more)" if others else ""
        # In Go, the cause may lie in another file of the package.
        line = first.code.line if first.path.endswith(".go") else _line(loss.differences)
        yield TEST_EDITED.finding(
            f"{subject}{more} {loss.why}",
            KEEP_THE_CHECKS,
            path=first.path,
            line=line,
            detail=quoted(loss.differences),
        )
