import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import click

from ohx.agent.endpoint import key_variable_for
from ohx.cli import options, owner
from ohx.core.codec import to_plain
from ohx.core.errors import SetupError
from ohx.core.evidence import EXIT_CODES
from ohx.formats.escape import line
from ohx.output import json
from ohx.output.progress import ProgressBar
from ohx.output.wording import count
from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.interface import Sandbox
from ohx.trial import lock as signing
from ohx.trial import run as asking
from ohx.trial.caveats import failed, missing, of_arms
from ohx.trial.history import Stale, Trial

_plan = click.argument("plan", type=click.Path(path_type=Path), default=".")


@click.group("trial")
def command() -> None:
    """Compare prompts, agents or models under a plan that was signed first.

    PLAN is a plan.toml or its folder; by default the current one.
    """


@command.command()
@_plan
@click.option(
    "--again",
    is_flag=True,
    help="Start over with a changed plan or task, or after a crash. Reports will say so.",
)
@options.as_json
@options.sandbox
def lock(plan: Path, again: bool, as_json: bool, sandbox: str) -> None:
    """Prove the checks on their known answers, and sign the plan."""
    trial = Trial(plan)
    with ProgressBar() as progress:
        history, signed = signing.lock(trial, _sandbox(sandbox), again, progress)
    locked, proofs = history.plan, history.editions[-1].proofs
    cells, checks = len(locked.cells()), sum(len(task.checks) for task in locked.tasks.values())
    sizes = [count(len(locked.arms), "arm"), count(len(locked.tasks), "task")]
    sizes += [count(checks, "hidden check")] if checks else []
    said = [
        f"{'Locked' if signed else 'Already locked'} at {history.lock.time}: {', '.join(sizes)}, {count(cells, 'cell')}."
    ]
    for task in locked.tasks:
        fared = [
            f"{'right' if p.right else 'wrong'} answer {p.passed}/{p.total}" for p in proofs if p.task == task
        ]
        if pin := history.pins.get(task):
            fared = [f"the task {pin.task} at commit {pin.commit[:10]}"]
            fared += [f"{p.path} is {'READY' if p.right else 'BLOCKED'}" for p in proofs if p.task == task]
        said.append(f"  {task}: {', '.join(fared) or 'no known answer, so its checks are unproved'}")
    for model in locked.models.values():
        server = (model.base_url or "OpenAI").partition("?")[0]
        variable = key_variable_for(model.base_url, trial.sources.key_variables.get(model.name))
        key = f"${variable} if that is set" if variable else "no key"
        said.append(f"  {model.name}: asked at {server}, with {key}")
    found = {
        "signed": signed,
        "lock": history.lock.id,
        "time": history.lock.time,
        "cells": cells,
        "proofs": proofs,
        "pins": history.pins,
    }
    _conclude(as_json, found, said, "run", plan)


@command.command()
@_plan
@click.option("--jobs", type=click.IntRange(1, 256), default=4, show_default=True, help="Cells at once.")
@click.option(
    "--substitute",
    metavar="MODEL=ID",
    multiple=True,
    help="Ask ID for this model's missing cells. It is recorded as a deviation.",
)
@click.option("--base-url", help="With --substitute: the substitute's server.")
@click.option(
    "--key-variable", metavar="NAME", help="With --substitute: the variable whose key its server gets."
)
@options.as_json
@options.sandbox
@click.pass_context
def run(
    ctx: click.Context,
    plan: Path,
    jobs: int,
    substitute: tuple[str, ...],
    base_url: str | None,
    key_variable: str | None,
    as_json: bool,
    sandbox: str,
) -> None:
    """Do the cells that have no reply yet, and grade them."""
    substitutes = {name: other for name, _, other in (each.partition("=") for each in substitute)}
    if not all(substitutes.values()) or ((base_url or key_variable) and not substitutes):
        raise SetupError("usage", "A substitute needs a model and an id.", "Write --substitute MODEL=ID.")
    trial = _locked(plan)
    try:
        with ProgressBar() as progress:
            history, before = asking.run(
                trial, _sandbox(sandbox), jobs, substitutes, base_url, key_variable, progress, owner.announce
            )
    except Stale as stale:
        click.echo(
            f"{click.style('STALE', fg='yellow', bold=True)}: {line(stale.cause)}\nNext: {stale.remedy}",
            err=True,
        )
        if as_json:
            click.echo(json.dumps({"status": "STALE", "stale": stale.cause, "next": stale.remedy}))
        ctx.exit(EXIT_CODES["STALE"])
    cells, replies = len(history.plan.cells()), len(history.answered)
    absent = [f"Missing: {of_arms(arms)}; {why}." for why, arms in missing(history, quote=False).items()]
    if not replies:
        remedy = "Check the model's key, `id` and `base_url`, then run this again. Nothing counts as failed."
        remedy += " After editing the plan, first run `ohx trial lock --again`."
        raise SetupError("model-silent", "\n".join(["No cell has a reply.", *absent]), remedy)
    said = [f"{replies:,} of {count(cells, 'cell')} have a graded reply; {replies - before:,} are new."]
    crashes = failed(history, quote=False)
    said += [f"  Failed: {of_arms(arms)}; the arm {why}." for why, arms in crashes.items()]
    if crashes:
        said.append(
            "`ohx trial report --quote` shows why. If the setup was at fault, `ohx trial lock --again` starts over."
        )
    if absent:
        said += [*(f"  {each}" for each in absent), "Another `ohx trial run` asks only for those."]
    status = "INCOMPLETE" if absent else "COMPLETE"
    found = {
        "status": status,
        "cells": cells,
        "replies": replies,
        "new": replies - before,
        "missing": cells - replies,
        "failed": sum(arms.total() for arms in crashes.values()),
    }
    _conclude(as_json, found, said, "report", plan)


