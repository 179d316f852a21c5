"""A change as a merge train has queued it."""

from collections.abc import Sequence
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.gate.context import Context
from ohx.gate.pulls import MergeRequest, local_request


def queued_request(
    context: Context, base: str, head: str, queued: str, files: Sequence[Path]
) -> MergeRequest:
    """The files of `queued` are judged. The head's approval holds only if merging the head gives exactly those."""
    landing = local_request(context, base, queued, files)
    try:
        alone = local_request(context, base, head, files)
    except SetupError:
        return landing  # The forge may merge what libgit2 takes for a conflict.
    return alone if alone.merge.result.content == landing.merge.result.content else landing
