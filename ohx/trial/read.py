"""Read plan.toml and the files that it names. Every refusal names its key."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import fields, replace

from ohx.agent.endpoint import VARIABLE_NAME
from ohx.agent.policy import read_policy
from ohx.agent.scripted import Script, script_from
from ohx.core.cases import not_plain
from ohx.formats.settings import nearest
from ohx.formats.text import parse_toml
from ohx.trial.checks import read_checks
from ohx.trial.plan import Arm, Grading, InRepository, Known, Measures, Model, Plan, Price, TrialTask
from ohx.trial.sources import Sources

T = TypeVar("T", bound=Struct)
MOST_CELLS = 100_000
_TOP = ("title", "date", "seed", "runs", "measures", "grading", "model", "arm", "task")
_NAME = re.compile(r"\w[\w./:@+-]{0,99}")
_PIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*==[0-9][A-Za-z0-9.+!]*")
_WITHOUT_EFFECT = {"request": ("policy", "files"), "script": ("system", "system_file", "models")}
_OURS = ("model", "messages", "input", "instructions", "stream", "n", "background")


def read_plan(given: Path) -> tuple[Plan, Sources]:
    sources = Sources(given)
    values = parse_toml(str(sources.shown), sources.plan())
    _known_keys(sources, "", values, _TOP)
    models = {name: _model(sources, f"model.{name}", row) for name, row in _rows(sources, values, "model")}
    tasks = {name: _task(sources, f"task.{name}", row) for name, row in _rows(sources, values, "task")}
    arms = {
        name: _arm(sources, f"arm.{name}", row, models, tasks) for name, row in _rows(sources, values, "arm")
    }
    if len(arms) < 2 or not tasks:
        raise sources.bad("a trial needs two [[arm]] tables or more" if tasks else "a trial needs a [[task]]")
    simple = {key: values[key] for key in ("title", "seed", "runs") if key in values}
    plan = replace(
        _table(sources, "", simple | {"date": str(values.get("date", ""))}, Plan),
        measures=_measures(sources, values.get("measures", {}), list(arms)),
        grading=_grading(sources, values.get("grading", {})),
        models=models,
        arms=arms,
        tasks=tasks,
    )
    if plan.runs * len(tasks) * sum(len(arm.models) or 1 for arm in arms.values()) > MOST_CELLS:
        raise sources.bad(f"`runs` makes more than {MOST_CELLS:,} cells")
    sources.require_secrets_kept()
    return plan, sources


def _known_keys(sources: Sources, place: str, row: Any, valid: tuple[str, ...]) -> None:
    if not isinstance(row, dict):
        raise sources.bad(f"`{place}` must be a table")
    for key in row:
        if key in valid:
            continue
        remedy = f"The nearest valid key is `{nearest(key, valid)}`."
        if key in ("grading", *Grading.__struct_fields__):
            remedy = "Grading is the same for all arms and tasks: it goes under [grading]."
        elif key in _TOP[:4]:
            remedy = f"`{key}` goes at the top, above the first table."
        raise sources.bad(f"`{f'{place}.{key}'.lstrip('.')}` is unknown", remedy)


def _table(sources: Sources, place: str, row: Any, kind: type[T], apart: tuple[str, ...] = ()) -> T:
    """Converts a table key by key, to name the bad one. The caller itself reads the keys in `apart`."""
    _known_keys(sources, place, row, (*kind.__struct_fields__, *apart))
    values = {}
    for field in fields(kind):
        key = f"{place}.{field.name}".lstrip(".")
        if field.name in row and field.name not in apart:
            try:
                values[field.name] = msgspec.convert(row[field.name], field.type)
            except msgspec.ValidationError as error:
                why = str(error).partition(" - at ")[0]
                if get_origin(field.type) is Literal:
                    why = f"it must be one of {', '.join(get_args(field.type))}"
                raise sources.bad(f"`{key}` cannot be {str(row[field.name])[:60]!r}: {why}") from error
        elif field.required:
            raise sources.bad(f"`{key}` is missing")
    return kind(**values)


def _rows(sources: Sources, values: dict[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    rows, seen = values.get(key, []), set()
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise sources.bad(f"each `{key}` needs a heading with double brackets, [[{key}]]")
    for number, row in enumerate(rows, 1):
        name = row.get("name")
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise sources.bad(
                f"`{key}.name` of [[{key}]] number {number} must be a short name without spaces"
            )
        if name in seen:
            raise sources.bad(f"`{key}.name` is {name} twice")
        seen.add(name)
        yield name, row


def _with_text(sources: Sources, place: str, row: dict[str, Any], key: str) -> dict[str, Any]:
    """Fills in `KEY` from the file that `KEY_file` names."""
    if f"{key}_file" not in row:
        return row
    if key in row:
        raise sources.bad(f"`{place}` has both `{key}` and `{key}_file`")
    return row | {key: sources.text(f"{place}.{key}_file", row[f"{key}_file"])}


def _measures(sources: Sources, row: Any, arms: list[str]) -> Measures:
    measures = _table(sources, "measures", row, Measures)
    if measures.baseline and measures.baseline not in arms:
        raise sources.bad(f"`measures.baseline` must be one of {', '.join(arms)}")
    if not all(map(str.strip, measures.disclosures)):
        raise sources.bad("`measures.disclosures` has an empty phrase")
    return replace(measures, baseline=measures.baseline or arms[0])


def _grading(sources: Sources, row: Any) -> Grading:
    grading = _table(sources, "grading", row, Grading)
    pins = sorted({pin.replace(" ", "") for pin in grading.packages})
    if loose := [pin for pin in pins if not _PIN.fullmatch(pin)]:
        raise sources.bad(
            f"`grading.packages` has {loose[0]!r}, which is not a pin", "Write it as name==1.2.3."
        )
    return replace(grading, packages=tuple(pins))


def _model(sources: Sources, place: str, row: dict[str, Any]) -> Model:
    model = _table(sources, place, row, Model, ("price",))
    if why := not_plain(model.options):
        raise sources.bad(f"`{place}.options` {why}")
    if taken := [key for key in _OURS if key in model.options]:
        raise sources.bad(f"`{place}.options.{taken[0]}` is for ohx to set", "Remove it.")
    if model.base_url is not None and not re.fullmatch(r"https?://[^\s/@]+(/[!-~]*)?", model.base_url):
        remedy = "Write it as http://localhost:8000/v1. A key goes in the variable that `key_variable` names."
        raise sources.bad(f"`{place}.base_url` must be an http or https URL without a password", remedy)
    if not VARIABLE_NAME.fullmatch(model.key_variable):
        raise sources.bad(f"`{place}.key_variable` must be the name of a variable, not the key")
    if "key_variable" in row:
        sources.key_variables[model.name] = model.key_variable
    price = _table(sources, f"{place}.price", row["price"], Price) if "price" in row else None
    return replace(model, id=model.id or model.name, price=price)


def _task(sources: Sources, place: str, row: dict[str, Any]) -> TrialTask:
    if "repository" in row:
        return _repository_task(sources, place, row)
    if stray := [key for key in ("task", "commit") if key in row]:
        raise sources.bad(f"`{place}.{stray[0]}` needs a `repository`")
    apart = ("prompt_file", "checks", "files", "right", "wrong")
    task = _table(sources, place, _with_text(sources, place, row, "prompt"), TrialTask, apart)
    if not task.prompt.strip() or "\0" in task.prompt:
        raise sources.bad(f"`{place}.prompt` is empty, or not text")
    if "checks" not in row:
        raise sources.bad(
            f"`{place}.checks` is missing", "Name a file of checks, or a `repository` with an ohx task."
        )
    answer = task.answer or ("solution.py" if task.language == "python" else "solution.js")
    if {"", ".", ".."} & set(answer.split("/")) or "\0" in answer:
        raise sources.bad(f"`{place}.answer` must be a plain path inside the task's files")

    def known(key: str) -> tuple[Known, ...]:
        names = given if isinstance(given := row.get(key, []), list) else [given]
        return tuple(
            Known(name, sources.text(f"{place}.{key}", name, private=True, secret=key == "right"))
            for name in names
        )

    content = sources.read(f"{place}.checks", row["checks"], secret=True)
    return replace(
        task,
        answer=answer,
        checks=read_checks(row["checks"], content, task),
        files=sources.folder(f"{place}.files", row["files"]) if "files" in row else {},
        right=known("right"),
        wrong=known("wrong"),
    )


def _repository_task(sources: Sources, place: str, row: dict[str, Any]) -> TrialTask:
    """Does not open the repository, so that a report outlives it."""
    if stray := [key for key in ("checks", "files", "language", "script", "answer", "risky") if key in row]:
        raise sources.bad(f"`{place}.{stray[0]}` has no effect on a task with a `repository`", "Remove it.")
    keys = ("task", "commit", "right", "wrong")
    _known_keys(sources, place, row, ("name", "prompt", "prompt_file", "repository", *keys))
    sources.locate(f"{place}.repository", row["repository"])
    named = {key: row[key] for key in keys if key in row} | {"path": row["repository"]}
    named |= {key: [row[key]] for key in ("right", "wrong") if isinstance(row.get(key), str)}
    prompt = _with_text(sources, place, row, "prompt").get("prompt", "")
    if not isinstance(prompt, str) or "\0" in prompt:
        raise sources.bad(f"`{place}.prompt` is not text")
    return TrialTask(name=row["name"], prompt=prompt, repository=_table(sources, place, named, InRepository))


def _check_command_keys(sources: Sources, place: str, row: dict[str, Any], arm: Arm) -> None:
    if not arm.command and (stray := [key for key in ("outage_status", "cost_pattern") if key in row]):
        raise sources.bad(f"`{place}.{stray[0]}` is only for a `command`", "Remove it.")
    if isinstance(arm.cost_pattern, str):
        remedy = "Write a regular expression with one group around the number, as in 'cost: ([0-9.]+)'."
        try:
            groups = re.compile(arm.cost_pattern).groups
        except (re.error, OverflowError, RecursionError) as error:
            raise sources.bad(f"`{place}.cost_pattern` is malformed ({error})", remedy) from error
        if groups != 1:
            raise sources.bad(f"`{place}.cost_pattern` has {groups} groups", remedy)


def _arm(
    sources: Sources, place: str, row: dict[str, Any], models: dict[str, Model], tasks: dict[str, TrialTask]
) -> Arm:
    apart = ("system_file", "script", "policy", "files")
    arm = _table(sources, place, _with_text(sources, place, row, "system"), Arm, apart)
    if len(kinds := [key for key in ("script", "command", "agent") if row.get(key, False) is not False]) > 1:
        raise sources.bad(f"`{place}` has both `{kinds[0]}` and `{kinds[1]}`")
    if "command" in row and not (
        arm.command and arm.command[0] and "\0" not in "".join((*arm.command, arm.system))
    ):
        raise sources.bad(f"`{place}.command` must be a program and its arguments")
    if "script" in row:
        arm = replace(arm, script=_scripts(sources, f"{place}.script", row["script"], tasks))
    useless = _WITHOUT_EFFECT.get(arm.kind, ())
    if stray := [key for key in useless if key in row]:
        raise sources.bad(f"`{place}.{stray[0]}` has no effect on a {arm.kind}", "Remove it.")
    _check_command_keys(sources, place, row, arm)
    if arm.kind == "request" and (there := [task.name for task in tasks.values() if task.repository]):
        cause = f"`{place}` is a single request, which cannot work in the repository of `task.{there[0]}`"
        raise sources.bad(cause, "Give the arm `agent = true`, a `command` or a `script`.")
    if arm.command and not any("{prompt}" in word for word in arm.command):
        raise sources.bad(f"`{place}.command` is never told its task", "Put {prompt} among its arguments.")
    if arm.kind in ("request", "agent") or any("{model}" in word for word in arm.command):
        arm = replace(arm, models=tuple(sorted(set(arm.models or models))))
        if not arm.models:
            raise sources.bad(f"`{place}` needs a [[model]] to ask, or a `script` or `command`")
    if unknown := [name for name in arm.models if name not in models]:
        raise sources.bad(f"`{place}.models` names {unknown[0]}, which is no [[model]]")
    if "policy" in row:
        content = sources.read(f"{place}.policy", row["policy"])
        arm = replace(arm, policy=read_policy(row["policy"], content))
    return replace(arm, files=sources.folder(f"{place}.files", row["files"]) if "files" in row else {})


def _scripts(sources: Sources, key: str, name: Any, tasks: dict[str, TrialTask]) -> dict[str, Script]:
    """The file holds one script for all tasks, or a table for each."""
    values = parse_toml(str(name), sources.read(key, name, private=True))
    if not any(isinstance(value, dict) for value in values.values()):
        return dict.fromkeys(tasks, script_from(name, values))
    if odd := [
        task for task in (*tasks, *values) if task not in tasks or not isinstance(values.get(task), dict)
    ]:
        raise sources.bad(f"`{key}`: {name} needs a table for each task and no other, but see `{odd[0]}`")
    return {task: script_from(f"{name} [{task}]", values[task]) for task in tasks}
