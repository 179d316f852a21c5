"""Picks a backend by name, or by trying each."""

import sys

from ohx.core.errors import MachineExhausted, SandboxNotStarted, SetupError, Untrusted
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import SANDBOX_NAMES, Job, Limits, Sandbox


def backend_names() -> tuple[str, ...]:
    """What "auto" tries on this system, in order."""
    return ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")


def choose_sandbox(name: str) -> Sandbox:
    """A sandbox that has just started here, canaries and all. "auto" never gives "none"."""
    if name not in SANDBOX_NAMES:
        remedy = f"Use one of: {', '.join(SANDBOX_NAMES)}."
        raise SetupError("sandbox-unknown", f"There is no sandbox called {name!r}.", remedy)
    if name == "none":
        return _backend(name)
    if name != "auto":
        return _tried(_backend(name))
    refusals = {}
    for candidate in backend_names():
        try:
            return _tried(_backend(candidate))
        except Untrusted as refusal:
            if isinstance(refusal, MachineExhausted):
                raise
            refusals[candidate] = refusal
    causes = " ".join(f"{candidate}: {refusal.cause}" for candidate, refusal in refusals.items())
    remedies = " Or: ".join(dict.fromkeys(refusal.remedy for refusal in refusals.values()))
    raise Untrusted("sandbox-unavailable", f"No sandbox starts on this machine. {causes}", remedies)


def _backend(name: str) -> Sandbox:
    if name == "none":
        from ohx.sandbox.unconfined import Unconfined

        return Unconfined()
    if name == "bubblewrap" and sys.platform == "linux":
        from ohx.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap()
    if name == "landlock" and sys.platform == "linux":
        from ohx.sandbox.landlock import Landlock

        return Landlock()
    if name == "seatbelt" and sys.platform == "darwin":
        from ohx.sandbox.seatbelt import Seatbelt

        return Seatbelt()
    cause = f"ohx has no {name} sandbox for this system."
    raise Untrusted("sandbox-missing", cause, "Run ohx on Linux or macOS, with `--sandbox auto`.")


def _tried(sandbox: Sandbox) -> Sandbox:
    with run_folder() as folder:
        tree = folder / "tree"
        tree.mkdir()
        job = Job(
            ("/bin/sh", "-c", ":"),
            folder,
            tree,
            folder.parent / "repository",
            limits=Limits(60),
            ledger=False,
        )
        outcome = sandbox.run(job, lambda line: True)
    if outcome.status != 0:
        said = outcome.output.decode(errors="replace").strip() or outcome.ending
        cause = f"The {sandbox.name} sandbox could not run /bin/sh: {said}"
        raise SandboxNotStarted(
            "sandbox-not-started", cause, "Check that /bin/sh works, or choose another sandbox."
        )
    return sandbox
