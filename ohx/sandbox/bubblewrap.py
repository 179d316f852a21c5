"""The bubblewrap backend: namespaces of its own, and a root that holds only what the job may see."""

import os
import shutil
from pathlib import Path

from ohx.core.errors import Untrusted
from ohx.sandbox.inside import syscalls
from ohx.sandbox.interface import Job, Listener, Outcome
from ohx.sandbox.launch import LAUNCHER, PLAIN_PATH, Start, launch
from ohx.sandbox.view import access_rules, links_along, readable_paths, real, require_no_links, rule_above

INSTALL = "Install bubblewrap (`sudo apt install bubblewrap` or `sudo dnf install bubblewrap`)."
REMEDY = (
    "bubblewrap needs user namespaces. On Ubuntu 24.04, give bwrap an AppArmor profile that allows `userns`; "
    "in Docker, use `--sandbox landlock`."
)
# Not at its own path, which may lie inside the repository under test.
_LAUNCHER = Path("/.ohx") / LAUNCHER.name
_DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty"))
_UNFILTERED = "There is no seccomp filter for this processor: kernel keyrings and vsock are in reach."
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
    *("--unshare-cgroup-try", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"),
)


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        # The system's copy first: the caller's PATH may begin with a folder in the repository.
        program = shutil.which("bwrap", path=PLAIN_PATH) or shutil.which("bwrap")
        if program is None:
            raise Untrusted("sandbox-missing", "bwrap is not installed.", INSTALL)
        self._program = os.path.abspath(program)

    def place(self, tree: Path, repository: Path) -> Path:
        return real(repository)

    def run(self, job: Job, listener: Listener) -> Outcome:
        return launch(job, listener, self._arrange, REMEDY)

    def _arrange(self, job: Job, scratch: Path) -> Start:
        root = os.geteuid() == 0
        # The keeper gives this up before the job's process exists.
        powers = ("--cap-add", "CAP_SYS_ADMIN") if root else ()
        return Start(
            tree=real(job.repository),
            tmp=Path(
                "/tmp/tmp"
            ),  # so that the ledger can tell a temporary file from a path in the machine's /tmp
            launcher=_LAUNCHER,
            wrapper=(self._program, *_ISOLATION, *powers, *map(str, _mounts(job, scratch)), "--"),
            plan={"seal_devices": _DEVICES if root else ()},
            gaps=() if syscalls.SUPPORTED else (_UNFILTERED,),
        )


def _mounts(job: Job, scratch: Path) -> list[str | Path]:
    # On disk, since what a job keeps in a tmpfs is memory that no process accounts for.
    for name in ("shm", "var-tmp", "tmp/tmp"):
        (scratch / name).mkdir()
    mounts: list[str | Path] = ["--proc", "/proc", "--dev", "/dev", "--bind", scratch / "shm", "/dev/shm"]
    mounts += ["--bind", scratch / "tmp", "/tmp", "--bind", scratch / "var-tmp", "/var/tmp"]
    mounts += ["--ro-bind", LAUNCHER, _LAUNCHER]
    sealed = [Path("/dev"), Path("/")]
    if os.geteuid() == 0:
        sealed.append(Path("/proc"))  # root needs no capability to write the kernel's settings

    repository = real(job.repository)
    rules = dict(sorted({**access_rules(job), scratch / "home": "write"}.items()))

    def shows_host(path: Path) -> bool:
        above = rule_above(path, rules)
        return above is not None and rules[above] in ("read", "write")

    def in_tree(path: Path) -> Path | None:
        """Where bwrap would make this path, if that is among the candidate's files."""
        if path.is_relative_to(repository) and not shows_host(path):
            return job.tree / path.relative_to(repository)
        return None

    for path, access in rules.items():
        if path == repository:
            mounts += ["--bind", job.tree, path]
        elif access in ("read", "write"):
            if target := in_tree(path):
                require_no_links(job.tree, target)
            mounts += ["--ro-bind" if access == "read" else "--bind", path, path]
        elif shows_host(path) and os.path.isdir(path):
            mounts += ["--tmpfs", path]
            sealed.append(path)
        elif shows_host(path) and os.path.exists(path):
            mounts += ["--ro-bind", "/dev/null", path]

    for mount in job.mounts:
        mounts += ["--bind" if mount.writable else "--ro-bind", mount.source, mount.target]

    for name, target_name in (job.services.links if job.services else {}).items():
        mounts += ["--symlink", target_name, name]

    named = [*readable_paths(job), *job.writable, job.folder, job.repository]
    for link in sorted({link for path in named for link in links_along(path)}):
        if target := in_tree(link):
            require_no_links(job.tree, target.parent)
            if os.path.lexists(target):
                if target.is_symlink() and target.readlink() == link.readlink():
                    continue
                cause = f"The run's files replace {link.relative_to(repository)}, which the tests need."
                raise Untrusted("sandbox-path", cause, "Remove that path from the change.")
        if not shows_host(link):
            mounts += ["--symlink", link.readlink(), link]
    return mounts + [word for path in sealed for word in ("--remount-ro", path)]
