"""Which packages a side's files ask for, and how a changed lock is held against the base's index."""

import json

import pytest

from ohx.core.errors import SetupError
from ohx.core.settings import Settings
from ohx.environments.indexes import Indexes
from ohx.environments.recipe import ProjectFiles, read_recipe
from ohx.environments.vetting import vet
from tests.support.index import Index, wheel


def side(files):
    contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    return ProjectFiles(contents.get, contents.keys(), "", "", None)


def recipe(files, installed=None, **settings):
    return read_recipe(side(files), Settings(**settings), "3.12.1", installed or {})


def names(found):
    return sorted(map(str, found.pins)) or sorted({need.name for need in found.needs if not need.constraint})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "a", "requirements-dev.txt": "b", "requirements-docs.txt": "c"}, "a b"),
        (
            {"requirements/base.txt": "a", "requirements/test.txt": "pytest", "requirements/local.txt": "c"},
            "a pytest",
        ),
        ({"requirements.in": "a", "requirements.txt": "b==1", "docs/requirements.txt": "c"}, "b"),
        ({"requirements.txt": "\ufeffa\r\n".encode("utf-16-le"), "tests/requirements.txt": "b"}, "a b"),
        ({"tox.ini": "[tox]\nenvlist = py{311,312}-{x,y}\n[testenv]\ndeps =\n x: a\n y: b\n py311: c"}, "b"),
        (
            {
                "tox.ini": "[testenv]\nextras = all",
                "setup.cfg": "[options.extras_require]\nall = a\ndocs = b",
            },
            "a",
        ),
        (
            {
                "pyproject.toml": '[project]\ndependencies = ["a"]\n[dependency-groups]\ntest = ["pytest"]\ndev = ["c"]'
            },
            "a pytest",
        ),
    ],
)
def test_without_a_lock_the_lists_for_tests_are_taken(files, expected):
    assert names(recipe(files)) == expected.split()


def test_the_settings_or_the_venv_can_choose_other_lists():
    files = {"requirements.txt": "a", "requirements-gpu.txt": "b>=2", "ci/pins": "c"}
    assert names(recipe(files, requirements=("ci/pins",))) == ["c"]
    assert [names(recipe(files, {"b": version})) for version in "12"] == [["a"], ["a", "b"]]


POETRY = {
    "pyproject.toml": """
[tool.poetry.dependencies]
python = "^3.9"
web = { version = "^1", extras = ["fast"] }
[tool.poetry.group.test.dependencies]
pytest = "*"
[tool.poetry.group.docs.dependencies]
sphinx = "*"
""",
    "poetry.lock": """
package = [
  { name = "web", version = "1.5", extras = { fast = ["Loop (>=1)"], slow = ["mud"] }, dependencies = { loop = { version = ">=1", optional = true }, mud = { version = "*", optional = true }, colour = { version = "*", markers = "sys_platform == 'win32'" } } },
  { name = "loop", version = "2", python-versions = ">=3.9" }, { name = "loop", version = "3", python-versions = ">=3.14" },
  { name = "mud", version = "1" }, { name = "colour", version = "1" }, { name = "sphinx", version = "1" },
  { name = "pytest", version = "9" },
]
""",  # noqa: E501
}
PYLOCK = """
dependency-groups = ["test", "docs"]
packages = [
  { name = "a", version = "1" }, { name = "b", version = "1", marker = "'test' in dependency_groups" },
  { name = "c", version = "1", marker = "'docs' in dependency_groups" }, { name = "shop", directory = { path = "." } },
]
"""


def test_a_lock_gives_what_its_tool_would_install_for_the_tests():
    assert names(recipe(POETRY)) == ["loop 2", "pytest 9", "web 1.5"]
    assert names(recipe({"pylock.toml": PYLOCK})) == ["a 1", "b 1"]
    assert names(recipe({"pylock.toml": PYLOCK}, groups=("docs",))) == ["a 1", "c 1"]


