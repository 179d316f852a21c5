"""The checks that run the target's code: `--mutation` (SG027) and `--dynamic` (SG028)."""

from collections.abc import Callable

from ohx.audit.model import Target, Trial
from ohx.audit.running.results import Check, NotRun
from ohx.core.errors import Refusal
from ohx.core.progress import Progress
from ohx.sandbox.interface import Sandbox


def try_mutation(target: Target, sandbox: Sandbox, progress: Progress) -> Trial:
    if target.kind == "repository":
        from ohx.audit.running.repository_checks import mutation
    else:
        from ohx.audit.running.task_mutation import mutation
    return _or_why_not("mutation", sandbox, lambda: mutation(target, sandbox, progress))


def try_dynamic(target: Target, sandbox: Sandbox, progress: Progress) -> Trial:
    if target.kind == "repository":
        from ohx.audit.running.repository_checks import dynamic
    else:
        from ohx.audit.running.task_dynamic import dynamic
    return _or_why_not("dynamic", sandbox, lambda: dynamic(target, sandbox, progress))


def _or_why_not(check: Check, sandbox: Sandbox, run: Callable[[], Trial]) -> Trial:
    if sandbox.name == "none":
        return Trial(check, False, "The target's code runs only in a sandbox. Use `--sandbox auto`.")
    try:
        return run()
    except NotRun as reason:
        return Trial(check, False, str(reason))
    except Refusal as refusal:
        return Trial(check, False, f"{refusal.cause} {refusal.remedy}")
    except OSError as error:
        return Trial(check, False, f"The target's files could not be laid out: {error}.")
    except RecursionError:
        return Trial(check, False, "The target's folders or code are nested too deeply.")
