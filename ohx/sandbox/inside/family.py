"""Finds, measures and ends the keeper's descendants, through Linux's /proc."""

import os
import signal

PAGE = os.sysconf("SC_PAGE_SIZE")
_PARENT, GROUP, _THREADS, _RESIDENT = 1, 2, 17, 21  # fields of /proc/PID/stat, counted after the name


def read(path: str) -> bytes:
    """A file of /proc, or nothing if its process has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


class Family:
    def __init__(self) -> None:
        # A stranger never becomes a descendant. The inode tells a reused number from its last owner.
        self._strangers: set[tuple[int, int]] = set()

    def members(self) -> dict[int, list[bytes]]:
        """Each descendant, with the fields of its stat file."""
        if not os.path.isdir("/proc/self"):
            return {}
        me = os.getpid()
        with os.scandir("/proc") as entries:
            present = {(int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()}
        self._strangers &= present
        stats, children = {}, dict[int, list[int]]()
        for pid, _ in present - self._strangers:
            fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            # A process that is being reaped shows no threads, and 0 as its parent.
            if pid != me and fields and int(fields[_THREADS]):
                stats[pid] = fields
                children.setdefault(int(fields[_PARENT]), []).append(pid)
        strangers = set(_descend(children, [0, os.getppid(), *(pid for pid, _ in self._strangers)]))
        self._strangers |= {entry for entry in present if entry[0] in strangers}
        return {pid: stats[pid] for pid in _descend(children, [me])}

    def excess(self, processes: int, memory_bytes: int) -> str | None:
        """The limit that the family is over, if any."""
        members = self.members()
        if sum(int(fields[_THREADS]) for fields in members.values()) > processes:
            return "processes"
        resident = {pid: _resident(pid, fields) for pid, fields in members.items()}
        # Resident sizes are cheap but count shared pages many times, so they can only acquit.
        if sum(resident.values()) > memory_bytes and sum(map(_share, resident)) > memory_bytes:
            return "memory"
        return None

    def end(self) -> None:
        """Kill until no child is left. Orphans become the keeper's children, so none is missed."""
        me, rounds = os.getpid(), 0
        while True:
            try:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            except ChildProcessError:
                return
            # The list of children is quick enough to catch a process that keeps forking and exiting.
            # The full search covers a whole tree at once, and kernels without that list.
            for pid in read(f"/proc/{me}/task/{me}/children").split():
                kill(int(pid))
            if rounds % 100 == 0:
                for member in Family().members():
                    kill(member)
            rounds += 1
            os.sched_yield()


def kill(pid: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, signal.SIGKILL)
    except OSError:
        pass


def _descend(children: dict[int, list[int]], roots: list[int]) -> list[int]:
    found = [child for root in roots for child in children.pop(root, [])]
    for pid in found:
        found += children.pop(pid, [])
    return found


def _live_thread(pid: int) -> str:
    """A process whose first thread has ended shows its memory only through another."""
    try:
        return f"/proc/{pid}/task/{os.listdir(f'/proc/{pid}/task')[-1]}"
    except (OSError, IndexError):
        return f"/proc/{pid}"


def _resident(pid: int, fields: list[bytes]) -> int:
    return int(fields[_RESIDENT]) * PAGE or _kilobytes(read(f"{_live_thread(pid)}/status"), b"VmRSS")


def _share(pid: int) -> int:
    """The process's share of the memory that the kernel cannot take back."""
    folder = _live_thread(pid)
    return _kilobytes(read(f"{folder}/smaps_rollup"), b"Pss_Anon", b"Pss_Shmem") or _kilobytes(
        read(f"{folder}/status"), b"RssAnon", b"RssShmem"
    )


def _kilobytes(table: bytes, *names: bytes) -> int:
    rows = (line.partition(b":") for line in table.splitlines())
    return sum(int(value.split()[0]) * 1024 for name, _, value in rows if name in names)