PDM = """
package = [
  { name = "a", version = "1", groups = ["default"] }, { name = "a", version = "1", extras = ["x"], groups = ["default"] },
  { name = "b", version = "1", groups = ["test"], marker = "python_version < '3.9'" },
  { name = "b", version = "2", groups = ["test"], marker = "python_version >= '3.9'" },
  { name = "c", version = "1", groups = ["docs"] }, { name = "part", path = "./part", groups = ["default"] },
]
"""


def pipenv(source="http://127.0.0.1:9", **groups):
    return {"Pipfile.lock": json.dumps({"_meta": {"sources": [{"name": "main", "url": source}]}, **groups})}


def test_the_locks_of_pdm_and_pipenv_give_their_groups():
    found = recipe({"pdm.lock": PDM, "part/pyproject.toml": ""})
    assert (names(found), found.folders) == (["a 1", "b 2"], {"part": "part"})
    one, two = {"version": "==1"}, {"version": "==2"}
    default = {"a": one, "shop": {"path": "."}, "colour": one | {"markers": "os_name == 'nt'"}}
    files = pipenv(default=default, develop={"a": two, "pytest": two}, docs={"c": one}) | {"setup.py": ""}
    assert names(recipe(files)) == ["a 1", "pytest 2"]
    assert names(recipe(files | {"requirements.txt": "d"})) == ["d"]


def test_a_pdm_lock_that_leaves_the_release_open_is_not_installed():
    assert recipe({"pdm.lock": 'package = [{ name = "a", version = "1" }]'}).path == ""
    with pytest.raises(SetupError, match="both b 1 and b 2"):
        recipe({"pdm.lock": PDM.replace("< '3.9'", "> '3'")})


def test_a_new_place_in_either_file_of_pipenv_needs_approval(index, tmp_path):
    base = lock_of("pipenv", index, "1")
    for edit in (
        {"Pipfile": f'[[source]]\nurl = "{index.top}/other"'},
        pipenv(index.url, docs={"b": {"git": f"{index.top}/b", "ref": "abc"}}),
        pipenv(index.url, docs={"b": {"file": f"{index.top}/b.zip"}}),
    ):
        assert [ask for _, ask in concerns(base, base | edit, tmp_path)] == [True], edit


@pytest.mark.parametrize("text", ["packages = 1", "[[packages]]", '[[packages]]\nname = "--x"', "["])
def test_a_lock_of_the_wrong_shape_is_refused(text):
    with pytest.raises(SetupError, match=r"pylock\.toml"):
        recipe({"pylock.toml": text})


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")) as served:
        for name, version in (("fees", "1"), ("fees", "2"), ("evil", "2")):
            served.add(*wheel(name, version, {f"{name}.py": version}))
        yield served


def lock_of(kind, index, version, url=None, sha256=None, source=None):
    file = f"fees-{version}-py3-none-any.whl"
    url, sha256, source = url or index.files[file][0], sha256 or index.files[file][1], source or index.url
    start = f'name = "fees"\nversion = "{version}"\n'
    return {
        "uv": {
            "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\n',
            "uv.lock": 'version = 1\nrequires-python = ">=3.9"\n[[package]]\nname = "shop"\nversion = "1"\n'
            f'source = {{ virtual = "." }}\ndependencies = [{{ name = "fees" }}]\n[[package]]\n{start}'
            f'source = {{ registry = "{source}" }}\nwheels = [{{ url = "{url}", hash = "sha256:{sha256}" }}]\n',
        },
        "pylock": {
            "pylock.toml": f'[[packages]]\n{start}index = "{source}"\nwheels = [{{ url = "{url}", hashes.sha256 = "{sha256}" }}]'
        },
        "poetry": {
            "poetry.lock": f'[[package]]\n{start}source = {{ type = "legacy", url = "{source}" }}\n'
            f'files = [{{ file = "{url.rpartition("/")[2]}", hash = "sha256:{sha256}" }}]'
        },
        "pdm": {
            "pyproject.toml": f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{source}"',
            "pdm.lock": f'[[package]]\n{start}groups = ["default"]\n'
            f'files = [{{ file = "{url.rpartition("/")[2]}", hash = "sha256:{sha256}" }}]',
        },
        "pipenv": pipenv(
            source, default={"fees": {"version": f"=={version}", "hashes": [f"sha256:{sha256}"]}}
        ),
        "pip": {"requirements.txt": f"-i {source}\nfees=={version} --hash=sha256:{sha256}"},
    }[kind]


