"""Do the cells that have no reply yet, then grade them."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from ohx.agent.endpoint import Unavailable
from ohx.core.errors import SetupError
from ohx.core.progress import Progress
from ohx.sandbox.interface import Sandbox
from ohx.trial import agents, requests
from ohx.trial.history import Stale, Trial, TrialHistory
from ohx.trial.lock import catch_up, harness_changes
from ohx.trial.plan import Cell, Model
from ohx.trial.pool import work_through
from ohx.trial.records import ABANDONED, CellAttempt
from ohx.trial.regrade import grader_for, out_of_sight
from ohx.trial.runtimes import Grader
from ohx.trial.workplaces import Checkout, PlainFolder, Workplace

# Cells in a row that find a model unavailable, after which this run leaves it alone.
_PATIENCE = 3
_SMALLEST_BATCH = 100


def run(
    trial: Trial,
    sandbox: Sandbox,
    jobs: int,
    substitutes: Mapping[str, str],
    base_url: str | None,
    key_variable: str | None,
    progress: Progress,
    announce: Callable[[str], None],
) -> tuple[TrialHistory, int]:
    """Returns the history afterwards, and how many replies had been stored before."""
    with trial.alone():
        history = trial.history()
        if stale := trial.staleness(history):
            raise stale
        plan = history.plan
        grader = grader_for(trial, sandbox, plan, plan.grading, history.pins)
        if changed := harness_changes(history.editions[-1].harness, grader.harness):
            cause = f"The grader changed after it was signed: {'; '.join(changed)}."
            remedy = "Put it back; or run `ohx trial amend --why TEXT`, which regrades the stored replies, and then this."
            raise Stale(cause, remedy)
        models, keys = _substituted(history, substitutes, base_url), dict(trial.sources.key_variables)
        for name in substitutes:
            if key_variable:
                keys[name] = key_variable
            elif models[name].base_url != plan.models[name].base_url:
                keys.pop(name, None)  # It was named for the plan's server.
        _Asking(trial, history, grader, models, keys).go(jobs, progress, announce)
        return catch_up(trial, grader, progress), len(history.answered)


def _substituted(
    history: TrialHistory, substitutes: Mapping[str, str], base_url: str | None
) -> dict[str, Model]:
    models = dict(history.plan.models)
    for name, other in substitutes.items():
        if name not in models:
            remedy = f"The plan's models are: {', '.join(models) or 'none'}."
            raise SetupError("usage", f"--substitute names {name}, which is no model of the plan.", remedy)
        models[name] = replace(models[name], id=other, base_url=base_url or models[name].base_url)
    return models


class _Asking:
    def __init__(
        self,
        trial: Trial,
        history: TrialHistory,
        grader: Grader,
        models: dict[str, Model],
        keys: Mapping[str, str],
    ) -> None:
        """Whatever can be refused is refused here, before the first request."""
        self._trial, self._history, self._sandbox, self._models = trial, history, grader.sandbox, models
        self._plan = plan = history.plan
        self._cells = [cell for cell in plan.cells() if cell not in history.answered]
        self._ending = threading.Event()
        asked = {cell.model for cell in self._cells if plan.arms[cell.arm].kind in ("request", "agent")}
        self._endpoints = {
            name: requests.Provider(models[name].base_url, self._wait, keys.get(name))
            for name in sorted(asked)
        }
        hidden, folder = out_of_sight(trial), trial.sources.path.parent
        self._places: dict[tuple[str, str], Workplace] = {}
        for name, task in sorted({(cell.arm, cell.task) for cell in self._cells}):
            if (arm := plan.arms[name]).kind == "request":
                continue
            self._places[name, task] = (
                Checkout(grader.repositories[task], arm, folder, hidden)
                if task in grader.repositories
                else PlainFolder(trial.store, plan.tasks[task], arm, folder, hidden)
            )

    def go(self, jobs: int, progress: Progress, announce: Callable[[str], None]) -> None:
        silent: Counter[tuple[str, str]] = Counter()
        under_way: set[Cell] = set()
        done = batch_ends = len(self._history.answered)
        total = done + len(self._cells)

        def cells() -> Iterator[Cell]:
            for cell in self._cells:
                if silent[self._provider(cell)] < _PATIENCE:
                    under_way.add(cell)
                    yield cell

        def take(cell: Cell, result: requests.CellOutcome) -> None:
            nonlocal done, batch_ends
            under_way.discard(cell)
            provider = self._provider(cell)
            silent[provider] = silent[provider] + 1 if result.unavailable else 0
            progress("Asking", done := done + 1, total)
            # Appending reads the whole chain. With batches that double, all appends together stay linear.
            if done >= batch_ends + max(_SMALLEST_BATCH, batch_ends):
                self._trial.chain_what_is_kept(self._plan, but=under_way)
                batch_ends = done

        def interrupted() -> None:
            self._ending.set()
            announce(
                "Waiting for the cells under way, so that none is paid for twice. Ctrl-C again gives them up."
            )

        progress("Asking", done, total)
        try:
            work_through(cells(), self._do, take, jobs, interrupted)
            progress("Asking", total, total)
        finally:
            self._trial.chain_what_is_kept(self._plan, but=under_way)

    def _provider(self, cell: Cell) -> tuple[str, str]:
        """A command has a provider of its own, whose outage must not hold up the other arms."""
        arm = self._plan.arms[cell.arm]
        return cell.model, arm.name if arm.kind in ("command", "script") else ""

    def _do(self, cell: Cell) -> requests.CellOutcome:
        trial, plan = self._trial, self._plan
        arm, task, model = plan.arms[cell.arm], plan.tasks[cell.task], self._models.get(cell.model)
        endpoint = self._endpoints[cell.model] if arm.kind in ("request", "agent") else None
        substitute = ""
        if model and model != plan.models[cell.model]:
            substitute = model.id + (f" at {endpoint.address}" if endpoint else "")
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        begun = CellAttempt(
            lock=self._history.lock.id, cell=cell, time=now, missing=ABANDONED, substitute=substitute
        )
        trial.keep(begun)  # So that no request goes unrecorded, and none is made if the store is full.
        if model and endpoint and arm.kind == "request":
            result = requests.ask(trial.store, endpoint, model, arm, task, begun)
        else:
            place = self._places[arm.name, task.name]
            player = agents.player_of(arm, task.name, place.prompt, model, endpoint)
            result = agents.play(trial.store, self._sandbox, place, arm, player, begun)
        trial.keep(result.attempt, result.blobs)
        return result

    def _wait(self, seconds: float) -> None:
        if self._ending.wait(seconds):
            raise Unavailable("the run was interrupted while it waited to try again")
