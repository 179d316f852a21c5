"""What the change's dependencies do that passing tests cannot vouch for."""

from collections.abc import Iterator

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.dependencies.files import line_naming
from ohx.checks.dependencies.runner_upgrade import is_harmless_upgrade
from ohx.checks.python.plugin_added import PLUGIN_ADDED
from ohx.core import rules
from ohx.core.change import Change
from ohx.core.dependencies import Concern
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.runs import Lab
from ohx.formats.dependencies.kinds import kind_of, may_name_dependencies

SOURCE_CHANGED = Rule("package-source-changed", approvable=True)
RUNNER_CHANGED = Rule("runner-changed", approvable=True)
START_UP_ADDED = Rule("start-up-code-added", approvable=True)
LOCKFILE_CHANGED = Rule("lockfile-changed", approvable=True)
PACKAGES_CHANGED = Rule("packages-changed", "note", may_be_a_note=False)
PROJECT_NOT_BUILT = Rule("project-not-built", "note")
_ANSWERS = {
    "source": (SOURCE_CHANGED, "Take the package from the project's own index, and lock it again."),
    "runner": (RUNNER_CHANGED, "Keep the runner's version."),
    "plugin": (PLUGIN_ADDED, "Do without the plugin."),
    "start-up": (START_UP_ADDED, "Do without that release."),
}


def finding_for(concern: Concern, change: Change) -> Finding:
    if concern.kind == "build":
        return rules.BUILD_FAILED.finding(
            "The project can no longer be installed", "Fix the build.", detail=concern.text
        )
    rule, remedy = _ANSWERS[concern.kind]
    if concern.path:
        line = line_naming(concern.path, change.after(concern.path) or b"", concern.package)
        return rule.finding(concern.text, remedy, path=concern.path, line=line or 1)
    path, line = place_of(concern.package, change)
    return rule.finding(concern.text, remedy, path=path, line=line)


def place_of(package: str, change: Change) -> tuple[str | None, int | None]:
    """The changed file that names the package, a lock file first."""
    files = [path for path in change.paths if may_name_dependencies(path) and not path.endswith(".whl")]
    files.sort(key=lambda path: (kind_of(path) is None, "lock" not in path))
    for path in files if package else ():
        if line := line_naming(path, change.after(path) or b"", package):
            return path, line
    return (files[0], 1) if files else (None, None)


class ConcernsCheck(Check):
    rules = (SOURCE_CHANGED, RUNNER_CHANGED, START_UP_ADDED, PACKAGES_CHANGED, PROJECT_NOT_BUILT)

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        return CheckResult.of(_found(change, lab))


def _found(change: Change, lab: Lab) -> Iterator[Finding | Gap]:
    found = change.dependencies
    for concern in found.concerns:
        if concern.kind != "runner" or not is_harmless_upgrade(concern.package, change, lab.runs):
            yield finding_for(concern, change)
    for toolchain in found.toolchains:
        yield from (finding_for(concern, change) for concern in toolchain.concerns)
        if toolchain.not_installed and not toolchain.awaits_consent:
            yield LOCKFILE_CHANGED.finding(
                "The change's packages could not be installed, so its tests ran with the locked ones",
                "Commit a lock file that agrees with the dependencies.",
                path=min(toolchain.files, default=None),
                detail=toolchain.not_installed,
            )
    if moved := [*found.packages, *(package for each in found.toolchains for package in each.packages)]:
        more = f" and {len(moved) - 20} more" if len(moved) > 20 else ""
        yield PACKAGES_CHANGED.finding(
            f"The tests ran with the change's packages: {', '.join(moved[:20])}{more}"
        )
    if found.not_built:
        text = "ohx could build neither side of the project, so it took the metadata from pyproject.toml."
        yield Gap(kind=PROJECT_NOT_BUILT.id, text=text, quote=found.not_built)
    fresh = found.environment.packages if found.environment else {}
    failed = any(
        r.outcome == "failed"
        for run in lab.runs
        if run.request.name
        for r in (*run.session.results, *run.session.collection)
    )
    if failed and (left_out := [name for name in found.extra if name not in fresh]):
        yield PACKAGES_CHANGED.finding(
            f"The tests ran without {', '.join(left_out[:20])}, which the venv has gained since locking",
            "If the code needs one of these, add it to the project's dependencies.",
        )


CHECK = ConcernsCheck()
