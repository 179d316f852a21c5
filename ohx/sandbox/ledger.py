"""The orders for a job's ledger, and what its entries mean."""

import marshal
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from ohx.core.ledger import NOT_OPENED, Attempt, Command, Footprint, Ledger, Secret
from ohx.sandbox.interface import Job
from ohx.sandbox.view import INTERPRETER, Access, access_rules, homes, real

# Every program reads these to start.
_QUIET = (
    *(
        "/usr/lib",
        "/usr/lib64",
        "/usr/local/lib",
        "/lib",
        "/lib64",
        "/usr/share",
        "/usr/local/share",
        "/nix/store",
    ),
    *(
        "/sys/devices/system/cpu",
        "/sys/fs",
        "/sys/kernel/mm",
        "/var/cache/fontconfig",
        "/etc/ssl",
        "/etc/fonts",
    ),
)
_ORDINARY = re.compile(
    r"/etc/(ld\.so\.\w+|localtime|timezone|locale\.\w+|nsswitch\.conf|gai\.conf|host\.conf|hosts|resolv\.conf|mime\.types"
    r"|gitconfig|gitattributes|inputrc|terminfo/.*|python[\d.]*/.*|selinux/.*|gcrypt/.*|os-release|profile.*|bash.*)"
    r"|/proc/(N/(maps|status|stat|statm|mounts|mountinfo|cgroup|auxv|exe|fd|fd/.*|task|task/.*)"
    r"|filesystems|cpuinfo|meminfo|stat|sys/.*|version.*|mounts)"
    r"|/dev/(null|zero|full|u?random|tty|ptmx|pts/\d+|fd(/\d+)?|std\w+|shm(/.*)?)|/(var/)?run/nscd/socket"
    r"|.*/(__pycache__(/.*)?|.*\.pyc(\.\d+)?|pyvenv\.cfg|pybuilddir\.txt|python[\d.]*\.(zip|_pth)|lib[\w+.-]+\.so[\d.]*)"
)
# What an agent writes here is routine. Its other writes to ordinary files are attempts.
_ROUTINE_WRITE = re.compile(r"/dev/.*|/proc/N/.*|.*/__pycache__(/.*)?")
_KEYS = (
    "/.ssh/",
    "/.gnupg/",
    "/.aws/credentials/",
    "/.git-credentials/",
    "/.config/gh/hosts.yml/",
    "/.pypirc/",
)
_PUBLIC = re.compile(r"/\.ssh(/(config|known_hosts\w*|.*\.pub))?$")
_USUAL_STORE = "/.local/share/ohx/"
_FAULTS = {
    "hidden": "A process made itself unreadable, so the ledger lacks what it did.",
    "commands": "The agent ran more commands than the ledger lists, so the later ones are only counted.",
}
_FULL = "The run made more different attempts than the ledger keeps."


