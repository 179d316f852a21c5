"""At locking, fix what each task on a repository stands for, so that later work there cannot move the trial."""

from msgspec.structs import replace

from ohx.core.codec import encode
from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.tasks import Task
from ohx.gate.public import Context, contract_at
from ohx.store.contracts import blobs_of
from ohx.trial.plan import InRepository, Plan
from ohx.trial.records import Pin
from ohx.trial.sources import Sources


def pin_all(sources: Sources, plan: Plan) -> tuple[dict[str, Pin], set[str]]:
    """Also returns the blobs that the lock must hold, so that clean-up leaves them after the task is closed."""
    pins, held = {}, set[str]()
    for name, task in plan.tasks.items():
        if not (named := task.repository):
            continue
        context = open_repository(sources, name, named)
        try:
            commit, contract = context.repository.resolve(named.commit), contract_at(context, named.commit)
            known = {rev: context.repository.resolve(rev) for rev in (*named.right, *named.wrong)}
        except SetupError as error:
            raise _of_task(name, named, error) from error
        chosen = _chosen(sources, name, named, contract)
        contract = replace(contract, terms=replace(contract.terms, tasks=(chosen,)))
        terms = context.store.put(encode(contract.terms))
        pins[name] = Pin(commit=commit, contract=contract.id, terms=terms, task=chosen.id, known=known)
        held |= {terms, *blobs_of(contract)}
    return pins, held


def open_repository(sources: Sources, name: str, named: InRepository) -> Context:
    key = f"task.{name}.repository"
    if not (folder := sources.locate(key, named.path)).is_dir():
        raise sources.bad(
            f"`{key}` names {named.path}, which is no folder", "Paths start at the plan's folder."
        )
    try:
        return Context(folder)
    except SetupError as error:
        raise _of_task(name, named, error) from error


def _of_task(name: str, named: InRepository, error: SetupError) -> SetupError:
    return SetupError(error.code, f"`task.{name}`, in {named.path}: {error.cause}", error.remedy)


def _chosen(sources: Sources, name: str, named: InRepository, contract: Contract) -> Task:
    tasks = contract.terms.tasks
    if len(found := [task for task in tasks if named.task in ("", task.id)]) == 1:
        return found[0]
    if not tasks:
        cause = f"`task.{name}.repository` has no open task for {named.commit}"
        raise sources.bad(cause, "Sign one there with `ohx contract new ... --accept`.")
    remedy = f"The open tasks are: {', '.join(task.id for task in tasks)}."
    raise sources.bad(f"`task.{name}.task` must name an open task of {named.path}", remedy)
