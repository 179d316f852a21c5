"""Name the file or folder that failing tests asked for, and that this machine has but the sandbox has not.

It only explains a failure. It never opens what it names, and changes no verdict.
"""

import json
import os
import shlex
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from ohx.core import rules
from ohx.core.change import Change
from ohx.core.contract import Layout
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.core.hints import Hint, Setting
from ohx.core.paths import ancestors, is_below, name, parent
from ohx.core.runs import Purpose, Side
from ohx.gate.asked import Asked, asked_by, in_ledgers, interruptions, not_passed
from ohx.gate.lent import absent_loans, lent_findings
from ohx.gate.tox_files import untracked_variable_files
from ohx.git.ignored import ignoring_rule
from ohx.git.limits import is_safe_name
from ohx.git.repository import Repository
from ohx.lab.jobs import Launcher
from ohx.lab.lending import loans_of
from ohx.lab.loans import why_closed
from ohx.lab.sandboxed import SandboxLab
from ohx.sandbox.view import SYSTEM, real
from ohx.store.store import Store
from ohx.suites.suite import Locking
from ohx.suites.trees import change_tree, is_cache

_MOST = 5


class Absence(Struct, frozen=True):
    path: str
    cause: str
    remedy: str
    is_named: bool  # by a failure, and not only by the ledger
    setting: Setting | None


def absences_at_locking(locking: Locking, lab: SandboxLab) -> list[Hint]:
    runs = [run for run in lab.runs if run.request.purpose is Purpose.BASELINE]
    results, stops = not_passed(runs), interruptions(runs)
    said = list(map(Hint, absent_loans(loans_of(lab.launcher))))
    if not results and not stops:
        return said
    said += untracked_variable_files(locking, lab.launcher.repository)
    text = "\n".join(dict.fromkeys([*stops, *(result.text for result in results)]))
    asked = asked_by(runs, text, locking.layout, str(lab.launcher.repository))
    found = _absences(asked, locking.tree, locking.layout, lab)
    if not stops and all(result.outcome == "skipped" for result in results):
        # Most skips have other reasons, so the skipped test must speak of the path.
        files = {result.file for result in results}
        text += "".join(locking.read(file).decode(errors="replace") for file in files) if found else ""
        found = [each for each in found if each.is_named or name(each.path) in text]
    return [*said, *(Hint(f"{each.cause}. {each.remedy}", each.setting) for each in found[:_MOST])]


@contextmanager
def explaining_absences(locking: Locking, lab: SandboxLab) -> Iterator[None]:
    """A conftest.py that misses its file ends the run, and locking is then refused."""
    try:
        yield
    except SetupError as error:
        if interruptions(lab.runs) and (causes := absences_at_locking(locking, lab)):
            error.remedy = "\n".join([*(hint.text for hint in causes), f"Otherwise: {error.remedy}"])
        raise


def absences_in_verification(change: Change, lab: SandboxLab, store: Store) -> list[Finding]:
    launcher, contract = lab.launcher, change.contract
    findings = list(lent_findings(change, loans_of(launcher), lab.runs, store, launcher.repository))
    runs = [r for r in lab.runs if r.request.purpose is Purpose.VERDICT and r.request.side is Side.CHANGE]
    known = {entry.test for baseline in contract.baselines.values() for entry in baseline.unprotected}
    texts = [*interruptions(runs), *(result.text for result in not_passed(runs) if result.id not in known)]
    if not texts:
        return findings
    layout = contract.terms.layout
    asked = asked_by(runs, "\n".join(dict.fromkeys(texts)), layout, str(launcher.repository))
    # The tests passed without what the base asks for too, such as an optional `.env`.
    usual = in_ledgers(run for run in lab.runs if run.request.side is Side.BASE).seen.union(
        *(baseline.footprint.touched for baseline in contract.baselines.values() if baseline.footprint),
        (key.partition(" ")[2] for key in contract.inventory.usual_attempts),
    )
    asked = Asked(asked.seen - usual, asked.written, asked.secret, asked.named, asked.modules)
    tree = {*change.base_files, *change_tree(change, lab.built(Side.CHANGE).files)}
    found = _absences(asked, tree, layout, lab)[:_MOST]
    return [*findings, *(rules.FILE_ABSENT.finding(each.cause, each.remedy) for each in found)]


def _absences(asked: Asked, tree: Collection[str], layout: Layout, lab: SandboxLab) -> list[Absence]:
    """The likeliest come first."""
    launcher = lab.launcher
    repository = Repository.open(launcher.repository)
    places = (*SYSTEM, *map(Path, launcher.environment.readable), *launcher.readable, *lab.shown)
    shown = {real(place) for place in (*places, *(loan.path for loan in loans_of(launcher)))}

    def is_shown(path: Path) -> bool:
        return not shown.isdisjoint((path, *path.parents))

    printable = {path for path in asked.paths if path.isprintable() and len(path) < 1000}
    outside = {path for path in printable if path.startswith(("/", "~/"))}
    inside = {path for path in printable - outside if all(map(is_safe_name, path.split("/")))}
    inside = {path for path in inside.difference(tree) if not is_shown(repository.top / path)}
    found = [
        *_ignored(inside, asked, tree, layout.folder, lab, repository),
        *_hidden(outside, asked, is_shown, shown, launcher, repository),
    ]
    return sorted(found, key=lambda each: (not each.is_named, each.path))


