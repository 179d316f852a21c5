"""Every refusal that ohx can make. Any other exception is a bug in ohx."""


class Refusal(Exception):
    """A stable code, the cause in a sentence, and what to do next."""

    def __init__(self, code: str, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.code = code
        self.cause = cause
        self.remedy = remedy


class SetupError(Refusal):
    """Bad input or a machine that is not ready: exit 2."""


class NotAvailable(SetupError):
    """git does not have a file's content: it was pruned, or never fetched."""


class NotARepository(SetupError):
    """The folder is in no git repository."""


class NoContract(SetupError):
    """Nothing was locked here."""


class ForeignEnvironment(SetupError):
    """The change under test would be part of the environment that judges it."""


class BrokenTree(SetupError):
    """The tests or the build stopped by themselves, and at no limit of time or memory."""


class Unbuildable(SetupError):
    """Packages could not be resolved, fetched or built."""

    def __init__(self, cause: str) -> None:
        remedy = (
            "It needs the network. Choose other `groups` or `requirements` in ohx.toml, "
            "or set `python` there to a venv of your own."
        )
        super().__init__("environment-unbuildable", cause, remedy)


class BuildFailed(Unbuildable):
    """A package's own build backend failed, so the network is not the cause."""

    package = ""  # its name, if it is from an index


class PythonTooOld(Unbuildable):
    """A package needs a later Python."""

    wanted = ""  # such as ">=3.12"


class Untrusted(Refusal):
    """Evidence cannot be produced or believed: the verdict is INVALID."""


class StoreDamaged(Untrusted):
    """A record, a key or a stored file is not what was signed."""


class KeyExposed(Untrusted):
    """Other users can read a private key."""


class MachineExhausted(Untrusted):
    """The disk or an inherited limit is at fault, so another sandbox would do no better."""


class SandboxNotStarted(Untrusted):
    """None of the job has run."""


def no_contract() -> SetupError:
    return NoContract("no-contract", "This repository has no contract yet.", "Run `ohx init --lock-tests`.")
