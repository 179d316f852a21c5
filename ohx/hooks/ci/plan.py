"""Decides what each file will hold. Every refusal comes before anything is written."""

import re
import stat
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.paths import join
from ohx.forge import gate_calls
from ohx.formats.code_owners import PLACES, read_code_owners
from ohx.formats.settings import Reader
from ohx.formats.text import Unreadable
from ohx.formats.values import items, mapping
from ohx.formats.yaml_text import parse_yaml
from ohx.hooks.ci import render
from ohx.hooks.ci.setup import GITHUB, GITLAB, Setup
from ohx.hooks.ci.source import written_source
from ohx.hooks.files import replace_file

_OWNER = re.compile(r"@[\w.-]+(/[\w.-]+)*|[\w.+-]+@[\w.-]+")
_BOM = b"\xef\xbb\xbf"


class Edit(Struct, frozen=True):
    path: str
    before: bytes | None
    after: bytes
    remark: str = ""

    def write(self, top: Path) -> str:
        if self.after == self.before:
            return f"Kept {self.path}."
        file = top / self.path
        replace_file(file, self.after, stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o644)
        return f"{'Wrote' if self.before is None else 'Updated'} {self.path}."


def require_plain(top: Path, edits: list[Edit]) -> None:
    """A change can commit a link, and would then choose which file is written."""
    for edit in (edit for edit in edits if edit.after != edit.before):
        file, *folders = (top / part for part in (Path(edit.path), *Path(edit.path).parents[:-1]))
        if any(map(Path.is_symlink, (file, *folders))) or file.is_dir() or any(map(Path.is_file, folders)):
            raise _in_the_way(edit.path, "is not a plain file in plain folders", "Move what is in the way.")


def workflows(setup: Setup, read: Reader) -> list[Edit]:
    if setup.forge == "gitlab":
        return [_gitlab(setup, read(GITLAB))]
    edits = []
    for path, text in render.github(setup).items():
        before = read(path)
        if before is None:
            edits.append(Edit(path, None, text.encode()))
        elif before == _with_endings_of(before, render.github(_as_written(setup, before))[path]):
            edits.append(Edit(path, before, _with_endings_of(before, text)))
        else:
            edits.append(_kept(setup, path, before))
    return edits


def _gitlab(setup: Setup, before: bytes | None) -> Edit:
    document = mapping(parse_yaml(GITLAB, before or b""))
    stages = [stage for stage in items(document.get("stages")) if stage not in (".pre", ".post")]
    stage = "test" if "test" in stages or not stages else stages[0]

    def text(with_workflow: bool, chosen: Setup = setup) -> str:
        return render.gitlab(chosen, stage, with_workflow=with_workflow)

    if before is None:
        return Edit(GITLAB, None, text(True).encode())
    for whole in (True, False):
        earlier = _as_written(setup, before.rpartition(b"\nohx:")[2])
        if (found := _with_endings_of(before, text(whole, earlier))) in before:
            return Edit(GITLAB, before, before.replace(found, _with_endings_of(before, text(whole))))
    if gate_calls.find(document):
        return _kept(setup, GITLAB, before)
    has_rules = "workflow" in document
    added = _with_endings_of(before, "\n" * (1 if before.endswith(b"\n") else 2) + text(not has_rules))
    ours = mapping(parse_yaml(GITLAB, added))
    try:
        is_intact = (
            not ours.keys() & document.keys() and parse_yaml(GITLAB, before + added) == document | ours
        )
    except Unreadable:
        is_intact = False
    if not is_intact:
        remedy = "Merge in the output of `ohx gate --template gitlab` yourself."
        raise _in_the_way(GITLAB, "cannot take ohx's jobs at its end without a change to yours", remedy)
    if has_rules:
        remark = "Your `workflow:` rules were kept. They must let `merge_request_event` pipelines run."
    else:
        remark = "The new `workflow:` rules move your other jobs into the merge request's pipeline."
    return Edit(GITLAB, before, before + added, remark)


def _as_written(setup: Setup, content: bytes) -> Setup:
    """What an earlier install was given, if it wrote this. Each of these may have changed since."""
    text = content.decode(errors="replace")
    python = re.search(r'(?:python-version: "|image: python:)(\d+\.\d+)', text)
    # A job further down may be the user's own.
    servers = re.search(r"--no-install-recommends ([\w .+-]+)\s+- work=", text)
    return replace(
        setup,
        source=written_source(content) or setup.source,
        python=python[1] if python else None,
        servers=tuple(servers[1].split()) if servers else (),
        report_only='report-only: "true"' in text or " gate --report-only " in text,
    )


