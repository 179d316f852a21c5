"""Files beside a checker's own settings that make it forgive more, such as baselines and lists of ignored files."""

import re
from collections import Counter
from collections.abc import Iterator

from ohx.checks.settings.common import Files, Loosening, is_aside, shown, some, touched
from ohx.checks.settings.lost_checks import is_run, locked_calls
from ohx.checks.settings.stand_ins import checker_losses
from ohx.checks.settings.tools import settings_of
from ohx.core.paths import is_below, join, name, parent
from ohx.formats import checkers
from ohx.formats.globs import covers
from ohx.formats.patterns import is_valid
from ohx.formats.text import Unreadable, decode, parse_toml, table
from ohx.formats.values import flags, word_set
from ohx.suites.pytest.change import PythonChange

_MOST_BYTES = 32 * 1024 * 1024
# Where the tools keep a baseline unless they are told otherwise.
_BASELINES = {
    "mypy-baseline.txt": "mypy",
    ".mypy/baseline.json": "mypy",
    ".basedpyright/baseline.json": "pyright",
}


def named_files(change: PythonChange, options: str) -> dict[str, str]:
    """The changed files that a locked command passes with one of these options, each with its tool."""
    valued = word_set(options)
    return {
        path: call.tool
        for call in locked_calls(change)
        for flag, value in flags(list(call.arguments), valued)[0]
        if flag in valued and (path := join(call.folder, value)) in change.paths
    }


def _baselines(change: PythonChange) -> dict[str, str]:
    folder = change.contract.terms.layout.folder
    found = {join(folder, path): tool for path, tool in _BASELINES.items()}
    if any(path.endswith((".json", ".txt")) or "baseline" in path for path in change.paths):
        project = join(folder, "pyproject.toml")
        for tool, section, key in (
            ("mypy", "mypy-baseline", "baseline_path"),
            ("pyright", "basedpyright", "baselineFile"),
        ):
            if section.encode() in (content := change.before(project) or b""):
                found[
                    join(folder, str((table(parse_toml(project, content), "tool", section) or {}).get(key)))
                ] = tool
    if any("baseline" in path.lower() for path in change.paths):
        found |= named_files(change, "--baseline -b --baselinefile --baseline-file")
    return {path: tool for path, tool in found.items() if path in change.paths}


def _entries(path: str, content: bytes | None) -> Counter[str]:
    """Each forgiven complaint without its place, so that code may move."""
    text = decode(path, content or b"", _MOST_BYTES)
    if text.lstrip().startswith("{"):
        key = "test_id" if '"test_id"' in text else "code"
        return Counter(re.findall(rf'"{key}"\s*:\s*"([^"]*)"', text))
    lines = (line for line in text.splitlines() if line.strip() and ": note: " not in line)
    return Counter(
        (re.findall(r"\[([\w-]+)\]\s*$", line) or [re.sub(r"^\S+:|\d+", "", line)])[0] for line in lines
    )


def _is_used(change: PythonChange, tool: str) -> bool:
    return bool(settings_of(change, change.before, tool)[0]) or is_run(change, tool)


def grown_baselines(change: PythonChange) -> Iterator[tuple[str, str, Loosening]]:
    try:
        for path, tool in _baselines(change).items():
            old, new = (_entries(path, read(path)) for read in (change.before, change.after))
            if (more := new - old) and (path in change.base_files or _is_used(change, tool)):
                kind = min(more)
                yield (
                    tool,
                    path,
                    Loosening(
                        f"its baseline forgives {shown(kind)} {old[kind]} -> {new[kind]} times", (kind,)
                    ),
                )
    except Unreadable as error:
        if (
            error.path in change.paths and name(error.path) != "pyproject.toml"
        ):  # Its own rules report that one.
            yield "A checker", error.path, Loosening(error.cause)


def newly_ignored(change: PythonChange) -> Iterator[tuple[str, str, Loosening]]:
    """ruff passes over what `.gitignore` covers, even if git tracks it."""
    for path in touched(change, (".gitignore", ".ignore")):
        old, new = (
            (read(path) or b"").decode(errors="replace").splitlines()
            for read in (change.before, change.after)
        )
        old, new = ([line for line in lines if is_valid(line)] for lines in (old, new))
        files, folder = Files(change, ""), change.contract.terms.layout.folder
        ours = (
            file for file in files.holding_code(files.python) if is_below(file, folder) and not is_aside(file)
        )
        hidden = [
            file for file in ours if covers(new, parent(path), file) and not covers(old, parent(path), file)
        ]
        obeys = (
            settings_of(change, change.after, "ruff")[1].get("respect_gitignore", True) if hidden else False
        )
        if obeys and _is_used(change, "ruff"):
            yield (
                "ruff",
                path,
                Loosening(f"{some(hidden)}: checked -> ignored", tuple(sorted(set(new) - set(old)))),
            )


def named_settings_losses(change: PythonChange) -> Iterator[tuple[str, str, Loosening]]:
    """Compare the settings that a tool reads only because its command names them."""
    endings = (".toml", ".ini", ".cfg", ".json", "rc", "flake8")
    # Most JSON files are data, and following every command takes time.
    edited = (
        p for p in change.paths if p in change.base_files and (not p.endswith(".json") or "pyright" in p)
    )
    if not any(path.endswith(endings) and path != "pyproject.toml" for path in edited):
        return
    for path, tool in named_files(change, "--config --config-file --rcfile --project -c").items():
        if (
            tool not in checkers.FILES
            or path == settings_of(change, change.before, tool)[0]
            or not path.endswith(endings)
        ):
            continue
        try:
            old, new = (checkers.read_file(read, tool, path) or {} for read in (change.before, change.after))
        except Unreadable as error:
            yield tool, path, Loosening(error.cause)
        else:
            files = Files(change, change.contract.terms.layout.folder)
            yield from ((tool, path, loss) for loss in checker_losses(tool, old, new, files))