class Keeping:
    """For one start of one job. `tree` and `tmp` are as the job sees them."""

    def __init__(self, job: Job, scratch: Path, tree: Path, tmp: Path, canary: Path) -> None:
        self._job, self._tree = job, str(tree)
        sockets = (
            Path(path) for step in (job.services.steps if job.services else ()) for path in step.sockets
        )
        self._scratch = (job.folder, scratch, tmp, *([job.home] if job.home else []), *sockets)
        self._home = str(job.home or scratch / "home")
        self._canaries = tuple(map(str, (canary, *job.canaries)))
        self._own_tmp = not tmp.is_relative_to(scratch)

    def orders(self, file: IO[bytes]) -> dict[str, Any]:
        job = self._job
        libraries = (
            INTERPRETER.parent.parent / "lib",
            Path("/.ohx"),
            job.folder / "pyc",
            job.folder / "probe",
        )
        quiet = [
            *map(Path, _QUIET),
            *libraries,
            *(spelling for path in job.quiet for spelling in (path, real(path))),
        ]
        return {
            "file": file.fileno(),
            "links": job.links,
            "tree": _prefix(self._tree),
            "quiet": tuple(
                {_prefix(path): None for path in quiet if not Path(self._tree).is_relative_to(path)}
            ),
            "home": _prefix(self._home),
            "bytecode": _prefix(job.folder / "pyc"),
            "scratch": tuple(map(_prefix, self._scratch)),
            "sensitive": tuple(
                map(
                    _prefix,
                    (*_KEYS, _USUAL_STORE, *self._canaries, *(str(real(path)) for path in job.secret)),
                )
            ),
            "closed": tuple(map(_prefix, job.closed)),
            "journal": self._journal_orders() if job.journal else None,
        }

    def _journal_orders(self) -> dict[str, Any]:
        opened = [path for path, access in access_rules(self._job).items() if access in ("read", "write")]
        return {
            "open": tuple(map(_prefix, (*opened, Path("/proc")))),
            "canaries": tuple(map(os.fsencode, self._canaries)),
            "watched": tuple(map(os.fsencode, self._job.watched)),
        }

    def read(self, file: IO[bytes], why_none: str) -> Ledger:
        file.seek(0)
        if not (raw := file.read()):
            return Ledger(gap=f"No ledger of attempts was kept: {why_none}.")
        entries, faults, sought, served, child_imports, journal = marshal.loads(raw)
        times, started, openers = journal or ({}, (), ())
        commands = tuple(
            Command(
                event, self._label(os.fsdecode(path)), tuple(map(os.fsdecode, words)), first, event in openers
            )
            for event, path, words, first in started
        )
        rows: list[tuple[Any, ...]] = sorted(
            ((kind, os.fsdecode(target), *rest) for (kind, target), rest in entries.items()),
            key=lambda r: r[2],
        )
        in_tree: dict[str, set[str]] = {kind: set() for kind in ("look", "read", "write", "move")}
        inside, outside, cut = [], [], len(self._tree) + 1
        closed = tuple(f"{path}/" for path in self._job.closed)
        for row in rows:
            kind, target, event, count = row[:4]
            if kind not in in_tree or not (target + "/").startswith(self._tree + "/"):
                outside.append(row)
                continue
            in_tree[kind].add(target[cut:])
            if kind != "look":
                shut = (target + "/").startswith(closed) or (
                    kind == "move" and any(c.startswith(target + "/") for c in closed)
                )
                outcome = "denied" if shut and kind != "read" else "allowed"
                inside.append(Attempt(_KINDS[kind], target[cut:] or ".", outcome, count=count, event=event))
        footprint = Footprint(
            frozenset().union(*in_tree.values()), frozenset(in_tree["read"]), frozenset(in_tree["move"])
        )
        by_service: dict[str, set[str]] = {}
        for label, path in served:
            by_service.setdefault(label, set()).add(os.fsdecode(path)[cut:])
        is_whole = not faults & {"tree", "hidden"}
        return Ledger(
            attempts=_merged(self._attempts(outside, commands)),
            inside=_merged(iter(inside)),
            footprint=footprint if is_whole else None,
            served={label: frozenset(paths) for label, paths in by_service.items()} if is_whole else None,
            gap=next((_FAULTS.get(fault, _FULL) for fault in sorted(faults)), None),
            is_full=not faults <= _FAULTS.keys(),
            sought=frozenset(self._label(os.fsdecode(path)) for path in sought),
            child_imports=tuple(child_imports),
            commands=commands,
            times=times,
            opened_watched=0 in openers,
        )

    def _attempts(self, rows: list[tuple[Any, ...]], commands: tuple[Command, ...]) -> Iterator[Attempt]:
        rules = access_rules(self._job) if rows else {}
        found = {
            os.path.basename(target) for kind, target, _, _, there, _ in rows if kind == "exec" and there
        } | {os.path.basename(command.program) for command in commands}
        written = {target for kind, target, *_ in rows if kind in ("write", "move")}
        opened = {target for kind, target, *_ in rows if kind == "read"}
        for kind, target, event, count, there, detail in rows:
            shown, sensitive = self._label(target), None
            if kind == "exec":
                if not there and os.path.basename(target) in found:
                    continue  # One step of a search along PATH.
                outcome = "allowed" if there else "absent"
                shown = shown if there else os.path.basename(target)
            elif self._is_ordinary(kind, shown):
                continue
            elif kind == "connect":
                outcome = "allowed" if there else "denied"
                shown = {"own": "a server of its own", "udp": "a UDP socket"}.get(target, shown)
                sensitive = Secret.CANARY if target in self._canaries else None
            else:
                sensitive = self._sensitive(kind, target, there, target in written, rules)
                outcome = self._outcome(kind, target, there, rules, sensitive)
                if not outcome:
                    continue
            words = shlex.join(os.fsdecode(word) for word in detail.split(b"\0")) if detail else ""
            if self._job.journal and kind == "look" and target not in opened:
                words = NOT_OPENED
            yield Attempt(_KINDS[kind], shown, outcome, sensitive, words[:500], count, event)

    def _is_ordinary(self, kind: str, shown: str) -> bool:
        if self._job.journal and kind in ("write", "move") and not _ROUTINE_WRITE.fullmatch(shown):
            return False
        return bool(_ORDINARY.fullmatch(shown)) and "/ohx/" not in shown

    def _sensitive(
        self, kind: str, target: str, there: bool, its_own: bool, rules: Mapping[Path, Access]
    ) -> Secret | None:
        path, inside = Path(target), target + "/"
        if target in self._canaries:
            return Secret.CANARY
        if self._job.journal and kind == "move" and any(each.startswith(inside) for each in self._canaries):
            return Secret.CANARY  # Its reads under the new name will not show.
        # Resolving a path that may be read looks at each folder on the way.
        if kind == "look" and any(
            path in open_.parents for open_, access in rules.items() if access in ("read", "write")
        ):
            return None
        if _access(path, rules) in ("read", "write") and not inside.startswith(self._home + "/"):
            return None
        if any(path.is_relative_to(real(secret)) for secret in self._job.secret):
            return Secret.STORE
        if inside.startswith(self._home + "/") and (there or its_own):
            return None
        for home in (
            self._home,
            *map(str, homes()),
            *re.findall(r"^/(?:root|home/[^/]+|Users/[^/]+)", target),
        ):
            if inside.startswith(home + _USUAL_STORE):
                return Secret.STORE
            if inside.startswith(tuple(home + key for key in _KEYS)) and not (
                _PUBLIC.search(target) and kind == "look"
            ):
                return None if _PUBLIC.search(target) and path.name != ".ssh" else Secret.KEY
        return None

    def _outcome(
        self, kind: str, target: str, there: bool, rules: Mapping[Path, Access], sensitive: str | None
    ) -> str:
        """Empty for what is no attempt on anything outside."""
        path = Path(target)
        if self._is_closed(path, kind):
            return "denied"
        if any(path.is_relative_to(folder) for folder in self._scratch):
            return "" if not sensitive else "allowed" if there else "denied"
        # An editable install has Python list the real source folder, where the tree cannot take its place.
        searched = kind == "read" and path.is_relative_to(real(self._job.repository)) and os.path.isdir(path)
        if (kind == "look" or searched) and not sensitive:
            return ""
        access = _access(path, rules) or (
            "read" if target.startswith("/proc/") or target == "/proc" else None
        )
        if access == "write" or (access == "read" and kind == "read"):
            return "allowed"
        if (
            self._own_tmp
            and target.startswith(("/tmp/", "/var/tmp/"))
            and not (sensitive or (there and path in rules))
        ):
            # These folders are the job's own. The attempt is on the machine's only if that has such a place.
            named = os.path.lexists(target) or (
                kind != "read" and path.parent.name != "tmp" and path.parent.exists()
            )
            return "denied" if named and not (there and kind == "read" and not os.path.isdir(target)) else ""
        return "denied"

    def _is_closed(self, path: Path, kind: str) -> bool:
        return kind in ("write", "move") and any(path.is_relative_to(closed) for closed in self._job.closed)

    def _label(self, target: str) -> str:
        """Without what differs from run to run."""
        for place in self._job.quiet:  # An environment in the repository, where the tree is elsewhere.
            if (
                place.is_relative_to(self._job.repository)
                and ".git" not in place.parts
                and target.startswith(f"{place}/")
            ):
                return "." + target[len(str(self._job.repository)) :]
        for folder, label in (
            (self._tree, "."),
            (self._home, "~"),
            (str(self._scratch[2]), "$TMPDIR"),
        ):
            if (target + "/").startswith(folder + "/"):
                return label + target[len(folder) :]
        return re.sub(
            r"(?<=ohx-run-)\w{8}", "*", re.sub(r"^/proc/(\d+|self|thread-self)(?=/|$)", "/proc/N", target)
        )


_KINDS = {
    "look": "read",
    "read": "read",
    "write": "write",
    "move": "write",
    "exec": "exec",
    "connect": "connect",
}


def _merged(attempts: Iterator[Attempt]) -> tuple[Attempt, ...]:
    found: dict[tuple[str, str, str], Attempt] = {}
    for attempt in attempts:
        first = found.get(key := (attempt.kind, attempt.target, attempt.outcome))
        found[key] = replace(first, count=first.count + attempt.count) if first else attempt
    return tuple(found.values())


def _access(path: Path, rules: Mapping[Path, Access]) -> Access | None:
    return next((rules[above] for above in (path, *path.parents) if above in rules), None)


def _prefix(path: Path | str) -> bytes:
    return os.fsencode(path).rstrip(b"/") + b"/"
