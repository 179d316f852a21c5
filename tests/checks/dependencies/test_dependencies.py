"""A change of dependencies is READY only if the tests ran with what it asks for."""

import json
from importlib import metadata

import pytest
from msgspec.structs import replace

from ohx.checks.dependencies.lockfile_changed import check
from ohx.core.change import Change
from ohx.suites.pytest.change import python_change
from tests.support.project import SHOP
from tests.support.settings_pairs import change_of

INSTALLED = {"idna": "3.7", "six": "1.16.0", "pytest": "9.0.0"}
BUMP, GONE = ("3.7", "3.10"), None


def found(before, after, folder="", **environment):
    change = change_of(before, after, folder)
    terms = change.contract.terms
    ran_with = replace(terms.environment, packages=INSTALLED, **environment)
    findings = list(
        check(
            python_change(
                Change(
                    replace(change.contract, terms=replace(terms, environment=ran_with)),
                    change.candidate,
                    change.read,
                )
            )
        )
    )
    assert all(f.rule == "lockfile-changed" and f.approvable and f.line for f in findings)
    return findings


def uv_lock(version="3.7", docs="7.0", digest="aa", host="files.example", own="1"):
    return f"""version = 1
[[package]]
name = "shop"
version = "{own}"
source = {{ editable = "." }}
dependencies = [{{ name = "idna" }}, {{ name = "colorama", marker = "sys_platform == 'win32'" }}]
dev-dependencies = {{ docs = [{{ name = "sphinx" }}] }}
[[package]]
name = "idna"
version = "{version}"
source = {{ registry = "https://index.example" }}
wheels = [{{ url = "https://{host}/idna.whl", hash = "sha256:{digest}" }}]
[[package]]
name = "sphinx"
version = "{docs}"
source = {{ registry = "https://index.example" }}
[[package]]
name = "colorama"
version = "{docs}"
source = {{ registry = "https://index.example" }}
"""


PIN = "idna==3.7\n"
LOCK = '[[package]]\nname = "idna"\nversion = "3.7"\nfiles = [{ hash = "sha256:aa" }]\n'
CONDA = "channels: [forge]\ndependencies:\n- python=3.12\n"
# Each pins idna at the installed 3.7.
FILES = [
    *((path, PIN) for path in (
        "requirements.txt", "requirements.in", "requirements-dev.txt", "test_requirements.txt", "requirements/base.txt",
        "requirements/ci/py312.in", "tests/requirements.txt", "constraints.txt", "requirements.lock", "requirements-dev.lock",
    )),
    ("requirements.txt", "idna==3.7 \\\n    --hash=sha256:aa \\\n    --hash=sha256:bb\n    # via shop\n"),
    ("uv.lock", uv_lock()),
    ("poetry.lock", LOCK),
    ("poetry.lock", LOCK + 'groups = ["dev"]\nmarkers = { dev = "extra == \'a\'" }\n'),
    ("pdm.lock", LOCK + 'groups = ["default"]\n'),
    ("pylock.toml", LOCK.replace("package", "packages")),
    ("pylock.dev.toml", LOCK.replace("package", "packages") + "marker = \"'dev' in dependency_groups\"\n"),
    ("Pipfile", '[[source]]\nurl = "https://index.example"\n[packages]\nidna = "==3.7"\n'),
    ("Pipfile", '[dev-packages]\nidna = { version = "==3.7" }\n'),
    ("Pipfile.lock", json.dumps({"_meta": {}, "default": {"idna": {"version": "==3.7", "hashes": ["sha256:aa"]}}})),
    ("environment.yml", CONDA + "- idna=3.7\n"),
    ("ci/test-env.yaml", CONDA + "- pip:\n  - idna==3.7\n"),
    ("conda-lock.yml", "package:\n- {name: idna, version: '3.7', hash: {md5: aa}}\n"),
    ("pixi.toml", '[feature.test.dependencies]\nidna = "3.7.*"\n'),
    ("pixi.lock", "packages:\n- conda: https://conda.example/noarch/idna-3.7-py_0.conda\n  sha256: aa\n"),
    ("pyproject.toml", '[project]\nname = "shop"\ndependencies = ["idna==3.7"]\n'),
    ("pyproject.toml", '[project.optional-dependencies]\ntest = ["idna>=3.7"]\n'),
    ("pyproject.toml", '[dependency-groups]\na = ["idna~=3.7"]\nb = [{ include-group = "a" }]\n'),
    ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.9"\nidna = "^3.7"\n'),
    ("pyproject.toml", '[tool.poetry.group.dev.dependencies]\nidna = { version = "~3.7" }\n'),
    ("pyproject.toml", '[tool.pdm.dev-dependencies]\ntest = ["idna==3.7"]\n'),
    ("pyproject.toml", '[tool.uv]\noverride-dependencies = ["idna==3.7"]\n'),
    ("pyproject.toml", '[tool.hatch.envs.default]\ndependencies = ["idna==3.7"]\n'),
    ("pyproject.toml", '[tool.pixi.pypi-dependencies]\nidna = "==3.7"\n'),
    ("pyproject.toml", '[tool.tox.env_run_base]\ndeps = ["idna==3.7"]\n'),
    ("setup.cfg", "[options]\ninstall_requires =\n    idna==3.7\n"),
    ("setup.cfg", "[options.extras_require]\ntest = six; idna==3.7\n"),
    ("setup.py", "setup(version='1', install_requires=['idna==3.7'])\n"),
    ("setup.py", "TESTS = ['idna==3.7']\nsetup(**{'extras_require': {'test': TESTS}})\n"),
    *((path, PIN) for path in ("dependencies.txt", "deps/main.txt", "devrequirements.txt", ".github/pins/test.in")),
    ("hatch.toml", '[envs.default]\ndependencies = ["pytest", "idna==3.7"]\n'),
    ("uv.toml", 'constraint-dependencies = ["idna==3.7"]\n'),
    ("noxfile.py", "def tests(session):\n    session.install('-U', '-e', '.', 'pytest', 'idna==3.7')\n"),
    ("noxfile.py", "PINS = ['idna==3.7']\ndef tests(session):\n    session.install(*PINS)\n"),
    ("tox.ini", "[tox]\nenvlist = py{311,312}\n[testenv]\ndeps =\n    pytest\n    py312: idna==3.7\n"),
]  # fmt: skip


