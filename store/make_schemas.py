"""Write the schemas that follow from ohx's own types: `uv run python store/make_schemas.py`."""

import json
from pathlib import Path

import msgspec

from ohx.agent.record import Supervised, Trace
from ohx.core.binding import Binding, ProjectName
from ohx.core.contract import Followed, Inventory, Terms
from ohx.core.evidence import Evidence
from ohx.store.pending import PendingTry
from ohx.trial import records as trial
from ohx.trial.plan import Plan
from ohx.trust.bundle import Contents
from ohx.trust.portable import Statement

FOLDER = Path(__file__).parent / "schemas"


class Approval(msgspec.Struct):
    """The body of an `approval` record."""

    contract: str
    lost: tuple[str, ...]
    lifts: tuple[str, ...] | None = None
    project: ProjectName | None = None
    binding: Binding | None = None


TYPES = {
    "contract": Terms,
    "evidence": Evidence,
    "main": Followed,
    "suite": Inventory,
    "approval": Approval,
    "portable-approval": Statement,
    "bundle": Contents,
    "run": Supervised,
    "trace": Trace,
    "pending": PendingTry,
    "trial-plan": trial.Locked,
    "trial-amendment": trial.Amendment,
    "trial-replies": trial.Replies,
    "trial-grades": trial.Grades,
    "trial-design": Plan,
    "trial-reply": trial.Reply,
    "trial-marks": dict[str, trial.Grade],
}
# Signing adds it to the terms.
SIGNERS = {"type": "string", "description": "The text of the locked tree's `.ohx/allowed_signers`."}
VARIABLES = {
    "type": "string",
    "description": "In a base's contract, a keyed digest of the variables of `pass_env`.",
}


def render(name: str) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schema = msgspec.json.schema(TYPES[name])
    if name == "contract":
        schema["$defs"]["Terms"]["properties"]["signers"] = SIGNERS
        schema["$defs"]["Terms"]["properties"]["variables"] = VARIABLES
    return json.dumps(dialect | schema, indent=2) + "\n"


if __name__ == "__main__":
    for name in TYPES:
        (FOLDER / f"{name}.schema.json").write_text(render(name))
