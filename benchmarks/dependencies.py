"""What a one-package bump adds to a verification, once the cache has the new release."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Project, judged, machine, make_venv
from uv import find_uv_bin

ROUNDS = 3
# A small package, and a large one that the test imports much of.
BUMPS = {"idna": ("3.7", "3.10"), "django": ("5.1.6", "5.1.7")}
FILES = {
    ".gitignore": "__pycache__\n",
    "shop.py": "import django.db.models, django.test, idna\n\n\ndef host(name):\n    return idna.encode(name)\n",
    "tests/test_shop.py": "import shop\n\n\ndef test_host():\n    assert shop.host('a.b') == b'a.b'\n",
}


def lock(project: Project, bumped: str = "") -> None:
    pins = [f"{name}=={versions[name == bumped]}" for name, versions in BUMPS.items()]
    manifest = f'[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {[*pins, "pytest"]}\n'
    project.write({"pyproject.toml": manifest})
    subprocess.run([find_uv_bin(), "lock", "-q", "--python", sys.executable], cwd=project.root, check=True)


def verification(project: Project) -> float:
    project.ohx("verify", "--fresh")
    return statistics.median(project.ohx("verify", "--fresh").wall for _ in range(ROUNDS))


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        venv = make_venv(
            Path(scratch, "venv"), "pytest", *(f"{name}=={old}" for name, (old, _) in BUMPS.items())
        )
        project = Project(Path(scratch, "shop"), venv)
        project.write(FILES)
        lock(project)
        project.commit()
        project.ohx("init", "--lock-tests")
        project.edit("shop.py")
        usual, met = verification(project), []
        print(f"A source change: {usual:.2f} s")
        for name in BUMPS:
            lock(project, name)
            met.append(judged(f"Seconds more with a bump of {name}", verification(project) - usual, 2))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
