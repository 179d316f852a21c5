"""The Seatbelt profile of one job. Paths are passed as parameters, so no name can change its meaning."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from ohx.sandbox.view import Access

_BASE = r"""(version 1)
(deny default)
(allow process-fork process-exec file-map-executable)
(allow signal (target same-sandbox))
; Denied by name, since it shows other processes' variables and the default is reported to miss it.
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname")
  (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.maxproc") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "kern.sysv.semmns") (sysctl-name "sysctl.proc_translated") (sysctl-name "vm.loadavg"))
; Users and groups. No other service: several start programs outside the sandbox.
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem)
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_"))
(allow system-socket (socket-domain AF_UNIX))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write-data file-ioctl (literal "/dev/ptmx") (literal "/dev/tty"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
(deny system-fcntl (fcntl-command 80 110))
"""


class Profile(Struct, frozen=True):
    text: str
    parameters: dict[str, Path]

    def arguments(self) -> list[str]:
        """For sandbox-exec."""
        defined = [word for name, path in self.parameters.items() for word in ("-D", f"{name}={path}")]
        return [*defined, "-p", self.text]


def profile_for(rules: Mapping[Path, Access], alone: Iterable[Path]) -> Profile:
    """`alone` can be read, but nothing below them."""
    parameters: dict[str, Path] = {}

    def named(kind: str, path: Path) -> str:
        parameters[name := f"{kind}_{len(parameters)}"] = path
        return f'(param "{name}")'

    holes = {path: named("HOLE", path) for path, access in rules.items() if access in ("hidden", "private")}
    lines = [f"(allow file-read* (literal {named('ALONE', path)}))" for path in alone]
    for path, access in rules.items():
        if path in holes:
            continue
        top = named(access.upper(), path)
        # Each grant leaves out its own holes, so the order of the grants does not matter.
        outside = [f" (require-not (subpath {name}))" for hole, name in holes.items() if path in hole.parents]
        where = f"(require-all (subpath {top}){''.join(outside)})"
        if access == "read":
            lines.append(f"(allow file-read* {where})")
            continue
        lines += [
            f"(allow file-read* file-write* {where})",
            f"(allow network-bind network-inbound (local unix-socket (subpath {top})))",
            f"(allow network-outbound (remote unix-socket (subpath {top})))",
        ]
    # ohx goes on using these folders, so a job may not put a link in the place of one.
    writable = [name for name in parameters if name.startswith("WRITE")]
    lines += [f'(deny file-write-unlink (literal (param "{name}")))' for name in writable]
    return Profile(_BASE + "\n".join(lines) + "\n", parameters)