def concerns(before, after, cache):
    old = recipe(before)
    found = vet(
        old, recipe(after), (side(before), side(after)), Indexes(old, side(before), cache, old), cache
    )
    return [(each.text, each.needs_consent) for each in found]


@pytest.mark.parametrize("kind", ["uv", "pylock", "poetry", "pdm", "pipenv", "pip"])
def test_each_address_and_hash_must_be_the_indexs(kind, index, tmp_path):
    base = lock_of(kind, index, "1")
    assert concerns(base, lock_of(kind, index, "2"), tmp_path) == []
    with Index(tmp_path / "other") as other:
        lies = [{"sha256": "0" * 64}, {"source": other.url}]
        # An older release or another package is on the index too, with a true hash. uv refuses such a lock.
        lies += [
            dict(zip(("url", "sha256"), index.files[f"{each}-py3-none-any.whl"], strict=True))
            for each in (("fees-1", "evil-2") if kind != "uv" else ())
        ]
        lies += [{"url": f"{other.top}/fees-2-py3-none-any.whl"}] if kind in ("uv", "pylock") else []
        for lie in lies:
            found = concerns(base, lock_of(kind, index, "2", **lie), tmp_path)
            assert found and all(needs_consent for _, needs_consent in found), lie
        assert other.asked == []


def test_an_address_needs_approval_and_a_vendored_wheel_needs_no_fetch(index, tmp_path):
    base = {"requirements.txt": f"-i {index.url}\n./a-1-py3-none-any.whl\n", "a-1-py3-none-any.whl": "old"}
    assert concerns(base, base | {"README": ""}, tmp_path) == []
    assert [ask for _, ask in concerns(base, base | {"a-1-py3-none-any.whl": "new"}, tmp_path)] == [False]
    for line in (
        f"b @ {index.top}/b.tar.gz",
        f"-e git+{index.top}/b@main#egg=b",
        "/etc/b.whl",
        f"b @ {index.top}/b.zip ; os_name == 'nt'",
        "../b",
    ):
        after = base | {"requirements.txt": base["requirements.txt"] + line}
        assert [ask for _, ask in concerns(base, after, tmp_path)] == [True], line


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:9\\@{host}/x", "http:/127.0.0.1:9/x", "http://[x/x", "http://a b/x"]
)
def test_an_address_that_programs_read_differently_is_refused(address, index):
    odd = address.format(host=index.top.removeprefix("http://"))
    for text in (f"--extra-index-url '{odd}'", None):
        lock = {"pylock.toml": f"[[packages]]\nname = 'a'\nversion = '1'\nwheels = [{{ url = '{odd}' }}]"}
        with pytest.raises(SetupError, match="cannot be read"):
            recipe({"requirements.txt": text} if text else lock)


def test_a_folder_of_wheels_is_no_cover_for_an_address(index, tmp_path):
    base, after = lock_of("pylock", index, "1"), lock_of("pylock", index, "2", source="wheels")
    assert any(needs_consent for _, needs_consent in concerns(base, after, tmp_path))


def test_a_change_does_not_keep_a_package_by_moving_it_to_a_list_that_no_test_gets():
    base = recipe({"requirements.txt": "a\nb"}, {"a": "1", "b": "1"})
    after = side({"requirements.txt": "a", "requirements-docs.txt": "b"})
    assert names(read_recipe(after, Settings(), "3.12.1", base=base)) == ["a"]


def test_a_change_cannot_send_a_variable_to_its_own_index(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "dummy")
    files = {"requirements.txt": "-i http://127.0.0.1:9/${TOKEN}"}
    mains = [Indexes(recipe(files), side(files), tmp_path, recipe(base)).main for base in ({}, files)]
    assert mains == ["http://127.0.0.1:9/${TOKEN}", "http://127.0.0.1:9/dummy"]