def _ignored(
    paths: Collection[str],
    asked: Asked,
    tree: Collection[str],
    folder: str,
    lab: SandboxLab,
    repository: Repository,
) -> Iterator[Absence]:
    launcher = lab.launcher
    top, lent = repository.top, [loan.path for loan in loans_of(launcher)]
    # The run also has the folders that lead to what is lent.
    there = (*tree, *(path.relative_to(top).as_posix() for path in lent if path.is_relative_to(top)))
    present = {above for path in there for above in ancestors(path)}
    groups: dict[str, list[str]] = {}
    for path in sorted(paths):
        # What the run lacks is the first step of the path that its tree does not have.
        if path not in present and not is_cache(path):
            groups.setdefault(next(p for p in reversed(ancestors(path)) if p not in present), []).append(path)
    for missing, below in groups.items():
        is_named = not (asked.named | asked.modules).isdisjoint(below)
        if (missing in asked.written and not is_named) or not os.path.lexists(top / missing):
            continue  # The run made it for itself, or the checkout lacks it too.
        read = [path for path in below if os.path.lexists(top / path) and path not in asked.written]
        files = [path for path in read if path != missing] or read
        path = os.path.commonpath(files) if files else missing
        if not (files or asked.written.intersection(below)) or not (rule := ignoring_rule(repository, path)):
            continue
        here = os.path.relpath(path, folder or ".")
        is_needed_empty = not files or _is_empty(top / path) or (read == [missing] and below != read)
        is_module = not asked.modules.isdisjoint(files)
        setting = None
        if not lab.reserved.isdisjoint(path.split("/")):
            # No run takes a committed package.
            remedy = "Runs get only the packages of a lock file. Add it to one, and commit that."
        elif is_module and (top / path).is_dir():
            # `git add -f` would take the package's bytecode too, and miss its later files.
            remedy = f"To have git track it, add the line `!{name(path)}/` after that one."
        elif is_module:
            remedy = f"Track it with `git add -f {shlex.quote(here)}`, or mend that line."
        elif is_needed_empty and (top / path).is_dir():
            build = " && ".join(filter(None, [f"mkdir -p {shlex.quote(here)}", launcher.settings.build]))
            remedy = f"To make that folder for each run, the owner sets `build = {_toml(build)}` in ohx.toml."
            setting = Setting("build", value=_toml(build))
        else:
            setting = Setting("lend", (*launcher.settings.lend, here))
            remedy = f"Commit it if it is no secret. Otherwise the owner {_sets(setting)}."
        cause = f"Tests that do not pass may need {path}, which git ignores ({rule}), so the run had no copy"
        yield Absence(path, cause, remedy, is_named, setting)


def _hidden(
    paths: Collection[str],
    asked: Asked,
    is_shown: Callable[[Path], bool],
    shown: Collection[Path],
    launcher: Launcher,
    repository: Repository,
) -> Iterator[Absence]:
    def may_lend(path: str) -> bool:
        place = Path(os.path.expanduser(path))
        return not (
            any(is_below(secret, path) or is_below(path, secret) for secret in asked.secret)
            # Resolving a path that the run may read looks at each folder on the way.
            or any(real(place) in each.parents for each in shown)
            or is_shown(real(place))
            or why_closed(place, repository, launcher.hidden[0])
        )

    settings = launcher.settings
    given = [*settings.env.values(), *(os.environ.get(variable, "") for variable in settings.pass_env)]
    groups: dict[str, list[str]] = {}
    for path in sorted(paths):
        # Every tool looks for its settings in these, and does without them.
        is_optional = parent(path) == "~" or is_below(path, "~/.config")
        if (path in asked.named or not is_optional) and _is_public(path, asked) and may_lend(path):
            # A cache is lent whole: the folder that a variable names, or a program's own in ~/.cache.
            caches = (p for p in ancestors(path) if p and (p in given or parent(p) == "~/.cache"))
            groups.setdefault(next(filter(may_lend, caches), path), []).append(path)
    for path, below in groups.items():
        if any(other != path and is_below(other, path) for other in groups):
            continue  # The run only passed through this folder.
        is_named = not asked.named.isdisjoint(below)
        if is_named or not asked.written.issuperset(below):
            cause = f"Tests that do not pass may need {path}, which the sandbox hides"
            setting = Setting("lend", (*settings.lend, path))
            remedy = f"To show it read-only, the owner {_sets(setting)}."
            yield Absence(path, cause, remedy, is_named, setting)


def _is_public(path: str, asked: Asked) -> bool:
    """Whether it is a file or a folder here. Only a ledger can tell that a private one is no key."""
    try:
        mode = os.stat(os.path.expanduser(path)).st_mode
    except OSError:
        return False
    return (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and (path in asked.seen or bool(mode & stat.S_IROTH))


def _is_empty(folder: Path) -> bool:
    try:
        return not os.listdir(folder)
    except OSError:
        return False


def _sets(setting: Setting) -> str:
    return f"sets `{setting.key} = {_toml(setting.entries)}` in ohx.toml"


def _toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
