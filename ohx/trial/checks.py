"""Read a task's hidden checks: black-box cases in the format of docs/tasks.md, and checks written as code."""

import re
from typing import Any

from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.tasks import Case
from ohx.formats.cases import MAX_CASES, case_from, read_rows
from ohx.trial.plan import HiddenCheck, TrialTask

_FUNCTION = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


def read_checks(path: str, content: bytes, task: TrialTask) -> tuple[HiddenCheck, ...]:
    checks = []
    for place, row in read_rows(path, content):
        if not isinstance(row, dict):
            raise _bad(path, place, "a check must be an object with keys")
        if "command" in row:
            raise _bad(path, place, "`command` has no place in a trial; give the task `script = true`")
        checks.append(_of_script(path, place, row) if task.script else _of_function(path, place, row, task))
    if not 0 < len(checks) <= MAX_CASES:
        raise SetupError(
            "plan-broken", f"{path} must hold 1 to {MAX_CASES:,} checks.", "Give each a [[case]] heading."
        )
    return tuple(checks)


def _bad(path: str, place: str, cause: str) -> SetupError:
    return SetupError("plan-broken", f"{path}, {place}: {cause}.", "Mend it; docs/trial.md gives the format.")


def _of_script(path: str, place: str, row: dict[str, Any]) -> HiddenCheck:
    if stray := row.keys() & {"function", "code"}:
        raise _bad(path, place, f"the task is a script, so its checks have `stdin` and no `{min(stray)}`")
    words = row.get("args", [])
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise _bad(path, place, "a script's `args` must be a list of text")
    given = {key: value for key, value in row.items() if key != "args"}
    case = case_from(path, place, given | {"command": ["script", *words]})
    named = row.keys() & {"name", "id"} or not case.stdin
    return HiddenCheck(case if named else replace(case, name=f"{case.name} < {case.stdin[:80]!r}"))


def _of_function(path: str, place: str, row: dict[str, Any], task: TrialTask) -> HiddenCheck:
    function, code = row.get("function"), row.get("code")
    if not isinstance(function, str) or not _FUNCTION.fullmatch(function):
        raise _bad(path, place, "`function` must name the function or class that the answer is to define")
    if code is None:
        if row.get("kwargs") and task.language != "python":
            raise _bad(path, place, "JavaScript has no `kwargs`")
        return HiddenCheck(case_from(path, place, row | {"function": f"answer:{function}"}))
    if stray := row.keys() - {"function", "code", "name"}:
        raise _bad(path, place, f"a check with `code` has no `{min(stray)}`")
    if not isinstance(code, str) or not code.strip():
        raise _bad(path, place, "`code` must be text")
    if task.language == "python":
        try:
            compile(code, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise _bad(path, place, f"`code` is not Python ({error})") from error
    return HiddenCheck(Case(name=str(row.get("name", place)), function=f"answer:{function}"), code)