def _with_endings_of(content: bytes, text: str) -> bytes:
    return (text.replace("\n", "\r\n") if b"\r\n" in content else text).encode()


def _kept(setup: Setup, path: str, content: bytes) -> Edit:
    """The user's own file may stay, unless it does something else than was asked for."""
    if path in (GITHUB, GITLAB):
        calls = [
            call
            for call in gate_calls.in_file(path, content)
            if join(call.folder or setup.folder) == setup.folder
        ]
        if not calls:
            remedy = "Rename it; or, if it judges another folder, add jobs for this one from `ohx gate --template github`."
            raise _in_the_way(path, "exists, and does not run the gate for this project", remedy)
        if any(call.report_only != setup.report_only for call in calls):
            option = (
                "`--report-only` of `ohx gate`"
                if path == GITLAB
                else 'input `report-only: "true"` of the action'
            )
            remedy = f"{'Add' if setup.report_only else 'Remove'} the {option} there yourself."
            raise _in_the_way(
                path, "differs from what ohx would write, so its mode cannot be switched", remedy
            )
    remark = f"{path} differs from what ohx would write, and was left alone, with its own pin of ohx."
    return Edit(path, content, content, remark)


def code_owners(setup: Setup, read: Reader, given: tuple[str, ...]) -> Edit:
    """The new lines come first. The last line that matches decides, so no file loses an owner."""
    if bad := [owner for owner in given if not _OWNER.fullmatch(owner)]:
        raise SetupError(
            "usage", f"{bad[0]!r} is not a code owner.", "Give --owner @user, @org/team or an e-mail address."
        )
    on_github = setup.forge == "github"
    places = [place for place in PLACES if not place.startswith(".gitlab/" if on_github else ".github/")]
    path = next((place for place in places if read(place) is not None), places[0])
    before = read(path)
    guarded = [".github/" if on_github else GITLAB, ".ohx/", join(setup.folder, ".ohx") + "/"]
    guarded += [] if path.startswith(".github/") else [path]

    def unowned(content: bytes | None) -> list[str]:
        owners = read_code_owners(lambda place: content if place == path else None)
        samples = {".github/": [*render.github(setup), ".github/workflows/any.yml", ".github/CODEOWNERS"]}
        return [
            each
            for each in dict.fromkeys(guarded)
            if not all(owners.of(file)[1] for file in samples.get(each, [re.sub("/$", "/any", each)]))
        ]

    old = before or b""
    patterns = ["/" + re.sub(r"([ *?\[\]])", r"\\\1", each) for each in unowned(before)]
    present = {
        pattern for _, pattern, _ in read_code_owners(lambda place: old if place == path else None).lines
    }
    after, remarks = old, []
    if missing := [pattern for pattern in patterns if pattern not in present]:
        if not given and setup.remote is None:
            cause = "No hosted remote says who owns this repository."
            raise SetupError(
                "usage", cause, "Name who must review the CI files: `--owner @user` or `--owner @org/team`."
            )
        owners = " ".join(given)
        if not given and setup.remote:
            owners = "@" + setup.remote.path.rpartition("/")[0]
            remarks.append(f"The code owner is {owners}, from the remote's address.")
            remarks += [
                f"If that is an organisation, put a team such as {owners}/maintainers in {path}."
            ] * on_github
        lines = "".join(f"{pattern} {owners}\n" for pattern in missing)
        ours = _with_endings_of(old, f"# These decide how ohx judges a change.\n{lines}" + "\n" * bool(old))
        after = _BOM * old.startswith(_BOM) + ours + old.removeprefix(_BOM)
    elif given and not patterns and not all(owner.encode() in old for owner in given):
        remarks.append(f"--owner was not used: {path} names owners for these files already.")
    if left := unowned(after):
        remarks.append(f"A line of {path} leaves files in {', '.join(left)} with no owner. Name one there.")
    return Edit(path, before, after, " ".join(remarks))


def _in_the_way(path: str, what: str, remedy: str) -> SetupError:
    return SetupError("ci-file-conflict", f"{path} {what}. Nothing was written.", remedy)