@pytest.mark.parametrize(("path", "text"), FILES)
def test_each_kind_of_file_is_compared_with_what_is_installed(path, text):
    bumped = text.replace(*BUMP)
    [finding] = found({path: text}, {path: bumped})
    assert finding.path == path and "idna" in finding.message and "3.7 installed" in finding.message
    assert found({}, {path: bumped}) and found({path: text}, {path: GONE})

    comment = "\n" if path == "Pipfile.lock" else "\n# A comment.\n"
    reworded = (text.replace("aa", "cc") + comment).replace("\n", "\r\n")
    for before, after in (({path: text}, reworded), ({path: bumped}, text), ({}, text)):
        assert found(before, {path: after}) == []


@pytest.mark.parametrize(
    "encode",
    [lambda text: text.encode("utf-8-sig"), lambda text: text.replace("\n", "\r\n").encode("utf-16")],
)
def test_files_as_windows_saves_them(encode):
    before = {"requirements.txt": PIN}
    assert found(before, {"requirements.txt": encode(PIN)}) == []
    assert "idna==3.10" in found(before, {"requirements.txt": encode(PIN.replace(*BUMP))})[0].message


@pytest.mark.parametrize(
    "including",
    [
        {"requirements.txt": "-r deps/pins\n"},
        {"requirements.txt": "idna\n--constraint=deps/pins\n"},
        {"requirements/dev.txt": "-r../deps/more\n", "deps/more": "-c pins\n-r more\n"},
        {"tox.ini": "[testenv]\ndeps = -r{toxinidir}/deps/pins\n"},
        {"pyproject.toml": '[tool.setuptools.dynamic]\ndependencies = { file = ["deps/pins"] }\n'},
        {"setup.cfg": "[options]\ninstall_requires = file: deps/pins\n"},
        {
            "setup.py": "with open('deps/pins') as f:\n    pins = f.readlines()\nsetup(install_requires=pins)\n"
        },
        {"environment.yml": "dependencies:\n- pip: [-r deps/pins]\n"},
    ],
)
def test_an_included_file_counts_under_any_name(including):
    bump = {"deps/pins": PIN.replace(*BUMP)}
    assert [finding.path for finding in found(including | {"deps/pins": PIN}, bump)] == ["deps/pins"]
    assert found(including | {"deps/pins": PIN}, {"deps/pins": PIN + "# Why.\n"}) == []
    assert found({"deps/pins": PIN}, bump) == []


def test_a_wider_range_is_free_while_a_lock_holds_the_version():
    manifest = '[project]\nname = "shop"\ndependencies = ["idna<4"]\n'
    wider = {"pyproject.toml": manifest.replace("<4", "<5")}
    assert "admits later releases" in found({"pyproject.toml": manifest}, wider)[0].message
    assert found({"pyproject.toml": manifest, "uv.lock": uv_lock()}, wider) == []


COMPUTED = "V = '1'\nR = ['six']\nif NEW:\n    R.append('idna')\nsetup(version=V, install_requires=R)\n"


