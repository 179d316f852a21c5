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


class Untrusted(Refusal):
    """Evidence cannot be produced or believed: the verdict is INVALID."""


def no_contract() -> SetupError:
    return SetupError("no-contract", "This repository has no contract yet.", "Run `ohx init --lock-tests`.")
