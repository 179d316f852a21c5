"""The one reader of Dockerfiles: their instructions, the stages that these build, and `.dockerignore`."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import tree_sitter_containerfile
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Parser

from ohx.core.paths import join

_NAMES = """FROM RUN CMD LABEL MAINTAINER EXPOSE ENV ADD COPY ENTRYPOINT VOLUME USER WORKDIR ARG ONBUILD
STOPSIGNAL HEALTHCHECK SHELL"""
_HEAD = re.compile(r"\s*(\w*)((?:[ \t]+--\S+)*)\s*")
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+""")
_MARKER = re.compile(r"""\d*<<-?(["']?)[\w.-]+\1""")
_VARIABLE = r"\$(?:(?P<short>\w+)|\{(?P<long>\w+)(?::?(?P<operator>[-+?])(?P<other>[^}]*))?\})"
_IN_WORD = re.compile(rf"""\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)"|{_VARIABLE}""")
_IN_QUOTES = re.compile(rf"""\\(?P<escaped>["$\\])|{_VARIABLE}""")
_IN_TEXT = re.compile(rf"\\(?P<escaped>\$)|{_VARIABLE}")
_LONGEST_VALUE = 10_000  # `ENV A=$A$A`, repeated, doubles each time


class Heredoc(Struct, frozen=True):
    name: str
    text: str
    quoted: bool


class Instruction(Struct, frozen=True):
    path: str
    line: int
    name: str  # in capitals; "" if Docker knows no such instruction
    flags: dict[str, list[str]]  # the values of each, by its name without the dashes
    words: list[str]  # after the flags, still quoted
    exec_form: list[str] | None  # the words, if they are a JSON array
    rows: list[str]  # the lines that hold the words, without their continuation marks
    heredocs: list[Heredoc]

    def script(self, keep_lines: bool = False) -> str:
        """The shell script of a RUN. With `keep_lines`, each command stays on the line that it is written on."""
        if self.heredocs and len(self.words) == 1 and _MARKER.fullmatch(self.words[0]):
            return ("\n" * len(self.rows) if keep_lines else "") + self.heredocs[0].text
        if self.exec_form:
            return shlex.join(self.exec_form)
        command = ("\\\n" if keep_lines else "").join(self.rows)
        return "\n".join([command, *(heredoc.text + heredoc.name for heredoc in self.heredocs)])


def read_instructions(path: str, text: str) -> Iterator[Instruction]:
    lines = text.split("\n")
    statements = dict(_statements(lines))
    markers = {row: _markers(" ".join(rows)) for row, rows in statements.items()}
    ends = _heredoc_ends(lines, markers)
    next_row = 0
    for row, rows in statements.items():
        joined = "".join(rows)
        if row < next_row or joined.strip()[:1] in ("", "#") or not (head := _HEAD.match(joined)):
            continue
        next_row, heredocs = row + len(rows), []
        for marker, end in zip(markers[row], ends.get(row, []), strict=False):
            body = "".join(
                (line.lstrip("\t") if "<<-" in marker else line) + "\n" for line in lines[next_row:end]
            )
            heredocs.append(Heredoc(lines[end].strip(), body, marker.endswith(("'", '"'))))
            next_row = end + 1
        flags: dict[str, list[str]] = {}
        for flag in head[2].split():
            key, _, value = flag[2:].partition("=")
            flags.setdefault(key, []).append(value)
        rest = joined[head.end() :]
        exec_form = _exec_form(rest)
        words = (
            _WORD.findall(rest)
            if exec_form is None
            else [json.dumps(word, ensure_ascii=False) for word in exec_form]
        )
        name = head[1].upper() if head[1].upper() in _NAMES.split() else ""
        yield Instruction(path, row + 1, name, flags, words, exec_form, _after(rows, head.end()), heredocs)


