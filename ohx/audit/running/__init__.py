"""The checks that run the target's code: `--mutation` (SG027) and `--dynamic` (SG028)."""

import functools

from ohx.audit.model import AuditTarget, RunningCheck, RunningResult
from ohx.audit.running.results import NotRun
from ohx.core.errors import Refusal
from ohx.core.progress import Progress
from ohx.sandbox.choose import choose_sandbox

# Choosing starts a sandbox, and once is enough for all the targets.
_chosen = functools.cache(choose_sandbox)


def run_check(
    check: RunningCheck, target: AuditTarget, sandbox_name: str, progress: Progress
) -> RunningResult:
    """Run one check, or say why it cannot run, so that the rest of the audit goes on."""
    if target.kind == "repository":
        from ohx.audit.running.repository_checks import dynamic, mutation
    else:
        from ohx.audit.running.task_dynamic import dynamic
        from ohx.audit.running.task_mutation import mutation
    try:
        sandbox = _chosen(sandbox_name)
        if sandbox.name == "none":
            raise NotRun("The target's code runs only in a sandbox. Use `--sandbox auto`.")
        return (mutation if check == "mutation" else dynamic)(target, sandbox, progress)
    except NotRun as reason:
        why = str(reason)
    except Refusal as refusal:
        why = f"{refusal.cause} {refusal.remedy}"
    except OSError as error:
        why = f"The target's files could not be laid out: {error}."
    except RecursionError:
        why = "The target's folders or code are nested too deeply."
    return RunningResult(check, False, why)
