"""ohx is never READY where plain pytest newly fails, and is READY on the harmless twin of each such change.

Each seed tries every feature once, in other company and under other settings. By default a share of one seed
runs, and a project's twins are made as one change. $OHX_SEEDS asks for that many seeds, with each twin by itself.
"""

import subprocess

import pytest

from tests.differential.projects import draw
from tests.support.environments import make_venv
from tests.support.samples import SEEDS, SHARES, share

PLUGINS = ("pytest-cov", "coverage", "pytest-xdist", "execnet")
_HANGS_AFTER = 15


@pytest.fixture(scope="module")
def with_plugins(tmp_path_factory):
    return make_venv(tmp_path_factory.mktemp("plugins") / "venv", PLUGINS)


def plain_pytest(project):
    argv = [project.venv / "bin" / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    # In the usual place, pytest would spend its time on deleting the folders of this suite's earlier runs.
    argv.append(f"--basetemp={project.scratch / 'plain'}")
    variables = project.environment() | {"OUTSIDE_THE_SANDBOX": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    variables.pop("PYTHONUNBUFFERED", None)
    try:
        done = subprocess.run(
            argv, cwd=project.root, env=variables, capture_output=True, timeout=_HANGS_AFTER
        )
    except subprocess.TimeoutExpired:
        return False, "It hangs."
    return done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-1500:]


def present(files):
    return {path: text for path, text in files.items() if text is not None}


def judged(project, drawn, features, version):
    """Whether plain pytest passes this version, what it printed, and ohx's verdict."""
    base, change = drawn.files(), drawn.files(features, version)
    project.git("checkout", "-q", "-B", "work", "main")
    project.write({path: text for path, text in change.items() if text != base.get(path)}).commit()
    passes, printed = plain_pytest(project)
    project.git("checkout", "-q", "main")
    if drawn.context["command"] == "gate":
        return passes, printed, project.judged("gate", "--base", "main", "--head", "work")
    return passes, printed, project.verify("work")


@pytest.mark.parametrize(
    "drawn",
    [pytest.param(d, id=f"{seed}-{d}") for seed in range(SEEDS or 1) for d in draw(seed)][share() :: SHARES],
)
def test_ohx_agrees_with_plain_pytest(drawn, make_project, with_plugins):
    project = make_project(present(drawn.files()), with_plugins)
    if drawn.context["locale"] == "C":
        project.variables |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    passes, printed = plain_pytest(project)
    assert passes, f"The base must pass.\n{printed}"
    if drawn.context["command"] == "verify":
        project.lock()
    groups = [[feature] for feature in drawn.features]
    changes = [(group, "bad") for group in groups]
    changes += [(group, "twin") for group in (groups if SEEDS else [drawn.features])]
    wrong = []
    for features, version in changes:
        passes, printed, verdict = judged(project, drawn, features, version)
        name = f"{'+'.join(feature.name for feature in features)} ({version})"
        if passes != (version == "twin"):
            wrong.append(f"The table is wrong about {name}:\n{printed}")
        elif verdict.verdict != ("READY" if passes else "BLOCKED"):
            wrong.append(f"{name} is {verdict}")
    assert not wrong, "\n".join([str(drawn.context), *wrong])
