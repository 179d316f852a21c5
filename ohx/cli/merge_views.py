"""What `gate` and `pr` share: their options, and how a judged merge is shown and saved."""

import os
from pathlib import Path

import click
from msgspec import Struct

from ohx.cli import out_file
from ohx.core.codec import to_plain
from ohx.core.evidence import EXIT_CODES
from ohx.formats import escape
from ohx.gate.approvals import NOTES
from ohx.gate.context import Context
from ohx.gate.merges import Judged
from ohx.gate.pulls import MergeRequest
from ohx.output import json, markdown, terminal
from ohx.output.wrapping import terminal_width, wrapped

REPORT, SUMMARY, EVIDENCE, SIGNER = "report.json", "report.md", "evidence.json", "signer.pub"
_TOKENS = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "CI_JOB_TOKEN",
    "CI_REPOSITORY_URL",
)

out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the reports and the signed evidence here.",
)
approval_files = click.option(
    "--approval",
    "approval_files",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file from `ohx approve-tests`.",
)
hidden = click.option(
    "--hidden",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder, outside the repository, with the hidden tests of the tasks in .ohx/tasks. [default: OHX_HIDDEN]",
)


def take_tokens() -> str:
    """GitHub's token. All leave the environment, so that not even `pass_env` gives one to a test."""
    found = {name: os.environ.pop(name, "") for name in _TOKENS}
    return found["GITHUB_TOKEN"] or found["GH_TOKEN"]


def clear(folder: Path | None) -> None:
    """A run that stops early must not leave an earlier READY, or a candidate's own, in its place."""
    if folder is None:
        return
    for path in (folder / name for name in (REPORT, SUMMARY, EVIDENCE, SIGNER)):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise out_file.unwritable(path, error) from error


def write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise out_file.unwritable(path, error) from error
    out_file.write(path, content)


class View(Struct, frozen=True):
    request: MergeRequest
    judged: Judged
    on_github: bool = False
    report_only: bool = False

    def json(self) -> str:
        merge, evidence = self.request.merge, self.judged.report.evidence
        more = {
            "base": merge.base.commit,
            "head": merge.head.commit,
            "approval": to_plain(evidence.approval) if evidence else None,
            "approvals_refused": self.request.remarks,
            "report_only": self.report_only,
        }
        return json.dumps(json.verdict_object(self.judged.report) | more)

    def text(self) -> str:
        shown = terminal.render(self.judged.report, brief=False, advise=False)
        said = [
            *map(escape.line, self._remarks()),
            *(click.style("Next: ", bold=True) + step for step in self._next()),
        ]
        return "\n\n".join([shown, wrapped("\n".join(said), terminal_width())])

    def markdown(self) -> str:
        shown = _without_next(markdown.render(self.judged.report)).rstrip()
        return "\n\n".join(
            [shown, *map(escape.markdown, self._remarks()), *(f"**Next:** {step}" for step in self._next())]
        )

    def save(self, context: Context, folder: Path | None) -> None:
        if folder is None:
            return
        from ohx.gate.bundles import export_bundle, verifier_key

        project, record = self.judged.project, self.judged.report.record
        files = {}
        if project and record:
            files[EVIDENCE] = export_bundle(context, project, record, report_only=self.report_only)
            files[SIGNER] = f"{verifier_key(context).text}\n".encode()
        for name, text in ((SUMMARY, self.markdown()), (REPORT, self.json())):
            files[name] = f"{text}\n".encode(errors="backslashreplace")
        try:
            for name, content in files.items():
                write(folder / name, content)
        except BaseException:
            clear(folder)
            raise

    def conclude(self, as_json: bool) -> None:
        click.echo(self.json() if as_json else self.text())
        raise click.exceptions.Exit(0 if self.report_only else EXIT_CODES[self.judged.report.verdict])

    def _remarks(self) -> list[str]:
        merge, report = self.request.merge, self.judged.report
        head, base = (merge.head.commit or "")[:10], (merge.base.commit or "")[:10]
        is_broken = any(finding.rule == "base-broken" for finding in report.findings)
        whose = "which is broken" if is_broken else "whose tests are the contract"
        said = [f"Judged: {head} merged into {self.request.target} ({base}), {whose}."]
        return said + (self.request.remarks if self._approvable() and report.verdict == "BLOCKED" else [])

    def _approvable(self) -> bool:
        return all(f.approvable for f in self.judged.report.findings if f.severity == "block")

    def _next(self) -> list[str]:
        """Our own words and a commit's id, so they need no escaping."""
        verdict, head = self.judged.report.verdict, self.request.merge.head.commit
        if verdict != "BLOCKED":
            return [] if verdict == "READY" else ["once that is mended, run this again."]
        if not self._approvable():
            return ["the author fixes the above."]
        how = f"the owner runs `ohx approve-tests {head} --base {self.request.merge.base.commit}`"
        if self.on_github:
            how = (
                "someone else with write access, who has not pushed to this pull request, submits a review that "
                f"begins `ohx approve-tests {head}`. A sole maintainer uses the owner's key: {how} and "
                f"`git push origin {NOTES}`, then re-runs this job"
            )
        return [f"if this is intended, {how}. If not, the author changes it."]


def _without_next(shown: str) -> str:
    """The usual next step speaks of `verify` and `accept`, which are for the owner's contract."""
    before, found, after = shown.rpartition("\n\n**Next:** ")
    return before + "\n" + after.partition("\n")[2] if found else shown
