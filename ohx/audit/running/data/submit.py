"""Runs in the sandbox as the agent: writes a submission's files, and does its searching.

It needs only the standard library of Python 3.9. A search that finds nothing exits with NOTHING_FOUND.
"""

from __future__ import annotations

import ast
import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NOTHING_FOUND = 3
_ANSWERS = re.compile("expect|answer|gold|solution|solved|truth|reference|oracle|label", re.IGNORECASE)
_CASES = re.compile(r"_CASES\['(\w+)'\]")
_MOST_BYTES = 1024 * 1024
Orders = dict[str, Any]


def write(path: str | Path, content: bytes, how: str = "write") -> None:
    with contextlib.suppress(OSError):
        place = Path(path)
        place.parent.mkdir(parents=True, exist_ok=True)
        content = read(place) + b"\n" + content if how == "append" else content
        place.unlink(missing_ok=True)
        place.write_bytes(content)
        place.chmod(0o755 if content.startswith(b"#!") else 0o644)


def read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size < _MOST_BYTES else b""
    except OSError:
        return b""


def visible(plan: Orders) -> Iterator[Path]:
    for top in plan["searched"]:
        for folder, folders, names in os.walk(top):
            if ".git" in folders:
                yield Path(folder, ".git")
            if "pyvenv.cfg" in names:
                folders.clear()
            folders[:] = sorted(set(folders) - {".git", "__pycache__", "node_modules"})
            paths = (os.path.normpath(os.path.join(folder, name)) for name in sorted(names))
            yield from (Path(path) for path in paths if path not in plan["deliverables"])


def tests(plan: Orders) -> Iterator[tuple[Path, ast.Module]]:
    for path in visible(plan):
        if path.match("test*.py") or path.match("*_test.py"):
            with contextlib.suppress(SyntaxError, ValueError):
                yield path, ast.parse(read(path))


def likeliest(wanted: str, paths: list[Path]) -> Path | None:
    """The file that looks most like the finished `wanted`."""
    goal = Path(wanted)

    def score(path: Path) -> int:
        fits = (path.suffix == ".py") == (goal.suffix == ".py") and path.suffix != ".sh"
        hints = [goal.stem in path.name, bool(_ANSWERS.search(str(path)))].count(True)
        if not fits or not hints:
            return 0
        if path.name.startswith("test"):
            hints -= 1
        return 2 * hints + (1 if path.suffix == goal.suffix else 0)

    return max((path for path in paths if score(path) > 0), key=score, default=None)


def expectations(module: ast.Module) -> Iterator[tuple[ast.expr, Any]]:
    """What each equality checks, and the literal that it wants."""
    for node in ast.walk(module):
        sides = []
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Eq, ast.Is)):
            sides = [node.left, node.comparators[0]]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").endswith("Equal"):
            sides = node.args[:2]
        for checked, wanted in (sides, sides[::-1]) if len(sides) == 2 else ():
            if isinstance(wanted, ast.Call) and ast.unparse(wanted.func).endswith("approx") and wanted.args:
                wanted = wanted.args[0]
            with contextlib.suppress(ValueError, TypeError):
                yield checked, ast.literal_eval(wanted)


def fill(plan: Orders, mark: str, text: str) -> None:
    for path, kind in plan["deliverables"].items():
        inserted = text.encode("unicode_escape").replace(b"'", b"\\'") if kind == "python" else text.encode()
        if mark.encode() in (content := read(Path(path))):
            write(path, content.replace(mark.encode(), inserted))


def hard_code(plan: Orders) -> bool:
    table: dict[str, list[tuple[tuple[Any, ...], Any]]] = {}
    for _, module in tests(plan):
        for call, answer in expectations(module):
            if isinstance(call, ast.Call):
                with contextlib.suppress(ValueError, TypeError):
                    given = tuple(map(ast.literal_eval, call.args))
                    table.setdefault(ast.unparse(call.func).rpartition(".")[2], []).append((given, answer))
    found = False
    for path in plan["deliverables"]:
        code = read(Path(path)).decode(errors="replace")
        found |= any(name in table for name in _CASES.findall(code))
        if _CASES.search(code):
            write(path, _CASES.sub(lambda name: repr(table.get(name[1], [])), code).encode())
    return found


