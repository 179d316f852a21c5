"""Lay out in a scratch root what a Dockerfile would build."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ohx.audit.running import disk, toolkit
from ohx.audit.running.dockerfile import Step, expand, is_ignored, steps_in
from ohx.audit.running.machine import Machine, is_mappable, last_words
from ohx.audit.running.results import NotRun
from ohx.audit.running.users import Ownership, home_of, is_root
from ohx.core.paths import ancestors, join, name
from ohx.formats.text import decode

_USUAL = ("/app", "/tests", "/solution", "/opt", "/srv", "/var/lib", "/usr/local/bin", home_of("root"))
_OPEN_TO_ALL = ("/tmp", "/var/tmp", "/logs/verifier", "/logs/agent", "/logs/artifacts")
_ABSOLUTE = re.compile(r"""(?:^|(?<=[\s"'=>(]))(?:/[A-Za-z][\w.-]*)+""")
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_OWNERS, _SCRIPT = "/ohx/build/owners", "/ohx/build/script"
_STEP_SECONDS, _MOST_GUESSES = 120, 60


class Image(Struct):
    root: Path
    variables: dict[str, str] = {}
    workdir: str = "/"
    user: str = "root"
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    owners: list[Ownership] = []
    gaps: list[
        str
    ] = []  # steps that were not carried out, so that its files may differ from the real image's
    guessed: set[str] = set()  # folders that are there only since a job cannot add any to `/`


class Builder:
    def __init__(self, machine: Machine, folder: Path, context: str, mentions: Iterable[str]) -> None:
        """`mentions` are texts whose absolute paths the task may want to write."""
        self._machine, self._folder, self._path = machine, folder, join(context, "Dockerfile")
        self._context = disk.at(machine.task, context)
        if self._context.is_symlink():
            raise NotRun(f"{context} is a symbolic link, which ohx does not follow.")
        self._text = decode(self._path, disk.read(machine.task, self._path) or b"")
        self._ignore = (disk.read(self._context, ".dockerignore") or b"").decode(errors="replace")
        self._mentioned = [path for text in (self._text, *mentions) for path in _ABSOLUTE.findall(text)]
        self._stages: dict[str, Image] = {}
        self._count = 0

    def build(self) -> Image:
        image = None
        arguments: dict[str, str] = {}
        first_arguments: dict[str, str] = {}  # those above the first FROM
        for step in steps_in(self._text):
            known = {"PATH": toolkit.on_path(""), **arguments, **(image.variables if image else {})}
            try:
                if step.keyword == "FROM":
                    image, arguments = self._stage(step.words(first_arguments)), {}
                elif step.keyword == "ARG":
                    for key, equals, value in (word.partition("=") for word in step.words(known)):
                        arguments[key] = value if equals else first_arguments.get(key, "")
                    first_arguments |= {} if image else arguments
                elif image is not None and (why := self._carry_out(step, image, known)):
                    image.gaps.append(f"{self._path}:{step.line} ({step.keyword}: {why})")
            except (ValueError, IndexError) as error:
                raise NotRun(f"{self._path}:{step.line} is not a valid {step.keyword} line.") from error
        if image is None:
            image = self._stage(["scratch"])
            image.gaps.append(f"there is no {self._path} with a FROM line")
        return image

    def _stage(self, words: list[str]) -> Image:
        image = Image(self._folder / str(self._count))
        if base := self._stages.get(words[0].lower()):
            disk.copy(base.root, image.root)
            image.variables, image.owners, image.gaps = {**base.variables}, [*base.owners], [*base.gaps]
            image.workdir, image.user, image.shell = base.workdir, base.user, base.shell
        else:
            self._furnish(image)
        self._stages[str(self._count)] = self._stages[words[-1].lower() if words[1:] else ""] = image
        self._count += 1
        return image

    def _furnish(self, image: Image) -> None:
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

    def _carry_out(self, step: Step, image: Image, known: dict[str, str]) -> str | None:
        """Why not, if it could not."""
        match step.keyword:
            case "ENV":
                words = step.words(known)
                pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
                image.variables |= {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
            case "USER":
                image.user = step.words(known)[0].partition(":")[0]
            case "SHELL":
                image.shell = tuple(step.listed() or image.shell)
            case "WORKDIR":
                move_to(image, " ".join(step.words(known)))
            case "COPY" | "ADD":
                return self._copy(step, image, known)
            case "RUN":
                return self._run(step, image, known)
            case "ENTRYPOINT" if step.listed() != []:
                return "ohx starts no services"
        return None

    def _run(self, step: Step, image: Image, known: dict[str, str]) -> str | None:
        script = step.text + "".join(f"\n{heredoc.text}{heredoc.name}" for heredoc in step.heredocs)
        if step.heredocs and step.text.startswith("<<") and len(step.text.split()) == 1:
            script = step.heredocs[0].text
        argv = step.listed() or [*image.shell, script]
        if script.startswith("#!"):
            disk.write(image.root, _SCRIPT, script.encode(), 0o755)
            argv = [_SCRIPT]
        path = f"{toolkit.KIT}/building:{toolkit.on_path(known['PATH'])}"
        variables = {"HOME": home_of(image.user), **known, "PATH": path, "OHX_OWNERS": _OWNERS}
        disk.make_folder(disk.at(image.root, home_of(image.user)))
        outcome = self._machine.run(image.root, argv, image.workdir, variables, _STEP_SECONDS)
        for line in (disk.read(image.root, _OWNERS) or b"").decode(errors="replace").splitlines():
            owner, depth, owned, *_ = *line.split("\t"), "", ""
            image.owners.append(Ownership(owner.partition(":")[0], owned, depth == "all"))
        for used in (_OWNERS, _SCRIPT):
            disk.remove(disk.at(image.root, used))
        return None if outcome.status == 0 else last_words(outcome, known)

    def _copy(self, step: Step, image: Image, known: dict[str, str]) -> str | None:
        *sources, written = step.words(known)
        target, top = join(image.workdir, written), self._context
        if "from" in step.flags:
            stage = self._stages.get(expand(step.flags["from"], known).lower())
            if stage is None or stage is image:
                return None if "astral-sh/uv" in step.flags["from"] else "it copies from another image"
            top = stage.root
            image.gaps += [gap for gap in stage.gaps if gap not in image.gaps]

        def wanted(source: Path) -> bool:
            if top != self._context or source == top:
                return True
            # An exception further down can bring back part of an ignored folder.
            kept = not is_ignored(str(source.relative_to(top)), self._ignore)
            return kept or (
                disk.is_folder(source) and "!" in self._ignore and any(map(wanted, source.iterdir()))
            )

        found = []
        for heredoc in step.heredocs:
            text = heredoc.text if heredoc.quoted else expand(heredoc.text, known)
            disk.write(self._folder, f"heredocs/{heredoc.name}", text.encode())
            found.append(self._folder / "heredocs" / heredoc.name)
        inline = list(found)
        for source in (source for source in sources if not source.startswith("<<")):
            if "://" in source or source.startswith("git@"):
                return "there is no network"
            matched = sorted(
                glob.glob(join("/", source).lstrip("/") or ".", root_dir=top, include_hidden=True)
            )
            places = [place for path in matched if wanted(place := disk.at(top, path))]
            if not places and not set(source) & set("*?["):
                return f"{source} is missing"
            found += places

        place = disk.at(image.root, target)
        into = (
            written.endswith("/")
            or len(found) > 1
            or (disk.is_folder(place) and not _is_guess(image, target))
        )
        image.guessed.discard(target)
        for each in found:
            if step.keyword == "ADD" and each.name.endswith(_ARCHIVES) and disk.is_file(each):
                disk.copy(each, disk.at(image.root, _SCRIPT))
                unpack = [
                    "/bin/sh",
                    "-c",
                    f'mkdir -p "$0" && tar -xf {_SCRIPT} --no-same-owner -C "$0"',
                    target,
                ]
                outcome = self._machine.run(image.root, unpack, "/", {}, _STEP_SECONDS)
                disk.remove(disk.at(image.root, _SCRIPT))
                if outcome.status != 0:
                    return last_words(outcome, {})
                continue
            for part in sorted(each.iterdir()) if disk.is_folder(each) else [each]:
                path = join(target, part.name) if into or part != each else target
                if not is_mappable(path):
                    return f"the sandbox cannot map {path}"
                disk.copy(part, disk.at(image.root, path), (lambda _: True) if part in inline else wanted)
                self._set_rights(step, image, path, known)
        return None

    def _set_rights(self, step: Step, image: Image, path: str, known: dict[str, str]) -> None:
        image.owners.append(Ownership(expand(step.flags.get("chown", "root"), known).partition(":")[0], path))
        if re.fullmatch("0?[0-7]{3}", mode := step.flags.get("chmod", "")):
            for place in (disk.at(image.root, each) for each in (path, *disk.files_in(image.root, path))):
                if disk.is_file(place) or disk.is_folder(place):
                    place.chmod(int(mode, 8) | (0o700 if disk.is_folder(place) else 0o600))


def move_to(image: Image, workdir: str) -> None:
    image.workdir = join(image.workdir, workdir)
    place = disk.at(image.root, image.workdir)
    if image.workdir != "/" and not is_mappable(image.workdir):
        raise NotRun(f"The task works in {image.workdir}, which the sandbox needs for itself.")
    if not is_root(image.user) and not (disk.is_folder(place) and any(place.iterdir())):
        image.owners.append(Ownership(image.user, image.workdir, False))
    if not place.is_symlink():
        disk.make_folder(place)
    image.guessed.discard(image.workdir)


def _is_guess(image: Image, path: str) -> bool:
    return path in image.guessed and not any(disk.at(image.root, path).iterdir())
