"""A change as a merge train has queued it."""

from collections.abc import Sequence
from pathlib import Path

from ohx.gate.pulls import Request, local_request
from ohx.gate.site import Site
from ohx.model.errors import SetupError


def queued_request(site: Site, base: str, head: str, queued: str, files: Sequence[Path]) -> Request:
    """The files of `queued` are judged. The head's approval holds only if merging the head gives exactly those."""
    landing = local_request(site, base, queued, files)
    try:
        alone = local_request(site, base, head, files)
    except SetupError:
        return landing  # The forge may merge what libgit2 takes for a conflict.
    return alone if alone.merge.result.content == landing.merge.result.content else landing
