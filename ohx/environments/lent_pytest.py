"""pytest for an environment that has none. It hosts the probe, and the project can never import it."""

import hashlib
import os
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

from msgspec.structs import replace

from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.frameworks import LENT_PYTEST
from ohx.environments.uv import run_uv


def with_pytest(environment: Environment, cache: Path) -> Environment:
    """It is part of ohx, so the environment's identity does not cover it."""
    if environment.pytest_version:
        return environment
    python = ".".join(environment.python_version.split(".")[:2])
    own = _own_packages(python)
    versions = [f"{each.name} {each.version}" for each in own] or [python, metadata.version("pytest")]
    folder = cache / hashlib.sha256(ascii(sorted(versions)).encode()).hexdigest()[:16]
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "draft")
            _copy(own, draft) if own else _fetch(python, draft, environment)
            _publish(draft, folder)
    return replace(
        environment,
        parts={**environment.parts, LENT_PYTEST + folder.name: str(folder)},
        readable=(*environment.readable, str(folder)),
    )


def _own_packages(python: str) -> list[metadata.Distribution]:
    """Return ohx's own pytest with all that it needs on that Python, or nothing if they do not suit it."""
    from packaging.requirements import Requirement  # It is slow to import, and most projects have pytest.
    from packaging.specifiers import SpecifierSet

    markers = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    found: dict[str, metadata.Distribution] = {}
    pending = ["pytest"]
    while pending:
        try:
            package = metadata.distribution(pending.pop())
        except metadata.PackageNotFoundError:
            return []
        if (
            f"{python}.99" not in SpecifierSet(",".join(package.metadata.get_all("Requires-Python", ())))
            or not package.files
        ):
            return []
        if found.setdefault(package.name, package) is package:
            needs = map(Requirement, package.requires or ())
            pending += [need.name for need in needs if not need.marker or need.marker.evaluate(markers)]
    return list(found.values())


def _copy(packages: list[metadata.Distribution], draft: Path) -> None:
    for file in (file for package in packages for file in package.files or ()):
        if file.suffix == ".py" and ".." not in file.parts:
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.locate(), draft / file)


def _fetch(python: str, draft: Path, environment: Environment) -> None:
    """Only wheels are taken, so nothing that is fetched runs outside the sandbox."""
    options = [
        "--target",
        str(draft),
        "--python-version",
        python,
        "--only-binary",
        ":all:",
        "--link-mode",
        "copy",
    ]
    done = run_uv(["pip", "install", *options, "pytest>=8"], draft.parent)
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2].strip()
        raise SetupError(
            "pytest-missing",
            f"ohx watches tests through pytest. Its own does not suit Python {python}, and uv could not fetch one: {said}",
            f"Try again where the package index answers, or install pytest in {environment.root}.",
        )


def _publish(draft: Path, folder: Path) -> None:
    for current, _, files in os.walk(draft):
        os.chmod(current, 0o755)  # The sandbox may run as another user.
        for file in files:
            os.chmod(Path(current, file), 0o644)
            os.utime(Path(current, file), (1, 1))  # Cached bytecode then outlives a clean-up of this folder.
    try:
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # Otherwise another ohx was quicker.
            raise