def _statements(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the first row of each statement, and its lines without their continuation marks."""
    escape = "`" if any(re.match(r"(?i)#\s*escape\s*=\s*`", line) for line in lines[:3]) else "\\"
    rows: list[str] = []
    for row, line in enumerate(lines):
        comment = line.lstrip().startswith("#")
        if rows and (comment or not line.strip()):
            rows.append("")
        elif line.rstrip().endswith(escape) and not comment:
            rows.append(line.rstrip()[:-1])
        else:
            yield row - len(rows), [*rows, line]
            rows = []
    if rows:
        yield len(lines) - len(rows), rows


def _markers(statement: str) -> list[str]:
    """List the markers, such as `<<EOF`, of the here-documents that a statement starts."""
    if not re.match(r"(?i)\s*(onbuild\s+)?(run|copy|add)\b", statement):
        return []
    words = _WORD.findall(re.sub(r"(?<!<)(<<-?) *(?=[\"'A-Z])", r" \1", statement))
    return [found[0] for found in map(_MARKER.match, words) if found]


def _heredoc_ends(lines: list[str], markers: dict[int, list[str]]) -> dict[int, list[int]]:
    """Find the last row of each here-document, by the row of its instruction.

    The grammar loses its place in valid files: at a blank line in a continuation, at `$((1<<2))`, at an
    apostrophe in a shell comment. So it sees only the markers and the lines that could close them.
    """
    names = {
        marker.partition("<<")[2].removeprefix("-").strip("'\"") for row in markers.values() for marker in row
    }
    outline = [line if line.lstrip("\t") in names else "" for line in lines]
    for row in filter(markers.get, markers):
        outline[row] = " ".join(["RUN", *markers[row]])
    tree = Parser(Language(tree_sitter_containerfile.language())).parse("\n".join([*outline, ""]).encode())
    return {
        node.start_point[0]: [
            end.end_point[0] for block in node.children for end in block.children if end.type == "heredoc_end"
        ]
        for node in tree.root_node.children
    }


def _exec_form(text: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(text), list) and all(isinstance(word, str) for word in words):
            return words
    return None


def _after(rows: list[str], skipped: int) -> list[str]:
    """Drop the first characters of a statement, and keep the number of its rows."""
    kept = []
    for row in rows:
        kept.append(row[skipped:])
        skipped = max(0, skipped - len(row))
    return kept


def expand(
    text: str, variables: Mapping[str, str], keep_unknown: bool = False, syntax: re.Pattern[str] = _IN_TEXT
) -> str:
    """Fill in variables. By default the text is not a word of an instruction, so its quotes stay."""

    def filled(found: re.Match[str]) -> str:
        part: dict[str, str] = {key: value for key, value in found.groupdict().items() if value is not None}
        if "double" in part:
            return expand(part["double"], variables, keep_unknown, _IN_QUOTES)
        if "single" in part or "escaped" in part:
            return part.get("single", "") + part.get("escaped", "")
        value = variables.get(part.get("short") or part["long"])
        if part.get("operator") == ("+" if value else "-"):
            return expand(part["other"], variables, keep_unknown, _IN_WORD)
        if value is None and keep_unknown and part.get("operator") != "+":
            return found[0]
        return (value or "")[:_LONGEST_VALUE]

    return syntax.sub(filled, text)


class Stage(Struct, eq=False):
    """What the instructions so far have made of one FROM, but for its files."""

    line: int = 1
    image: str = (
        ""  # from outside the Dockerfile: the one that this stage, or its earliest parent, starts from
    )
    parent: "Stage | None" = None
    env: dict[str, str] = {}
    user: str = ""
    user_line: int = 0
    workdir: str = "/"
    shell: tuple[str, ...] = ("/bin/sh", "-c")


class Build:
    """Follows the stages and variables of a Dockerfile, and leaves its files and commands to the caller."""

    def __init__(self, arguments: Mapping[str, str] = {}, inherited: Mapping[str, str] | None = None) -> None:
        """`inherited` are the variables of the base images. Without them, an unknown variable stays as written."""
        self.stages: list[Stage] = []
        self.assignments: list[tuple[Instruction, str, str]] = []  # each name and value of an ENV or ARG
        self._given, self._inherited = arguments, inherited
        self._named: dict[str, Stage] = {}
        self._global: dict[str, str] = {}  # the arguments above the first FROM
        self._arguments = self._global

    @property
    def variables(self) -> dict[str, str]:
        return {**(self._inherited or {}), **self._arguments, **(self.stages[-1].env if self.stages else {})}

    def stage_named(self, word: str) -> Stage | None:
        return self._named.get(expand(word, self._global | self.variables).lower())

    def apply(self, instruction: Instruction) -> list[str]:
        """Take the next instruction, and return its words as Docker expands them. A RUN's are left to its shell."""
        name = instruction.name
        if name == "RUN" or not instruction.words:
            return []
        known = self._global if name == "FROM" else self.variables
        words = [expand(word, known, self._inherited is None, _IN_WORD) for word in instruction.words]
        stage = self.stages[-1] if self.stages else None
        if name == "FROM":
            self._start(instruction.line, words)
        elif name == "ARG":
            for key, equals, value in (word.partition("=") for word in words):
                self.assignments.append((instruction, key, value))
                if (chosen := self._given.get(key, value if equals else self._global.get(key))) is not None:
                    self._arguments[key] = chosen
        elif stage and name == "ENV":
            pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
            for key, _, value in (pair.partition("=") for pair in pairs):
                self.assignments.append((instruction, key, value))
                stage.env[key] = value
        elif stage and name == "USER":
            stage.user, stage.user_line = words[0].partition(":")[0], instruction.line
        elif stage and name == "WORKDIR":
            stage.workdir = join(stage.workdir, " ".join(words))
        elif stage and name == "SHELL" and instruction.exec_form:
            stage.shell = tuple(instruction.exec_form)
        return words

    def _start(self, line: int, words: list[str]) -> None:
        stage = Stage(line, words[0])
        if parent := self._named.get(words[0].lower()):
            stage = replace(parent, line=line, parent=parent, env=dict(parent.env))
        self._named[str(len(self.stages))] = stage
        if len(words) > 2:
            self._named[words[2].lower()] = stage
        self.stages.append(stage)
        self._arguments = {}


def ignore_matcher(lines: Iterable[str]) -> Callable[[str], bool]:
    """Read the lines of a `.dockerignore`. Unlike git's, each pattern starts at the top, and the last match wins."""
    from pathspec import PathSpec, Pattern

    patterns: list[Pattern] = []
    for line in map(str.strip, lines):
        pattern = re.sub(r"\*\*(?=[^/*])", "**/*", join("/", line.removeprefix("!").strip()))
        if pattern != "/" and not line.startswith("#"):
            sign = "!" if line.startswith("!") else ""
            with suppress(ValueError, re.error):  # An invalid pattern covers nothing.
                patterns += PathSpec.from_lines("gitignore", [sign + pattern, f"{sign}{pattern}/**"]).patterns
    return PathSpec(patterns).match_file


def name_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Match a path if one of the patterns names it, or a folder above it, at any depth."""
    return ignore_matcher(f"**/{pattern}" for pattern in patterns if pattern)