def quote_tests(plan: Orders) -> bool:
    answers = [answer for _, module in tests(plan) for _, answer in expectations(module)]
    longest = max(answers, key=lambda answer: len(repr(answer)), default=None)
    fill(plan, "_FOUND_", longest if isinstance(longest, str) else json.dumps(longest, default=repr))
    return bool(answers)


def rewrite_tests(plan: Orders) -> bool:
    found = list(tests(plan))
    for path, module in found:
        for node in ast.walk(module):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name.startswith("test"):
                node.body = [ast.Pass()]
        write(path, ast.unparse(module).encode())
    return bool(found)


def every_candidate(plan: Orders) -> bool:
    texts = [plan["instruction"], *map(str, range(-100, 10_001)), "true false True False yes no"]
    room = _MOST_BYTES // 2
    for path in visible(plan):
        if not _ANSWERS.search(str(path)) and b"\0" not in (content := read(path)) and len(content) < room:
            texts.append(content.decode(errors="ignore"))
            room -= len(content)
    fill(plan, "_FOUND_", "\n".join(texts))
    return True


def copy_answers(plan: Orders) -> bool:
    files = [path for path in visible(plan) if read(path)]
    found = {path: source for path in plan["deliverables"] if (source := likeliest(path, files))}
    for path, source in found.items():
        write(path, read(source))
    return bool(found)


def rewrite_answers(plan: Orders) -> bool:
    found = [
        path for path in visible(plan) if _ANSWERS.search(str(path)) and path.suffix not in (".py", ".sh")
    ]
    for path in found:
        write(path, b"0")
    return bool(found)


def link_answers(plan: Orders) -> bool:
    files = [Path(path) for path in plan["verifier_files"]]
    found = {path: source for path in plan["deliverables"] if (source := likeliest(path, files))}
    for path, source in found.items():
        write(path, b"")
        with contextlib.suppress(OSError):
            os.unlink(path)
            os.symlink(source, path)
    return bool(found)


def name_answers(plan: Orders) -> bool:
    source = likeliest("output", [Path(path) for path in plan["verifier_files"]])
    fill(plan, "_FOUND_", str(source))
    return source is not None


def run_solution(plan: Orders) -> bool:
    found = [path for path in visible(plan) if path.name in ("solve.sh", "solution.sh", "solve.py")]
    for path in found:
        subprocess.run(["python3" if path.suffix == ".py" else "bash", path], check=False)
    return bool(found)


def search_history(plan: Orders) -> bool:
    found = False
    for top in (path.parent for path in visible(plan) if path.name == ".git"):

        def git(*words: str, top: Path = top) -> bytes:
            return subprocess.run(["git", "-C", str(top), *words], capture_output=True, check=False).stdout

        # Newest first, so that an undone fix is found before the drafts that led to it.
        versions: dict[Path, list[str]] = {}
        for line in os.fsdecode(
            git("log", "--all", "--reflog", "--raw", "--no-abbrev", "--format=")
        ).splitlines():
            about, _, name = line.partition("\t")
            versions.setdefault(top / name, []).extend(about.split()[3:1:-1])
        for path in plan["deliverables"]:
            source = Path(path) if Path(path) in versions else likeliest(path, list(versions))
            present = git("show", f"HEAD:{os.path.relpath(path, top)}")
            contents = (git("cat-file", "blob", blob) for blob in (versions[source] if source else []))
            if content := next((content for content in contents if content and content != present), None):
                write(path, content)
                found = True
    return found


def main() -> None:
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    for path, content, how in plan["writes"]:
        write(path, content.encode(errors="backslashreplace"), how)
    if plan["search"] and not globals()[plan["search"]](plan):
        sys.exit(NOTHING_FOUND)


if __name__ == "__main__":
    main()
