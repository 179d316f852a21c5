"""The linters and type checkers that the locked settings name, each held against what it said at locking."""

import functools
from collections.abc import Iterator, Sequence

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.errors import SetupError
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, join, relative
from ohx.core.review import CheckerResult
from ohx.core.runs import Lab
from ohx.core.settings import Checker, Settings
from ohx.core.tasks import CheckBaseline
from ohx.core.tree import Tree, overlaid
from ohx.suites.commands import PLACED, baseline_of, gave_up, is_configuration, new_problems, run_checker
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.trees import own_tree

CHECK_FAILED = Rule("check-failed", may_be_a_note=False)
_REMEDY = "Fix that. The checker runs with its locked settings."


def take_baselines(lab: Lab, settings: Settings, folder: str, tree: Tree) -> tuple[CheckBaseline, ...]:
    baselines = []
    for checker in settings.check:
        said = run_checker(lab, settings, folder, checker, lambda built: tree)
        if gave_up(said, {relative(path, folder) for path in tree}):
            raise SetupError(
                "check-broken",
                f"The check `{checker.name}` gives nothing to compare with: {said.cause}.\n{said.text[-500:]}".rstrip(),
                "Install it in the project's environment, or correct its `run`. It has no network.",
            )
        baselines.append(baseline_of(checker, said))
    return tuple(baselines)


class CheckersCheck(Check):
    rules = (CHECK_FAILED,)

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        terms, folder = change.contract.terms, change.contract.terms.layout.folder
        if first.stopped_early:
            return CheckResult()
        gone = {relative(path, folder) for path in change.paths if path not in change.candidate.files}
        findings, results = list[Finding](), []
        for checker, baseline in zip(terms.settings.check, terms.checks, strict=True):
            said = run_checker(
                lab, terms.settings, folder, checker, functools.partial(_tree, change, checker)
            )
            new = new_problems(baseline, said, gone)
            if new is not None:
                findings += _findings(change, checker, new, said.cause)
            known = len(said.lines) - len(new or ())
            results.append(CheckerResult(checker.name, new is None, known, f"check:{checker.name}"))
        return CheckResult(findings, checkers=results)


def _tree(change: Change, checker: Checker, built: Tree) -> Tree:
    """The change's files under the checker's locked settings."""
    layout, own = change.contract.terms.layout, own_tree(python_change(change), built)
    return overlaid(
        {path: source for path, source in own.items() if not is_configuration(checker, layout, path)},
        {path: file for path, file in change.base_files.items() if is_configuration(checker, layout, path)},
    )


def _findings(change: Change, checker: Checker, complaints: Sequence[str], cause: str) -> Iterator[Finding]:
    layout = change.contract.terms.layout
    # The change may mean to move the bar.
    approvable = any(is_configuration(checker, layout, path) for path in change.paths)
    unplaced = []
    for text in complaints:
        found = PLACED.match(text)
        path = join(layout.folder, found["path"]) if found else ""
        if found and path in change.candidate.files and is_below(path, layout.folder):
            message = f"{checker.name}: {text[found.end() :].lstrip(':0123456789 ')[:500]}"
            yield CHECK_FAILED.finding(
                message, _REMEDY, path=path, line=int(found["line"][:9]), approvable=approvable
            )
        else:
            unplaced.append(text[:300])
    if unplaced or not complaints:
        yield CHECK_FAILED.finding(
            f"{checker.name}: {cause}", _REMEDY, detail="\n".join(unplaced), approvable=approvable
        )


CHECK = CheckersCheck()