@pytest.mark.parametrize(
    ("path", "before", "blocked", "ready"),
    [
        ("requirements.txt", PIN + "six\n", PIN + "six\nflask\n", "Six\nIDNA == 3.7.0  # Why.\n"),
        ("requirements.txt", PIN, "idna>3.7\n", "idna>=3,<=3.7\n"),
        ("requirements.txt", PIN, "idna>=3.7\n", "idna==3.7.0\n"),
        ("requirements.txt", PIN, "idna~=3.7.0\n", "idna\nidna==3.7\n"),
        ("requirements.txt", "idna<4\n", "idna<5\n", "idna>=3.6,<3.9\n"),
        ("requirements.txt", "idna!=3.9\n", "idna\n", "idna!=3.9,!=3.8,>3\n"),
        ("requirements.txt", PIN + "six\n", "six\n", PIN + "six\npytest\n"),
        ("requirements.txt", PIN, PIN + "x; python_version>'3.11'\n", PIN + "x; python_version<'3.12'\n"),
        ("requirements.txt", PIN, "idna==3.7; sys_platform=='win32'\n", "idna==3.7; sys_platform!='win32'\n"),
        ("requirements.txt", PIN, "idna @ https://files.example/idna-3.7.zip\n", PIN + "-e .\n"),
        ("requirements.txt", PIN, PIN + "-i https://other.example\n", PIN + "--require-hashes\n"),
        ("requirements.txt", PIN, PIN + "-r missing.txt\n", PIN + "# -r missing.txt\n"),
        ("requirements.txt", PIN, PIN + "# A comment \\\nflask\n", PIN + "# flask\n"),
        ("requirements.txt", PIN, b"idna==3.7 # \xe9\n", PIN + "\n"),
        ("requirements-git.txt", "-e git+https://a.example/b@1\n", "-e git+https://a.example/b@2\n", "--editable git+https://a.example/b@1"),
        ("requirements-dev.txt", "pytest\nmypy\n", "pytest\nmypy\npytest-randomly\n", "pytest\n"),
        ("requirements/prod.txt", PIN + "gunicorn==1\n", "idna==3.10\ngunicorn==1\n", PIN + "gunicorn==2\n"),
        ("docs/requirements.txt", PIN + "sphinx==7\n", "idna==3.10\nsphinx==7\n", PIN + "sphinx==8\nfuro\n"),
        ("uv.lock", uv_lock(), uv_lock(host="other.example"), uv_lock(docs="8.0", digest="bb", own="2")),
        ("docs/requirements.txt", "sphinx\n", b"sphinx # \xe9\n", "furo\n"),
        ("uv.lock", uv_lock(), "[[package]]", uv_lock() + "\n"),
        ("poetry.lock", LOCK, LOCK + 'source = { type = "git", url = "a" }\n', LOCK + '[metadata]\ncontent-hash = "b"\n'),
        ("setup.py", COMPUTED, COMPUTED.replace("idna", "flask"), COMPUTED.replace("'1'", '"2"')),
        (".python-version", "3.12\n", "3.13\n", "# Why.\ncpython@3.12\n"),
        ("pyproject.toml", "", '[project]\nrequires-python = ">=3.13"', '[project]\nrequires-python = ">=3.10"'),
        (
            "pyproject.toml",
            '[project]\nname = "shop"\noptional-dependencies = { test = ["six"], docs = ["sphinx"] }',
            '[project]\nname = "shop"\noptional-dependencies = { test = ["six", "shop[docs]"], docs = ["sphinx"] }',
            '[project]\nname = "shop"\noptional-dependencies = { test = ["six"], docs = ["sphinx>8"], a = ["b"] }',
        ),
        (
            "pyproject.toml",
            '[project]\ndependencies = ["idna"]\n[dependency-groups]\ntest = ["pytest"]',
            '[project.optional-dependencies]\nfast = ["idna"]\n[dependency-groups]\ntest = ["pytest"]',
            '[dependency-groups]\ntest = ["pytest", "idna"]',
        ),
    ],
)  # fmt: skip
def test_a_change_and_its_innocent_twin(path, before, blocked, ready):
    assert [finding.path for finding in found({path: before}, {path: blocked})] == [path]
    assert found({path: before}, {path: ready}) == []


def test_moving_a_dependency_is_free_but_a_stale_copy_does_not_keep_it():
    declared = {"pyproject.toml": '[project]\ndependencies = ["idna==3.7"]'}
    assert found({"requirements.txt": PIN}, {"requirements.txt": GONE} | declared) == []
    assert found({"requirements-a.txt": PIN}, {"requirements-a.txt": GONE, "requirements/a.txt": PIN}) == []
    assert found({"requirements.txt": PIN} | declared, {"requirements.txt": ""})


