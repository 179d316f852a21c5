"""Lines of a locked test, helper or data file were changed."""

from collections import Counter
from collections.abc import Iterator

from ohx.git.diff import changed_lines
from ohx.model.findings import Finding
from ohx.model.paths import name
from ohx.rules.change import Change, Observed, Rule
from ohx.rules.doctests import examples


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    suite = change.contract.suite
    with_doctests = {test.file for test in suite.baseline if test.id in suite.doctests}
    for path in change.paths:
        if name(path) == "conftest.py" or not (path in suite.locked or path in with_doctests):
            continue
        before, after = change.before(path) or b"", change.after(path) or b""
        prose = path in with_doctests and not (path in suite.locked and path.endswith(".py"))
        if prose and not Counter(examples(path, before)) - Counter(examples(path, after)):
            continue
        removed, added = changed_lines(before, after)
        appended = path.endswith(".py") and after.startswith(before)
        if (removed or added) and not appended:
            yield Finding(
                rule=RULE.id,
                path=path,
                line=min(added or removed),
                message="A locked file was edited",
                remedy="Undo the edit, and change the code instead.",
                approvable=True,
            )


RULE = Rule("test-edited", check)
