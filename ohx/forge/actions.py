"""What a job of GitHub Actions is told, and how it answers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ohx.core.contract import Unprotected
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.forge.gate_calls import REPORT_ONLY
from ohx.formats.escape import line, lines

Sha = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
_QUEUED = re.compile(r"refs/heads/gh-readonly-queue/.+/pr-([0-9]{1,10})-[0-9a-f]+")
# GitHub shows ten annotations of a level, and drops a summary of more than 1 MiB.
_ANNOTATIONS, _SUMMARY_BYTES = 10, 900_000


class _Side(Struct, frozen=True):
    sha: Sha
    ref: str


class PullRequest(Struct, frozen=True):
    number: int
    head: _Side
    base: _Side


class MergeGroup(Struct, frozen=True):
    head_sha: Sha
    head_ref: str
    base_sha: Sha

    @property
    def number(self) -> int | None:
        """Of the pull request that this entry of the queue adds."""
        return int(found[1]) if (found := _QUEUED.fullmatch(self.head_ref)) else None


class _Event(Struct, frozen=True):
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None


class ActionsJob(Struct, frozen=True):
    repository: str
    server: str
    api: str
    change: PullRequest | MergeGroup | None


def read_job(variables: Mapping[str, str]) -> ActionsJob:
    try:
        event = msgspec.json.decode(Path(variables["GITHUB_EVENT_PATH"]).read_bytes(), type=_Event)
        names = ("GITHUB_REPOSITORY", "GITHUB_SERVER_URL", "GITHUB_API_URL")
        repository, server, api = (variables[name] for name in names)
    except (KeyError, OSError, msgspec.DecodeError, UnicodeError) as error:
        reason = f"${error.args[0]} is not set" if isinstance(error, KeyError) else str(error)
        raise SetupError(
            "event-unreadable",
            f"The event of this GitHub Actions job cannot be read: {reason}.",
            "Outside GitHub Actions, run `ohx gate --no-github --base REV`.",
        ) from None
    return ActionsJob(repository, server, api, event.pull_request or event.merge_group)


def annotations(findings: Sequence[Finding], report_only: bool = False) -> Iterator[str]:
    if report_only:
        yield command("warning", REPORT_ONLY, {"title": "ohx enforces nothing"})
    errors = [finding for finding in findings if finding.severity != "note"]
    notes = [finding for finding in findings if finding.severity == "note"]
    for level, chosen in (("warning" if report_only else "error", errors), ("notice", notes)):
        for finding in chosen[:_ANNOTATIONS]:
            properties = {"title": f"ohx {finding.rule}"}
            if finding.path:
                properties |= {"file": finding.path} | ({"line": str(finding.line)} if finding.line else {})
            text = "\n".join(filter(None, (finding.message, finding.detail, finding.remedy)))
            yield command(level, text, properties)


def unprotected_warnings(entries: Sequence[Unprotected]) -> Iterator[str]:
    """A green job's log goes unread, but this shows on the run's page."""
    if broken := [entry for entry in entries if entry.reason in ("failed", "not collected")]:
        said = [
            "These fail on the base, so they protect nothing. Does the job's environment lack something?",
            *(f"{entry.test}: {entry.cause}" for entry in broken[:_ANNOTATIONS]),
        ]
        yield command("warning", "\n".join(said), {"title": f"ohx: {len(broken):,} not protected"})


def command(level: str, text: str, properties: Mapping[str, str]) -> str:
    def value(text: str) -> str:
        return line(text, 1000).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")

    message = "\n".join(lines(text, 500))[:4000].replace("%", "%25").replace("\n", "%0A")
    return f"::{level} {','.join(f'{name}={value(text)}' for name, text in properties.items())}::{message}"


def write_summary(variables: Mapping[str, str], markdown: str) -> None:
    content = markdown.encode(errors="backslashreplace")
    if len(content) > _SUMMARY_BYTES:
        content = content[:_SUMMARY_BYTES].rpartition(b"\n")[0] + b"\n\nThe rest is in the job's artifact."
    _append(variables, "GITHUB_STEP_SUMMARY", content + b"\n")


def write_verdict(variables: Mapping[str, str], verdict: str) -> None:
    _append(variables, "GITHUB_OUTPUT", f"verdict={verdict}\n".encode())


def write_report_only(variables: Mapping[str, str]) -> None:
    _append(variables, "GITHUB_OUTPUT", b"report-only=true\n")


def _append(variables: Mapping[str, str], name: str, content: bytes) -> None:
    if path := variables.get(name):
        try:
            with open(path, "ab") as file:
                file.write(content)
        except OSError as error:
            cause = f"${name} names {path}, which cannot be written: {error.strerror}."
            raise SetupError("out-unwritable", cause, f"Mend or unset ${name}.") from error
