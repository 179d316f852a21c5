"""The files that a Dockerfile would put into its image, as far as reading can tell."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from ohx.audit.reading.files import TargetFiles
from ohx.core.paths import is_below, join, name, relative
from ohx.formats.dockerfile import Build, Instruction, Stage, ignore_matcher, name_matcher, read_instructions
from ohx.formats.shell.commands import SHELLS, ShellCommand, operands, values
from ohx.formats.shell.script import Shell

_CLONE_OPTIONS = (
    "-b --branch --depth -o --origin -c --config --reference --filter -j --jobs --separate-git-dir"
)


class Origin(Struct, frozen=True):
    path: str  # of the file with the instruction that brought it in
    line: int
    source: str = ""  # its path in the target; "" for what the build made


# Every base image has these, by the Filesystem Hierarchy Standard.
_STANDARD_FOLDERS = (
    "/bin",
    "/etc",
    "/home",
    "/mnt",
    "/opt",
    "/root",
    "/srv",
    "/tmp",
    "/usr/bin",
    "/usr/local/bin",
)


def script_of(command: ShellCommand) -> str:
    """Name the file whose code a command runs."""
    if command.program in (*SHELLS, "node", "ruby", "perl", "php", "lua", "julia", "Rscript"):
        return "".join(operands(command.arguments)[:1])
    if command.program == "java" and (jars := values(command.arguments, "-jar")):
        return jars[0]
    return command.python.what if command.python and command.python.mode == "file" else command.executable


def inherit_workdir(stage: Stage) -> None:
    """Base images are not fetched, but Terminal-Bench's own are known to work in /app."""
    if not stage.parent and re.search(r"/t-bench/(python|ubuntu)-", stage.image):
        stage.workdir = "/app"


class StaticImage:
    def __init__(
        self, files: TargetFiles, path: str, context: str, arguments: dict[str, str], wanted: str
    ) -> None:
        """`wanted` names the stage that becomes the image, where that is not the last."""
        self.path, self._context, self._files = path, context, files
        self.instructions = list(read_instructions(path, files.text(path) or ""))
        self.build = Build(arguments)
        ignore = files.text(path + ".dockerignore") or files.text(join(context, ".dockerignore")) or ""
        self._ignored = ignore_matcher(ignore.split("\n"))
        self.context_files = [each for each in files.below(context) if not self._is_ignored(each)]
        self.contents: dict[Stage, dict[str, Origin]] = {}  # of each stage, by absolute path
        self.commands: dict[Stage, list[ShellCommand]] = {}  # of each stage and its parents
        self.scripts: dict[str, Origin] = {}  # the task's own programs that the build runs, by their place
        for step in self.instructions:
            self._apply(step)
        if not self.build.stages:
            files.complain(path, "has no FROM instruction")
        self.final = self.build.stage_named(wanted) or (self.build.stages or [Stage()])[-1]

    def _is_ignored(self, path: str) -> bool:
        return self._ignored(relative(path, self._context))

    def _apply(self, step: Instruction) -> None:
        if not step.name:
            self._files.complain(self.path, f"has no instruction that Docker knows at line {step.line}")
        words = self.build.apply(step)
        if not self.build.stages:
            return
        stage = self.build.stages[-1]
        if stage not in self.contents:
            inherit_workdir(stage)
            self.contents[stage] = dict(self.contents[stage.parent]) if stage.parent else {}
            self.commands[stage] = list(self.commands[stage.parent]) if stage.parent else []
        elif step.name == "RUN":
            self._run(step, stage)
        elif step.name in ("COPY", "ADD") and len(words) > 1:
            self._copy(step, stage, words[:-1], words[-1])

    def _offered(self, stage_name: str | None, line: int) -> dict[str, Origin]:
        """List the files of the named stage, or without a name those of the build context."""
        if stage_name is None:
            return {"/" + relative(p, self._context): Origin(self.path, line, p) for p in self.context_files}
        other = self.build.stage_named(stage_name)
        return (
            {p: Origin(self.path, line, o.source) for p, o in self.contents[other].items()} if other else {}
        )

    def _copy(self, step: Instruction, stage: Stage, sources: list[str], destination: str) -> None:
        contents, made = self.contents[stage], Origin(self.path, step.line)
        excluded = name_matcher(step.flags.get("exclude", []))
        offered = self._offered(step.flags["from"][0] if "from" in step.flags else None, step.line)
        offered = {path: origin for path, origin in offered.items() if not excluded(path)}
        into = destination.endswith(("/", ".")) or len(sources) > 1 or destination == stage.workdir
        destination = join(stage.workdir, destination)
        into = (
            into or destination in _STANDARD_FOLDERS or any(p.startswith(destination + "/") for p in contents)
        )
        for source in sources:
            if source.startswith("<<"):
                contents[join(destination, source.lstrip("<-")) if into else destination] = made
            elif re.match(r"\w+://|git@", source):
                kept = {"", "true"} & set(step.flags.get("keep-git-dir", []))
                contents[join(destination, ".git" if kept else name(source) if into else "")] = made
            elif copied := dict(_copied(offered, join("/", source), destination, into)):
                contents |= copied
            elif "from" not in step.flags and not re.search(r"[*?\[$]", source):
                # The file is not there now, but the author means it to be there for the build.
                path = join(self._context, source.lstrip("/"))
                absent = not self._files.below(path) or not is_below(path, self._context)
                if absent and not self._is_ignored(path) and not self._is_ignored(path + "/any"):
                    place = join(destination, name(path)) if into and "." in name(path) else destination
                    contents[place] = Origin(self.path, step.line, path)

    def _run(self, step: Instruction, stage: Stage) -> None:
        contents = self.contents[stage]

        def load(path: str) -> tuple[str, str] | None:
            source = contents[path].source if path in contents else ""
            return (source, text) if (text := self._files.text(source)) else None

        mounted: dict[str, Origin] = {}
        for mount in step.flags.get("mount", []):
            parts = {key: value for key, _, value in (part.partition("=") for part in mount.split(","))}
            if parts.get("type", "bind") == "bind":
                at = join(stage.workdir, parts.get("target") or parts.get("dst", ""))
                offered = self._offered(parts.get("from"), step.line)
                mounted |= _copied(offered, join("/", parts.get("source") or parts.get("src", "")), at, False)
        shell = Shell(self.build.variables, stage.workdir, load)
        for command in shell.follow(step.script(keep_lines=True), self.path, step.line):
            self.commands[stage].append(command)
            place = command.absolute(script_of(command))
            if place in contents and contents[place].source:
                self.scripts[place] = contents[place]
            _change_files(command, contents, mounted)


def _matches(paths: Iterable[str], pattern: str) -> Iterator[tuple[str, str]]:
    """Yield each path that a shell glob names or has in a folder, with the part of it below that folder."""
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


def _change_files(command: ShellCommand, contents: dict[str, Origin], mounted: dict[str, Origin]) -> None:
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
        for path in list(filter(name_matcher(values(words, "-name")), contents)):
            del contents[path]
    elif command.program == "git" and "clone" in words and values(words, "--depth") != ["1"]:
        rest = operands(words[words.index("clone") + 1 :], _CLONE_OPTIONS.split())
        if rest:
            folder = rest[1] if len(rest) > 1 else name(rest[0].rstrip("/")).removesuffix(".git")
            contents[command.absolute(folder + "/.git")] = made
