"""How a use case tells whoever is waiting what it is doing."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int = 0, total: int = 0) -> None: ...


def no_progress(stage: str, done: int = 0, total: int = 0) -> None:
    """Nobody is waiting."""
