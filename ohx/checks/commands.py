"""The other checkers that the locked settings name."""

from collections.abc import Iterator

from ohx.core.change import Change
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.core.paths import is_below, join, relative
from ohx.core.review import CheckResult
from ohx.core.tasks import CheckBaseline
from ohx.gate.runs import Runs
from ohx.lab.bench import Bench, Execution
from ohx.suites.commands import PLACED, baseline_of, gave_up, is_configuration, new_problems, run_check
from ohx.suites.pytest import trees as snapshot


def take_baselines(bench: Bench, files: snapshot.Snapshot) -> tuple[CheckBaseline, ...]:
    baselines = []
    for check in bench.settings.check:
        said = run_check(bench, files, check)
        if gave_up(said, {relative(path, bench.layout.folder) for path in files}):
            output = said.execution.output.decode(errors="replace").strip()[-500:]
            raise SetupError(
                "check-broken",
                f"The check `{check.name}` gives nothing to compare with: {said.cause}.\n{output}".rstrip(),
                "Install it in the project's environment, or correct its `run`. It has no network.",
            )
        baselines.append(baseline_of(check, said))
    return tuple(baselines)


def judge_checks(change: Change, runs: Runs) -> Iterator[tuple[CheckResult, Execution, list[Finding]]]:
    contract, candidate = change.contract, change.candidate
    layout, folder = contract.terms.layout, contract.terms.layout.folder
    gone = {relative(path, folder) for path in change.paths if path not in candidate.files}
    for check, baseline in zip(contract.terms.settings.check, contract.terms.checks, strict=True):
        theirs = snapshot.own_snapshot(contract, candidate, runs.built.files)
        files = snapshot.overlaid(
            {path: source for path, source in theirs.items() if not is_configuration(check, layout, path)},
            {p: file for p, file in contract.suite.files.items() if is_configuration(check, layout, p)},
        )
        said = run_check(runs.bench, files, check)
        new = new_problems(baseline, said, gone)
        problems: list[tuple[str | None, int | None, str, str]] = []
        unplaced = []
        for text in new or ():
            found = PLACED.match(text)
            if found and (file := join(folder, found["path"])) in candidate.files and is_below(file, folder):
                complaint = text[found.end() :].lstrip(":0123456789 ")[:500]
                problems.append((file, int(found["line"][:9]), complaint, ""))
            else:
                unplaced.append(text[:300])
        if new is not None and (unplaced or not problems):
            problems.append((None, None, said.cause, "\n".join(unplaced)))
        findings = [
            Finding(
                rule="check-failed",
                path=path,
                line=line,
                message=f"{check.name}: {message}",
                detail=detail,
                remedy="Fix that. The checker runs with its locked settings.",
                # The change may mean to move the bar.
                approvable=any(is_configuration(check, layout, changed) for changed in change.paths),
            )
            for path, line, message, detail in problems
        ]
        known = len(said.lines) - len(new or ())
        yield CheckResult(check.name, new is None, known, f"check:{check.name}"), said.execution, findings
