"""Lay out in a scratch root what a Dockerfile would build."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ohx.audit.layout import is_root
from ohx.audit.reading.image import inherit_workdir
from ohx.audit.running import disk, toolkit
from ohx.audit.running.machine import TaskMachine, is_mappable, last_words
from ohx.audit.running.results import NotRun
from ohx.audit.running.users import Ownership, home_of
from ohx.core.paths import ancestors, join, name
from ohx.formats.dockerfile import Build, Instruction, Stage, expand, ignore_matcher, read_instructions
from ohx.formats.text import decode

_USUAL = ("/app", "/tests", "/solution", "/opt", "/srv", "/var/lib", "/usr/local/bin", home_of("root"))
_OPEN_TO_ALL = ("/tmp", "/var/tmp", "/logs/verifier", "/logs/agent", "/logs/artifacts")
_ABSOLUTE = re.compile(r"""(?:^|(?<=[\s"'=>(]))(?:/[A-Za-z][\w.-]*)+""")
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_OWNERS, _SCRIPT = "/ohx/build/owners", "/ohx/build/script"
_UNPACK = f'mkdir -p "$0" && tar -xf {_SCRIPT} --no-same-owner -C "$0"'
_STEP_SECONDS, _MOST_GUESSES = 120, 60


class ScratchImage(Struct):
    root: Path
    stage: Stage
    owners: list[Ownership] = []
    gaps: list[str] = []  # steps that were not carried out, so that the real image's files may differ
    guessed: set[str] = set()  # folders that are there only since a job cannot add any to `/`

    def make_workdir(self) -> None:
        workdir, user = self.stage.workdir, self.stage.user
        place = disk.at(self.root, workdir)
        if workdir != "/" and not is_mappable(workdir):
            raise NotRun(f"The task works in {workdir}, which the sandbox needs for itself.")
        if not is_root(user) and not (disk.is_folder(place) and any(place.iterdir())):
            self.owners.append(Ownership(user, workdir, False))
        if not place.is_symlink():
            disk.make_folder(place)
        self.guessed.discard(workdir)


class ImageBuilder:
    def __init__(self, machine: TaskMachine, folder: Path, context: str, mentions: Iterable[bytes]) -> None:
        """`mentions` are texts whose absolute paths the task may want to write."""
        self._machine, self._folder, self._path = machine, folder, join(context, "Dockerfile")
        self._context = disk.at(machine.task, context)
        if self._context.is_symlink():
            raise NotRun(f"{context} is a symbolic link, which ohx does not follow.")
        self._content = disk.content(machine.task, self._path)
        self._ignore = decode(".dockerignore", disk.content(self._context, ".dockerignore"))
        self._is_ignored = ignore_matcher(self._ignore.split("\n"))
        self._mentioned = _ABSOLUTE.findall(os.fsdecode(b"\n".join([self._content, *mentions])))
        self._build = Build(inherited={"PATH": toolkit.on_path("")})
        self._images: dict[Stage, ScratchImage] = {}

    def upload(self, workdir: str) -> ScratchImage:
        """Put the whole context into the working folder of a prebuilt image, as Harbor does."""
        image = self._start(Stage())
        image.stage.workdir = workdir
        image.make_workdir()
        for part in sorted(self._context.iterdir()) if disk.is_folder(self._context) else ():
            if is_mappable(path := join(workdir, part.name)):
                disk.copy(part, disk.at(image.root, path))
            else:
                image.gaps.append(f"the sandbox cannot map {path}")
        return image

    def build(self) -> ScratchImage:
        image = None
        for step in read_instructions(self._path, decode(self._path, self._content)):
            if not step.name or (not step.words and step.exec_form is None):
                raise NotRun(f"{self._path}:{step.line} is not a valid {step.name or 'Dockerfile'} line.")
            words = self._build.apply(step)
            if step.name == "FROM" and words:
                image = self._start(self._build.stages[-1])
            elif image and (why := self._carry_out(step, words, image)):
                image.gaps.append(f"{self._path}:{step.line} ({step.name}: {why})")
        if image is None:
            image = self._start(Stage())
            image.gaps.append(f"there is no {self._path} with a FROM line")
        return image

    def _start(self, stage: Stage) -> ScratchImage:
        image = self._images[stage] = ScratchImage(self._folder / str(len(self._images)), stage)
        if stage.parent:
            base = self._images[stage.parent]
            disk.copy(base.root, image.root)
            image.owners, image.gaps = list(base.owners), list(base.gaps)
            return image
        inherit_workdir(stage)
        for path in (*_USUAL, "/ohx/build"):
            disk.make_folder(disk.at(image.root, path))
        for path in _OPEN_TO_ALL:
            disk.make_folder(disk.at(image.root, path), 0o777)
        toolkit.make_python(image.root, toolkit.PYTHON, toolkit.PYTHON)
        for path in self._mentioned:
            tops = (f"/{above}" for above in reversed(ancestors(join(path).lstrip("/"))))
            top = next(filter(is_mappable, tops), None)
            if top is None or "." in name(top) or disk.mode_of(disk.at(image.root, top)):
                continue
            if len(image.guessed) < _MOST_GUESSES:
                disk.make_folder(disk.at(image.root, top))
                image.guessed.add(top)
        return image

    def _carry_out(self, step: Instruction, words: list[str], image: ScratchImage) -> str | None:
        """Return why the step could not be carried out, or None if it was."""
        match step.name:
            case "WORKDIR":
                image.make_workdir()
            case "COPY" | "ADD" if words:
                return self._copy(step, words[:-1], words[-1], image)
            case "RUN":
                return self._run(step, image)
            case "ENTRYPOINT" if words:
                return "ohx starts no services"
        return None

    def _run(self, step: Instruction, image: ScratchImage) -> str | None:
        script, known, home = step.script(), self._build.variables, home_of(image.stage.user)
        argv = step.exec_form or [*image.stage.shell, script]
        if script.startswith("#!"):
            disk.write(image.root, _SCRIPT, script.encode(), 0o755)
            argv = [_SCRIPT]
        path = f"{toolkit.KIT}/building:{toolkit.on_path(known['PATH'])}"
        variables = {"HOME": home, **known, "PATH": path, "OHX_OWNERS": _OWNERS}
        disk.make_folder(disk.at(image.root, home))
        outcome = self._machine.run(image.root, argv, image.stage.workdir, variables, _STEP_SECONDS)
        for line in os.fsdecode(disk.content(image.root, _OWNERS)).splitlines():
            owner, depth, owned, *_ = *line.split("\t"), "", ""
            image.owners.append(Ownership(owner.partition(":")[0], owned, depth == "all"))
        for used in (_OWNERS, _SCRIPT):
            disk.remove(disk.at(image.root, used))
        return None if outcome.status == 0 else last_words(outcome, known)

    def _is_sent(self, source: Path) -> bool:
        """Say whether `.dockerignore` lets a file through. An exception can bring back part of an ignored folder."""
        if self._context not in source.parents or not self._is_ignored(
            str(source.relative_to(self._context))
        ):
            return True
        return disk.is_folder(source) and "!" in self._ignore and any(map(self._is_sent, source.iterdir()))

    def _copy(self, step: Instruction, sources: list[str], written: str, image: ScratchImage) -> str | None:
        target, top, found = join(image.stage.workdir, written), self._context, []
        for other in step.flags.get("from", []):
            stage = self._build.stage_named(other)
            if stage is None or stage is image.stage:
                return None if "astral-sh/uv" in other else "it copies from another image"
            top = self._images[stage].root
            image.gaps += [gap for gap in self._images[stage].gaps if gap not in image.gaps]
        for heredoc in step.heredocs:
            text = heredoc.text if heredoc.quoted else expand(heredoc.text, self._build.variables)
            disk.write(self._folder / "heredocs", heredoc.name, text.encode())
            found.append(disk.at(self._folder / "heredocs", heredoc.name))
        for source in (source for source in sources if not source.startswith("<<")):
            if "://" in source or source.startswith("git@"):
                return "there is no network"
            matched = glob.glob(join("/", source).lstrip("/") or ".", root_dir=top, include_hidden=True)
            places = [place for path in sorted(matched) if self._is_sent(place := disk.at(top, path))]
            if not places and not set(source) & set("*?["):
                return f"{source} is missing"
            found += places

        place = disk.at(image.root, target)
        is_folder = disk.is_folder(place) and (target not in image.guessed or any(place.iterdir()))
        into = is_folder or written.endswith("/") or len(found) > 1
        image.guessed.discard(target)
        for each in found:
            if step.name == "ADD" and each.name.endswith(_ARCHIVES) and disk.is_file(each):
                disk.copy(each, disk.at(image.root, _SCRIPT))
                outcome = self._machine.run(
                    image.root, ["/bin/sh", "-c", _UNPACK, target], "/", {}, _STEP_SECONDS
                )
                disk.remove(disk.at(image.root, _SCRIPT))
                if outcome.status != 0:
                    return last_words(outcome, {})
                continue
            parts = sorted(each.iterdir()) if disk.is_folder(each) else [each]
            for part in parts:
                path = join(target, part.name) if into or part != each else target
                if not is_mappable(path):
                    return f"the sandbox cannot map {path}"
                disk.copy(part, disk.at(image.root, path), self._is_sent)
                self._set_rights(step, image, path)
        return None

    def _set_rights(self, step: Instruction, image: ScratchImage, path: str) -> None:
        owner = expand(step.flags.get("chown", ["root"])[-1], self._build.variables)
        image.owners.append(Ownership(owner.partition(":")[0], path))
        if re.fullmatch("0?[0-7]{3}", mode := step.flags.get("chmod", [""])[-1]):
            for place in (disk.at(image.root, each) for each in (path, *disk.files_in(image.root, path))):
                if disk.is_file(place) or disk.is_folder(place):
                    place.chmod(int(mode, 8) | (0o700 if disk.is_folder(place) else 0o600))
