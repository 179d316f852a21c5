"""Fills in the templates of workflows/ for one repository."""

import json
import re
import shlex

from ohx.core.paths import join
from ohx.hooks.ci.setup import GITHUB, Setup
from ohx.hooks.files import shipped_file

_PLACEHOLDER = f"OWNER/ohx@{'0' * 40} # your copy of ohx, and its commit\n"


def github(setup: Setup) -> dict[str, str]:
    project = {"folder": setup.folder, "python-version": setup.tool_python}
    gate = project | {"report-only": "true" if setup.report_only else None}
    # In a filter of branches, these characters make a pattern.
    branch = json.dumps(re.sub(r"([+!])", r"\\\1", setup.branch), ensure_ascii=False)
    return {
        GITHUB: _with_action(_template("github"), setup, gate),
        ".github/workflows/ohx-review.yml": _template("github-review"),
        ".github/workflows/ohx-rerun.yml": _with_action(_template("github-rerun"), setup, {}),
        ".github/workflows/ohx-baseline.yml": _with_action(
            _template("github-baseline").replace("[main]", f"[{branch}]"), setup, project
        ),
    }


def gitlab(setup: Setup, stage: str, *, with_workflow: bool) -> str:
    text, address = _template("gitlab"), setup.source.address
    if not with_workflow:
        text = text[text.index("# GitLab can take") :]
    text = text.replace(
        f"example.invalid/{_PLACEHOLDER}", f"{address.host}/{address.path}.git@{setup.source.commit}\n"
    )
    text = re.sub(r"stage: test #.*", lambda _: f"stage: {json.dumps(stage)}", text)
    if setup.tool_python:
        text = re.sub(r"(?<=image: python:)[\d.]+", setup.tool_python, text)
    if setup.servers:
        install = f"DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends {' '.join(setup.servers)}"
        text = text.replace("    - work=", f"    - apt-get update -qq\n    - {install}\n    - work=")
    if setup.folder:
        step = json.dumps(f"cd {shlex.quote(f'./{setup.folder}')}", ensure_ascii=False)
        text = text.replace("    # The base is checked out", f"    - {step}\n    # The base is checked out")
        text = text.replace("[ohx-out]", json.dumps([join(setup.folder, "ohx-out")], ensure_ascii=False))
    if setup.report_only:
        # Neither a branch's pipeline nor a job that cannot start may stop a merge. A verdict's exit still does,
        # since the gate gives one only to a change that itself turns this mode on.
        for allowed in ("true", "{ exit_codes: [1, 2] }"):
            text = text.replace("allow_failure: false", f"allow_failure: {allowed}", 1)
        text = text.replace(" gate --base", " gate --report-only --base")
    return text


def _template(name: str) -> str:
    """Without the opening comment, which says how to install it by hand."""
    text = re.sub(r"\A(#.*\n)+\n?", "", shipped_file("forge", "workflows", f"{name}.yml"))
    return (
        text
        if name == "gitlab"
        else f"# Written by `ohx ci install`, which leaves it alone once you edit it.\n{text}"
    )


def _with_action(text: str, setup: Setup, inputs: dict[str, str | None]) -> str:
    before, _, after = text.partition(_PLACEHOLDER)
    opening = "        with:\n"
    lines = "".join(
        f"          {key}: {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in inputs.items()
        if value
    )
    if lines:
        after = opening + lines + after.removeprefix(opening)
    return f"{before}{setup.source.address.path}@{setup.source.commit}\n{after}"
