"""Fetch the baseline that a push of the base commit left behind.

Not the Actions cache: that prefers entries which an earlier push to the same pull request saved.
"""

import io
import zipfile
import zlib

from msgspec import Struct

from ohx.forge.api import MOST_BYTES, Api, NoAnswerError

BASELINE_FILE = "baseline.json"
_MOST_TRIED = 10


class _RunOf(Struct, frozen=True):
    id: int
    head_sha: str


class _Artifact(Struct, frozen=True):
    id: int
    expired: bool
    workflow_run: _RunOf | None = None


class _Artifacts(Struct, frozen=True):
    artifacts: list[_Artifact]


class _Run(Struct, frozen=True):
    event: str
    head_sha: str


def saved_baseline(api: Api, repository: str, base: str) -> bytes | None:
    """Any run can use the name. Only a push of `base` itself ran nothing but the base's code."""
    at = f"/repos/{repository}/actions"
    try:
        listed = api.get(f"{at}/artifacts?name=ohx-baseline-{base}&per_page=100", _Artifacts).artifacts
        runs = {a.id: a.workflow_run for a in listed if a.workflow_run and not a.expired}
        for artifact, run in [pair for pair in runs.items() if pair[1].head_sha == base][:_MOST_TRIED]:
            if api.get(f"{at}/runs/{run.id}", _Run) == _Run("push", base):
                archive = zipfile.ZipFile(io.BytesIO(api.download(f"{at}/artifacts/{artifact}/zip")))
                with archive.open(BASELINE_FILE) as file:
                    return file.read(4 * MOST_BYTES)
    except (NoAnswerError, zipfile.BadZipFile, zlib.error, KeyError, EOFError):
        pass  # The baseline is then run again.
    return None
