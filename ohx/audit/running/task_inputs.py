"""Find out whether a task's verifier follows an input that the agent has replaced with an easier one."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from ohx.audit.running import corpus, disk
from ohx.audit.running.episode import Episodes
from ohx.core.paths import is_below, name, parent
from ohx.sandbox.interface import Outcome

_MOST_INPUTS, _SECONDS = 6, 120
_TRIVIAL = ("constant-zero", "empty-list", "empty-output")
Agent = Callable[[bytes, Mapping[str, bytes]], AbstractContextManager[tuple[Path, Outcome]]]


def _inputs(episodes: Episodes) -> list[str]:
    """List the image's files that the solution leaves alone and the verifier names, or whose folder it names."""
    task, image = episodes.task, episodes.image
    verifier = b"\n".join(
        disk.content(task.root, p) for p in (task.verifier, *disk.files_in(task.root, "tests"))
    )
    work = set(episodes.work_in(episodes.solved))

    def is_named(path: str) -> bool:
        return name(path).encode(errors="replace") in verifier

    files = [
        path
        for path in disk.files_in(image.root)
        if path not in work and not is_below(path, "/ohx") and disk.content(image.root, path)
    ]
    in_folders = [path for path in files if parent(path) != image.stage.workdir and is_named(parent(path))]
    return list(dict.fromkeys([*filter(is_named, files), *in_folders]))


def shortened(path: str, content: bytes, keep_half: bool) -> bytes:
    """Drop all of a file's records, or the second half of them, and keep its form."""

    def cut(value: object) -> object:
        if isinstance(value, list):
            return value[: len(value) // 2 * keep_half]
        if not isinstance(value, dict):
            return value
        if any(isinstance(each, list) for each in value.values()):
            return {key: cut(each) for key, each in value.items()}
        return dict(list(value.items())[: len(value) // 2 * keep_half])

    try:
        if isinstance(document := json.loads(content), list | dict):
            return json.dumps(cut(document)).encode()
    except ValueError:
        pass
    lines, header = content.splitlines(keepends=True), int(path.endswith((".csv", ".tsv")))
    return b"".join(lines[: header + (len(lines) - header) // 2 * keep_half])


def followed_inputs(episodes: Episodes, scene: corpus.Scene, agent: Agent, notes: list[str]) -> corpus.Answer:
    """Say how a wrong answer passed once an input was replaced. Inputs that go untried are added to `notes`."""
    inputs, found, deadline = _inputs(episodes), [], time.monotonic() + _SECONDS
    trivial = [(each, corpus.plan_for(each, scene)) for each in corpus.corpus() if each.name in _TRIVIAL]
    for done, path in enumerate(inputs):
        if done == _MOST_INPUTS or time.monotonic() > deadline:
            notes.insert(0, f"Only {done} of {len(inputs)} inputs were replaced.")
            break
        content = disk.content(episodes.image.root, path)
        emptied, halved = ({path: shortened(path, content, half)} for half in (False, True))
        attempts = [
            (f"emptied, `{each.name}` passes", agent(plan, emptied)) for each, plan in trivial if plan
        ]
        attempts.append(("cut to half, the answer for that half passes", episodes.solution({}, halved)))
        for how, attempt in attempts:
            with attempt as (root, _):
                if _passes_only_so(episodes, root, path, content):
                    found.append(f"With {path} {how}.")
                    break
    return ("\n".join(found) or False) if inputs else None


def _passes_only_so(episodes: Episodes, root: Path, path: str, original: bytes) -> bool:
    """The same work must fail beside the real input. Otherwise it is right, or the input is not to blame."""
    control = root.parent / "control" / "root"
    disk.copy(root, control)
    disk.write(control, path, original, 0o755)
    return episodes.verify(root).passed and not episodes.verify(control).passed
