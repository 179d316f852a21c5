"""Write the schemas that follow from ohx's own types: `uv run python store/make_schemas.py`."""

import json
from pathlib import Path

import msgspec

from ohx.model.contract import Suite, Terms
from ohx.model.evidence import Evidence

FOLDER = Path(__file__).parent / "schemas"
TYPES = {"contract": Terms, "evidence": Evidence, "suite": Suite}


def render(name: str) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | msgspec.json.schema(TYPES[name]), indent=2) + "\n"


if __name__ == "__main__":
    for name in TYPES:
        (FOLDER / f"{name}.schema.json").write_text(render(name))
