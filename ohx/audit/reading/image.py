"""What a Dockerfile builds: its stages, and the files that end up in each."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from ohx.audit.reading.dockerfile import Instruction, expand, instructions
from ohx.audit.reading.files import Files
from ohx.core.paths import is_below, join, name, relative
from ohx.formats.shell.commands import Command, operands, values
from ohx.formats.shell.script import Shell

_CLONE_OPTIONS = (
    "-b --branch --depth -o --origin -c --config --reference --filter -j --jobs --separate-git-dir"
)


class Origin(Struct, frozen=True):
    path: str  # of the file with the instruction that brought it in
    line: int
    source: str = ""  # its path in the target; "" for what the build made


class Stage(Struct):
    line: int
    base: str  # the image, or "" where the stage starts from an earlier one
    root_image: str
    user: str = ""
    user_line: int = 0
    workdir: str = "/"
    env: dict[str, str] = {}
    contents: dict[str, Origin] = {}
    commands: list[Command] = []


class Image:
    def __init__(
        self, files: Files, path: str, context: str, arguments: dict[str, str], wanted: str = ""
    ) -> None:
        self.path, self.context, self._files, self._given = path, context, files, arguments
        self.instructions = instructions(files, path)
        self.stages: list[Stage] = []
        self.settings: list[tuple[int, str, str]] = []  # of ENV and ARG, as written
        self._named: dict[str, Stage] = {}
        self._global: dict[str, str] = {}
        self._arguments = self._global
        self._ignored = _ignore_rules(files, path, context)
        self.context_files = [each for each in files.below(context) if not self._is_ignored(each)]
        for instruction in self.instructions:
            self._apply(instruction)
        if not self.stages:
            files.complain(path, "has no FROM instruction")
        self.final = self._named.get(wanted.lower()) or (self.stages or [Stage(1, "", "")])[-1]

    def _is_ignored(self, path: str) -> bool:
        inside = relative(path, self.context)
        return next((excludes for rule, excludes in reversed(self._ignored) if rule.match(inside)), False)

    def _apply(self, instruction: Instruction) -> None:
        stage = self.stages[-1] if self.stages else None
        known = self._global if instruction.name == "FROM" or not stage else self._arguments | stage.env
        words = [] if instruction.name == "RUN" else [expand(word, known) for word in instruction.words]
        if instruction.name == "FROM" and words:
            self._start(instruction.line, words)
        elif instruction.name == "ARG":
            for key, equals, value in (word.partition("=") for word in words):
                self.settings.append((instruction.line, key, value))
                if equals or key in self._given or key in self._global:
                    self._arguments[key] = self._given.get(
                        key, value if equals else self._global.get(key, "")
                    )
        elif stage is None:
            return
        elif instruction.name == "RUN":
            self._run(instruction, stage, known)
        elif instruction.name == "ENV" and words:
            for pair in words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]:
                key, _, stage.env[key] = pair.partition("=")
                self.settings.append((instruction.line, key, stage.env[key]))
        elif instruction.name == "USER" and words:
            stage.user, stage.user_line = words[0], instruction.line
        elif instruction.name == "WORKDIR" and words:
            stage.workdir = join(stage.workdir, words[0])
        elif instruction.name in ("COPY", "ADD") and len(words) > 1:
            self._copy(instruction, stage, words[:-1], words[-1])

    def _start(self, line: int, words: list[str]) -> None:
        stage = Stage(line, "" if words[0] == "scratch" else words[0], words[0])
        if old := self._named.get(words[0].lower()):
            copied = dict(old.env), dict(old.contents), list(old.commands)
            stage = Stage(line, "", old.root_image, old.user, old.user_line, old.workdir, *copied)
        self._named[str(len(self.stages))] = stage
        self._named |= {words[2].lower(): stage} if len(words) > 2 else {}
        self.stages.append(stage)
        self._arguments = {}

    def _offered(self, stage_name: str | None, line: int) -> dict[str, Origin]:
        if stage_name is None:
            return {"/" + relative(p, self.context): Origin(self.path, line, p) for p in self.context_files}
        other = self._named.get(expand(stage_name, self._global).lower())
        return {p: Origin(self.path, line, o.source) for p, o in other.contents.items()} if other else {}

    def _copy(self, instruction: Instruction, stage: Stage, sources: list[str], destination: str) -> None:
        flags, made = instruction.flags, Origin(self.path, instruction.line)
        offered = self._offered(next(iter(values(flags, "--from")), None), instruction.line)
        for pattern in values(flags, "--exclude"):
            offered = {
                p: o for p, o in offered.items() if not any(fnmatchcase(n, pattern) for n in p.split("/"))
            }
        into = destination.endswith(("/", ".")) or len(sources) > 1 or destination == stage.workdir
        destination = join(stage.workdir, destination)
        for source in sources:
            if source.startswith("<<"):
                stage.contents[join(destination, source.lstrip("<-")) if into else destination] = made
            elif re.match(r"\w+://|git@", source):
                kept = {"--keep-git-dir", "--keep-git-dir=true"} & set(flags)
                stage.contents[join(destination, ".git" if kept else name(source) if into else "")] = made
            elif copied := dict(_copied(offered, join("/", source), destination, into)):
                stage.contents |= copied
            elif not values(flags, "--from") and not re.search(r"[*?\[$]", source):
                # Not there now, but the author means it to be there for the build.
                path = join(self.context, source.lstrip("/"))
                absent = not self._files.below(path) or not is_below(path, self.context)
                if absent and not self._is_ignored(path) and not self._is_ignored(path + "/any"):
                    place = join(destination, name(path)) if into and "." in name(path) else destination
                    stage.contents[place] = Origin(self.path, instruction.line, path)

    def _run(self, instruction: Instruction, stage: Stage, known: dict[str, str]) -> None:
        def load(path: str) -> tuple[str, str] | None:
            source = stage.contents[path].source if path in stage.contents else ""
            return (source, text) if (text := self._files.text(source)) else None

        mounted: dict[str, Origin] = {}
        for mount in values(instruction.flags, "--mount"):
            parts = {key: value for key, _, value in (part.partition("=") for part in mount.split(","))}
            if parts.get("type", "bind") == "bind":
                at = join(stage.workdir, parts.get("target") or parts.get("dst", ""))
                offered = self._offered(parts.get("from"), instruction.line)
                mounted |= _copied(offered, join("/", parts.get("source") or parts.get("src", "")), at, False)
        for command in Shell(known, stage.workdir, load).follow(
            instruction.script, self.path, instruction.line
        ):
            stage.commands.append(command)
            _change_files(command, stage.contents, mounted)


def _ignore_rules(files: Files, dockerfile: str, context: str) -> list[tuple[re.Pattern[str], bool]]:
    """Unlike git's, Docker's patterns all start at the top of the context, and the last that matches wins."""
    from pathspec import PathSpec

    text = files.text(dockerfile + ".dockerignore") or files.text(join(context, ".dockerignore")) or ""
    rules = []
    for line in (line.strip() for line in text.split("\n") if line.strip() and not line.startswith("#")):
        pattern = re.sub(r"\*\*(?=[^/*])", "**/*", join("/", line.removeprefix("!").strip()))
        try:
            compiled = PathSpec.from_lines("gitignore", [pattern, pattern + "/**"]).patterns
        except (ValueError, re.error):
            continue
        rules += [(each.regex, not line.startswith("!")) for each in compiled if each.regex]  # type: ignore[attr-defined, unused-ignore]
    return rules


def _matches(paths: Iterable[str], pattern: str) -> Iterator[tuple[str, str]]:
    """Each path that the glob, or a folder that it names, covers; and the part of it below that folder."""
    wanted = [part for part in pattern.split("/") if part]
    fixed = re.split(r"[*?\[]", pattern)[0]
    for path in paths:
        if path.startswith(fixed):
            parts = path.split("/")[1:]
            if len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted)):
                yield path, "/".join(parts[len(wanted) :])


def _copied(
    offered: dict[str, Origin], pattern: str, destination: str, into: bool
) -> Iterator[tuple[str, Origin]]:
    for path, rest in _matches(offered, pattern):
        yield join(destination, rest or (name(path) if into or path != pattern else "")), offered[path]


def _change_files(command: Command, contents: dict[str, Origin], mounted: dict[str, Origin]) -> None:
    made, words = Origin(command.path, command.line), command.arguments
    given = [command.absolute(word) for word in operands(words)]
    contents |= {path: made for path in command.writes if not path.startswith("/dev/")}
    if command.program in ("cp", "mv") and len(given) > 1:
        into = words[-1].endswith(("/", ".")) or len(given) > 2 or given[-1] == command.folder
        for source in given[:-1]:
            contents |= dict(_copied(contents | mounted, source, given[-1], into))
        given = given[:-1]
    if command.program in ("rm", "mv"):
        for pattern in given:
            for path, _ in list(_matches(contents, pattern)):
                del contents[path]
    elif command.program == "find" and {"-delete", "rm"} & {*words, *command.words}:
        for pattern in values(words, "-name"):
            for path in [p for p in contents if any(fnmatchcase(part, pattern) for part in p.split("/"))]:
                del contents[path]
    elif command.program == "git" and "clone" in words and values(words, "--depth") != ["1"]:
        rest = operands(words[words.index("clone") + 1 :], _CLONE_OPTIONS.split())
        if rest:
            folder = (
                rest[1] if len(rest) > 1 else posixpath.basename(rest[0].rstrip("/")).removesuffix(".git")
            )
            contents[command.absolute(folder + "/.git")] = made
