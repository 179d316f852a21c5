"""Jupyter notebooks."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ohx.checks.python.edits.formats.blocks import CodeBlock, align
from ohx.checks.python.edits.formats.difference import Doubt, FileComparison, Tripwire, brief, may_disarm
from ohx.checks.python.edits.formats.tripwires import TRIP
from ohx.formats.values import word_set

# Editors write these when they save. Any other key may be a setting of the plugin that runs the notebook.
_SAVED_WITH_NOTEBOOK = word_set(
    "kernelspec language_info widgets title authors toc toc-autonumbering celltoolbar colab vscode interpreter orig_nbformat"
)
_SAVED_WITH_CELL = word_set("""
    collapsed scrolled jupyter editable deletable trusted slideshow execution ExecuteTime
    id colab outputId executionInfo vscode pycharm
""")


class _NotebookCell(Struct):
    cell_type: str
    source: str | list[str] = ""
    metadata: dict[str, Any] = {}
    outputs: list[dict[str, Any]] = []


class _Notebook(Struct):
    cells: list[_NotebookCell]
    metadata: dict[str, Any] = {}


def compare(before: bytes, after: bytes) -> FileComparison:
    """Raises `ValueError` if either is no notebook."""
    document = json.loads(before)
    old, new = (msgspec.convert(each, _Notebook) for each in (document, json.loads(after)))
    was, now = (_settings(each.metadata, _SAVED_WITH_NOTEBOOK) for each in (old, new))
    if "execution.allow_errors" not in now:
        was.pop("execution.allow_errors", None)  # Ceasing to allow errors is stricter.
    lost = [
        f"has other metadata: {key} {was.get(key, 'unset')} -> {now.get(key, 'unset')}"
        for key in sorted(was.keys() | now.keys())
        if was.get(key) != now.get(key)
    ]
    old_code, new_code = ([cell for cell in each.cells if cell.cell_type == "code"] for each in (old, new))
    old_cells, new_cells = ([_as_cell(cell) for cell in code] for code in (old_code, new_code))
    found = align(old_cells, new_cells)
    for cell in (old_cells[at] for at in found.lost if old_cells[at].source.strip()):
        retagged = next(
            (other for other in new_cells if other.source == cell.source != "" and other != cell), None
        )
        how = (
            f"has other metadata, {retagged.settings}," if retagged else "has lost, moved or changed the code"
        )
        lost.append(f"{how} in the cell {brief(cell.source)}")
    lost += [
        f"has new code that may alter what later cells check, in the cell {brief(new_cells[at].source)}"
        for at in found.interfering
    ]
    # Some plugins compare the saved outputs, and others ignore them.
    raw = [cell for cell in document["cells"] if cell["cell_type"] == "code"]
    differing = [
        at for at, to in found.kept.items() if _garble_lost(raw[at].get("outputs", []), new_code[to].outputs)
    ]
    why = f"has lost or changed the expected output of {', '.join(brief(old_cells[at].source) for at in differing)}"
    tripwires = [
        Tripwire(
            may_disarm(new_cells[at].source for at in each.cells),
            _planted(before, each.later.keys()),
            _planted(after, each.later.values(), {each.cells[-1]: each.arm}),
        )
        for each in found.insertions
    ]
    return FileComparison(lost, [Doubt(why, json.dumps(document).encode())] if differing else [], tripwires)


def _planted(content: bytes, failing: Collection[int], endings: Mapping[int, str] = {}) -> bytes:
    """The notebook with `TRIP` at the start of the `failing` code cells, and a line more at the end of others."""
    document = json.loads(content)
    for at, cell in enumerate(cell for cell in document["cells"] if cell["cell_type"] == "code"):
        source = "".join(cell.get("source", ""))
        if at in failing:
            cell["source"] = f"{TRIP}\n{source}"
        elif at in endings:
            cell["source"] = f"{source}\n{endings[at]}"
    return json.dumps(document).encode()


def _as_cell(cell: _NotebookCell) -> CodeBlock:
    settings = _settings(cell.metadata, _SAVED_WITH_CELL)
    return CodeBlock("".join(cell.source), " ".join(f"{key}={settings[key]}" for key in sorted(settings)))


def _settings(metadata: dict[str, Any], ignored: frozenset[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key in metadata.keys() - ignored:
        value = metadata[key]
        parts = (
            {f"{key}.{inner}": part for inner, part in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
        found |= {
            name: json.dumps(part, sort_keys=True) for name, part in parts.items() if part not in ([], {})
        }
    if found.get("execution.allow_errors") == "false":
        del found["execution.allow_errors"]
    return found


def _fields(outputs: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each text that a plugin could compare, with its place."""
    for output in outputs:
        data = output.get("data")
        places = [(output, key) for key in ("text", "ename", "evalue") if key in output]
        for holder, key in places + ([(data, key) for key in data] if isinstance(data, dict) else []):
            value = holder[key]
            yield holder, key, "".join(map(str, value)) if isinstance(value, list) else str(value)


def _garble_lost(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> bool:
    """Garble, in place, each text of `old` that `new` lacks. Returns whether there was any."""
    kept = {(key, text) for _, key, text in _fields(new)}
    lost = [(holder, key, text) for holder, key, text in _fields(old) if (key, text) not in kept]
    for holder, key, text in lost:
        holder[key] = f"garbled {text}"
    return bool(lost)
