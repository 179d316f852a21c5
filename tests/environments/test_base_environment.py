"""In CI, the base's tests get the environment that `uv run pytest` would give them, or there is no verdict."""

import shutil
import sys
import tomllib
import zipfile

import pytest

from ohx.environments.versions import dynamic_version, version_in_tag
from tests.environments.test_protected import relock, wheels  # noqa: F401
from tests.support.project import HARMLESS, SHOP

THIS_PYTHON = "{}.{}".format(*sys.version_info)
WORKSPACE = {
    "pyproject.toml": """
        [dependency-groups]
        dev = ["pytest; sys_platform != 'win32'"]
        test = ["fees", "taxes"]

        [tool.uv]
        environments = ["sys_platform != 'win32'"]
        find-links = ["links"]
        workspace = { members = ["shop"] }
        sources = { fees = { path = "vendor/fees-1-py3-none-any.whl" } }
        """,
    "shop/pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n',
    "shop/shop.py": "def total(*parts):\n    return sum(parts)\n",
    "tests/test_shop.py": """
        from importlib.metadata import version
        import shop

        def test_nothing():
            assert shop.total() == 0

        def test_vendored():
            import fees, taxes
            assert shop.total(fees.RATE, taxes.RATE) == 6

        def test_version():
            assert version("shop") == "2.5"
        """,
    ".python-version": f"# Why.\n{THIS_PYTHON}\n",
}


def add_wheel(folder, name):
    folder.mkdir()
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "RATE = 3\n")
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")


def gate(base):
    return "gate", "--no-github", "--base", base


@pytest.fixture
def workspace(make_project, wheels):  # noqa: F811
    project = make_project(WORKSPACE)
    project.variables = {"VIRTUAL_ENV": "", "UV_PYTHON_DOWNLOADS": "never"}
    add_wheel(project.root / "vendor", "fees")
    add_wheel(project.root / "links", "taxes")
    shutil.copytree(wheels, project.root / "links", dirs_exist_ok=True)
    relock(project, "links")
    # As uv locks a version that comes from tags, without the backend that it would need for that.
    project.replace("shop/pyproject.toml", 'version = "1"', 'dynamic = ["version"]')
    project.replace("uv.lock", 'name = "shop"\nversion = "1"', 'name = "shop"')
    project.git("tag", "v2.5")
    return project


def test_root_groups_vendored_wheels_and_a_tagged_version_leave_no_test_unprotected(workspace):
    base, saved = workspace.commit(), workspace.scratch / "baseline"
    assert workspace.ohx(*gate(base), "--save-baseline", saved).returncode == 0
    first = saved.read_bytes()
    shutil.rmtree(workspace.home / "cache" / "environments")
    assert workspace.ohx(*gate(base), "--save-baseline", saved).returncode == 0
    assert saved.read_bytes() == first, "a second build has the same identity"

    workspace.replace("shop/shop.py", "sum(parts)", "sum(parts[1:])").commit()
    result = workspace.judged(*gate(base))
    assert (result.rules, result.data["tests"]["protected"]) == ({"test-failed"}, 3)


def test_no_other_python_stands_in_for_the_pinned_one(workspace):
    base = workspace.write({".python-version": "3.99\n"}).commit()
    workspace.commit()
    done = workspace.ohx(*gate(base))
    assert done.returncode == 2 and ".python-version asks for Python 3.99" in done.stderr


@pytest.mark.parametrize(("pin", "status"), [("3.99", 2), (THIS_PYTHON, 0)])
def test_nor_does_the_python_of_ohx_itself(make_project, pin, status):
    newer = "import sys, pytest\n@pytest.mark.skipif(sys.version_info < (3, 99), reason='new')\ndef test_new(): ..."
    project = make_project(SHOP | {".python-version": pin, "tests/test_new.py": newer})
    project.variables = {"VIRTUAL_ENV": ""}
    project.replace(*HARMLESS).commit()
    done = project.ohx(*gate("HEAD~"))
    assert (done.returncode, "asks for Python" in done.stderr) == (status, status == 2)


@pytest.mark.parametrize(
    ("settings", "files", "tag", "version"),
    [
        ('[tool.setuptools.dynamic]\nversion = { file = "VERSION" }', {"VERSION": b"1.2\r\n"}, "v9", "1.2"),
        (
            '[tool.setuptools.dynamic]\nversion.attr = "a.b.RELEASE"',
            {"src/a/b.py": b"RELEASE = '1.2'"},
            "",
            "1.2",
        ),
        ('[tool.pdm.version]\npath = "a.py"', {"a.py": b"__version__: str = '1.2'"}, "", "1.2"),
        ("", {"my_shop.py": b"__version__ = '1.2'"}, "", "1.2"),
        ("", {}, "my-shop2-v1.2.0rc1", "1.2.0rc1"),
        ("", {}, "", "0.0.0"),
    ],
)
def test_a_dynamic_version_is_read_where_its_backend_would(settings, files, tag, version):
    assert (
        dynamic_version(files.get, "", "my-shop", tomllib.loads(settings)) or version_in_tag(tag)
    ) == version
