"""Runs the hook that was there before ours, as git would have."""

import errno
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.git.hook_places import MANAGED
from ohx.hooks.managers import CHAINED
from ohx.sandbox import signals

_GRACE_SECONDS = 30


def kept_hook(ours: Path, name: str) -> Path:
    return ours.with_name(f"{name}.before-ohx")


def run_earlier(ours: Path, name: str, arguments: Sequence[str], stdin: bytes) -> bool:
    """Whether it lets git go on."""
    if (script := os.environ.get(CHAINED)) and ours.parent.name == MANAGED and Path(script).name == name:
        return _passes(["/bin/sh", "-e", script, *arguments], stdin)  # as husky runs it
    kept = kept_hook(ours.absolute(), name)
    if not (kept.is_file() and os.access(kept, os.X_OK)):
        return True
    if os.environ.get("PRE_COMMIT_RUNNING_LEGACY") and b"hook-impl" in kept.read_bytes():
        return True  # It is the pre-commit framework's script, and that is what called us.
    with _under_its_name(kept, name) as program:
        try:
            return _passes([program, *arguments], stdin)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                cause = f"Your earlier hook {kept} does not start: {error.strerror}."
                raise SetupError("hook-broken", cause, "Check its first line, or delete it.") from error
        # Git gives a script with no #! line to the shell.
        return _passes(["/bin/sh", program, *arguments], stdin)


def _passes(argv: Sequence[str | Path], stdin: bytes) -> bool:
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as hook:
        try:
            hook.communicate(stdin)
        except KeyboardInterrupt:
            # It gets time to clean up, since a hook may have put unstaged work aside.
            if signals.received() != signal.SIGINT:  # The terminal sends that one to the hook too.
                hook.terminate()
            with suppress(subprocess.TimeoutExpired):
                hook.wait(_GRACE_SECONDS)
            hook.kill()
            raise
    return hook.returncode == 0


@contextmanager
def _under_its_name(kept: Path, name: str) -> Iterator[Path]:
    """A folder of links, beside the real one, in which the hook has its old name and its old neighbours.

    Hook managers choose what to run by the name and folder of $0, and pass silently when they find nothing.
    """
    real = kept.parent.resolve()
    # Where the folder above is read-only, the name and the neighbours can still be kept.
    beside = real.parent if os.access(real.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".ohx-hooks-", dir=beside) as made:
        folder = Path(made)
        (folder / ".gitignore").write_text("*\n")
        for entry in set(os.listdir(real)) - {name, ".gitignore"}:
            (folder / entry).symlink_to(real / entry)
        # A hook that was a link still leads to the same place in one step.
        target = kept.readlink() if kept.is_symlink() else Path(kept.name)
        (folder / name).symlink_to(real / target)
        yield folder / name