@command.command()
@_plan
@click.option("--why", required=True, metavar="TEXT", help="What was wrong with the harness.")
@options.as_json
@options.sandbox
def amend(plan: Path, why: str, as_json: bool, sandbox: str) -> None:
    """Sign an edit of [grading], and regrade every arm."""
    trial = _locked(plan)
    with ProgressBar() as progress:
        history = signing.amend(trial, _sandbox(sandbox), why, progress)
    earlier, newest = history.editions[-2:]
    changes = signing.harness_changes(earlier.harness, newest.harness)
    passed: dict[str, Counter[str]] = {arm: Counter() for arm in history.plan.arms}
    for cell in history.answered:
        if before := earlier.grades.get(cell.key):
            passed[cell.arm].update(before=before.passed, after=newest.grades[cell.key].passed)
    passed = {arm: counts for arm, counts in passed.items() if counts}
    said = [f"Amended at {newest.record.time}: {'; '.join(changes)}."]
    said += [
        f"  {arm}: {n['before']:,} checks passed before, {n['after']:,} after" for arm, n in passed.items()
    ]
    found = {
        "amendment": newest.record.id,
        "changes": changes,
        "regraded": len(newest.grades),
        "passed": passed,
    }
    _conclude(as_json, found, said, "report", plan)


@command.command()
@_plan
@click.option(
    "--format",
    "form",
    type=click.Choice(("text", "markdown", "json", "html")),
    default="text",
    show_default=True,
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option("--quote", is_flag=True, help="Also show expected values, and what the arms wrote and printed.")
@options.as_json
@click.pass_context
def report(ctx: click.Context, plan: Path, form: str, out: Path | None, quote: bool, as_json: bool) -> None:
    """Check the records, and show the results. Runs nothing."""
    if as_json and form not in ("text", "json"):
        raise SetupError("usage", f"--json and --format {form} name two formats.", "Give one of them.")
    form = "json" if as_json else form
    ctx.meta["json"] = form == "json" and out is None
    trial = Trial(plan)
    history = trial.history()
    from ohx.trial import views  # Only a report needs SciPy.
    from ohx.trial.results import results

    found = results(trial, history, quote)
    text = json.dumps(to_plain(found)) if form == "json" else getattr(views, form)(found)
    if out is None:
        click.echo(text)
    else:
        owner.write(out, (click.unstyle(text) + "\n").encode(errors="backslashreplace"))
    ctx.exit(EXIT_CODES["STALE"] if found.stale else 0)


def _locked(plan: Path) -> Trial:
    trial = Trial(plan)
    trial.history()
    return trial


def _sandbox(name: str) -> Sandbox:
    if name == "none":
        raise SetupError("usage", "Replies are only ever run in a sandbox.", "Leave out `--sandbox none`.")
    return choose_sandbox(name)


def _conclude(as_json: bool, found: dict[str, Any], said: list[str], verb: str, plan: Path) -> None:
    step = f"ohx trial {verb} {shlex.quote(str(plan))}"
    click.echo(json.dumps(to_plain(found)) if as_json else "\n".join(map(line, [*said, f"Next: {step}"])))