def test_files_that_do_not_feed_the_tests_are_free():
    docs = "docs/requirements.txt"
    assert found({docs: "sphinx==7\nidna==3.4\n"}, {docs: "sphinx==8\nidna==3.10\n"}) == []
    assert found({}, {docs: "sphinx\n", "requirements/README.txt": "Read these first.\n"}) == []
    assert found({}, {"other/requirements.txt": "idna==3.10\n"}, folder="app") == []
    assert found({}, {"requirements.txt": "idna==3.10\n"}, folder="app")


@pytest.mark.parametrize("path", ["requirements/base.txt", "requirements-prod.txt", "deps/main.txt"])
def test_a_file_that_was_not_installed_whole_still_feeds_the_tests(path):
    before = {path: PIN + "waitress==3\n", "shop/hosts.py": "import idna\n"}
    for text in ("idna>=3.7\nwaitress==3\n", "waitress==3\n", PIN + "waitress==3\nflask\n"):
        assert found(before, {path: text})
    assert found(before, {path: PIN + "waitress==4\n"}) == []
    assert found(before | {"requirements.txt": PIN}, {path: "idna>=3.7\nwaitress==3\nflask\n"}) == []


@pytest.mark.parametrize(
    "other", ["examples/old/requirements.txt", "old/requirements.txt", "requirements-old.txt"]
)
def test_an_unrelated_file_holds_no_version(other):
    before, wider = {"requirements.txt": PIN}, {"requirements.txt": "idna>=3.7\n"}
    assert found(before | {other: "pytest\n" + PIN}, wider)
    assert found(before | {"requirements-dev.txt": "-r requirements.txt\npytest\n" + PIN}, wider) == []


@pytest.mark.parametrize("path", ["examples/demo/requirements.txt", "samples/demo/requirements.txt"])
def test_a_new_example_brings_its_own_packages_unless_a_job_installs_them(path):
    added = {path: "flask\npytest\nidna==3.10\n", "README.md": f"Install {path}."}
    assert found({}, added) == []
    assert found({}, added | {"ci.sh": f"pip install -r {path}\n"})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("words.txt", "six\npytest\nseven\n"),
        ("notes.txt", "We once had this pin:\n" + PIN),
        ("tests/data/sample.txt", PIN),
        ("shop/template.txt", PIN),
    ],
)
def test_data_that_looks_like_requirements_is_free(path, text):
    assert found({path: text}, {path: text.replace(*BUMP) + "eight\n"}) == []


def test_a_vendored_wheel_that_changes_under_its_name():
    before = {"requirements.txt": "./vendor/a-1-py3-none-any.whl\n", "vendor/a-1-py3-none-any.whl": "one"}
    assert found(before, {"vendor/a-1-py3-none-any.whl": "two"})
    assert found(before, {"vendor/b-1-py3-none-any.whl": "two"}) == []


def test_an_extra_counts_as_installed_if_its_packages_are(tmp_path):
    (info := tmp_path / "idna-3.7.dist-info").mkdir()
    (info / "METADATA").write_text(
        "Requires-Dist: six; extra == 'old'\nRequires-Dist: flask; extra == 'web'\n"
    )
    before, parts = {"requirements.txt": PIN}, {"site0": str(tmp_path)}
    assert found(before, {"requirements.txt": "idna[web]==3.7"}, parts=parts)
    assert found(before, {"requirements.txt": "idna[old]==3.7"}, parts=parts) == []


def test_a_finding_shows_every_package_that_an_approval_would_cover():
    names = [f"package{number}" for number in range(40)]
    [finding] = found({}, {"requirements.txt": "\n".join(names)})
    assert all(f"{name} " in finding.message for name in names)


def test_the_gate_is_not_ready_on_the_old_pin(make_project):
    pin = f"pluggy=={metadata.version('pluggy')}\n"
    project = make_project(SHOP | {"deps/pins": pin})
    (project.root / "requirements.txt").symlink_to("deps/pins")
    base = project.commit()
    for text, rules in (("pluggy==0.13.1\n", {"lockfile-changed"}), (f"# Why.\n{pin}iniconfig>=1\n", set())):
        project.write({"deps/pins": text}).commit()
        result = project.judged("gate", "--no-github", "--base", base)
        assert (result.verdict, result.rules) == ("BLOCKED" if rules else "READY", rules)


def test_a_list_of_tools_is_not_the_tests_own_if_they_got_pytest_from_another():
    tools = {"requirements/tools.txt": "pytest==9.0.0\nidna==3.7\nmypy==1.0\n"}
    both = tools | {"requirements/tests.txt": "pytest==9.0.0\n"}

    def edited(old, new):
        return {path: text.replace(old, new) for path, text in tools.items()}

    assert not found(both, edited("mypy==1.0", "mypy==2.0\nlibrt==1"))
    assert found(tools, edited("mypy==1.0", "mypy==2.0"))
    assert found(both, edited(*BUMP)) and found(both, edited("mypy==1.0", "mypy==1.0\npytest-skip==1"))
