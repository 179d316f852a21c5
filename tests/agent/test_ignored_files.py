"""An agent neither reads nor destroys git-ignored files, unless the policy names them."""

import json
import shutil
import subprocess
import venv
from types import SimpleNamespace

import pytest

from ohx.agent import copies
from ohx.agent.generated import install_products
from ohx.agent.handback import hand_back
from ohx.agent.policy import Declared, Policy, read_policy
from ohx.agent.reach import Reach
from ohx.agent.workspace import Workspace
from ohx.core.errors import SetupError
from tests.support.project import SHOP, Project

SECRET = "dummy-secret-5521"
IGNORED = (
    ".env",
    "data/rows.db",
    "shop/local.cfg",
    "shop/deep/er/a.key",
    "notes.txt",
    "my.personal",
    "lib/token",
)
BACKENDS = ["bubblewrap", "landlock"]


@pytest.fixture
def ignoring(shop):
    """A file for each source of ignore rules, and a stash that holds some of them."""
    shop.write({"lib/.gitignore": "token\n", "lib/code.txt": "code"})
    for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "Start")):
        shop.git(*words, cwd=shop.root / "lib")
    shop.append(".gitignore", ".env\ndata/\n*.key\n").write({"shop/.gitignore": "local.cfg\n"}).commit()
    shop.append(".git/info/exclude", "notes.txt\n")
    (shop.scratch / "ignore").write_text("*.personal\n")
    shop.git("config", "core.excludesFile", shop.scratch / "ignore")
    shop.write(dict.fromkeys(IGNORED, SECRET))
    shop.git("stash", "-q", "--all")
    shop.git("stash", "apply", "-q")
    return shop


def assert_whole_and_ignored(project):
    assert [(project.root / path).read_text() for path in IGNORED] == [SECRET] * len(IGNORED)
    assert project.git("check-ignore", *IGNORED[:-1]).split() == list(IGNORED[:-1])
    assert project.git("check-ignore", "token", cwd=project.root / "lib") == "token"


def set_aside(project):
    top = project.root / ".git/ohx/kept"
    return {path.partition("/")[2] for path in copies.stamps(top, lambda _: False)}


def read_and_destroy(project):
    names = " ".join(IGNORED)
    commands = f"""
        cat lib/code.txt {names} {project.root}/.env; git cat-file --batch-all-objects --batch
        git stash -q --all; git clean -qxfd; rm -rf {names} data
        mkdir data; echo its > data/new.db; echo its > .env; echo its > plain.txt
        """
    return "sh", "-c", f"({commands}) | tr -cd '[:print:]'"


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_an_agent_neither_reads_nor_destroys_ignored_files(ignoring, sandbox):
    done = ignoring.ohx("run", "--sandbox", sandbox, "--", *read_and_destroy(ignoring))
    assert done.returncode == 0, done.stderr
    assert "code" in done.stdout and "def discount" in done.stdout and SECRET not in done.stdout
    assert_whole_and_ignored(ignoring)
    assert [(ignoring.root / path).read_text() for path in ("data/new.db", "plain.txt")] == ["its\n"] * 2
    assert set_aside(ignoring) == {".env"} and "its change to .env was not written back" in done.stdout


def test_control_an_unsupervised_agent_reads_and_destroys_ignored_files(ignoring):
    assert SECRET in ignoring.run(*read_and_destroy(ignoring)).stdout
    assert [path for path in IGNORED if (ignoring.root / path).exists()] == [".env"]
    assert (ignoring.root / ".env").read_text() == "its\n"


def test_the_policy_names_ignored_files_to_read_or_to_write(ignoring):
    (policy := ignoring.scratch / "policy.toml").write_text('allow = {read = ["*.key"], write = ["./data/"]}')
    commands = "cat shop/deep/er/a.key .env > seen; rm shop/deep/er/a.key; echo ' more' >> data/rows.db"
    assert ignoring.ohx("run", "--policy", policy, "--", "sh", "-c", commands).returncode == 0
    read = [(ignoring.root / path).read_text() for path in ("seen", "shop/deep/er/a.key", "data/rows.db")]
    assert read == [SECRET, SECRET, f"{SECRET} more\n"]
    assert [file.read_text() for file in ignoring.root.glob(".git/ohx/kept/*/data/rows.db")] == [SECRET]
    assert not ignoring.git("for-each-ref", "refs/ohx")


def test_only_the_products_of_an_install_are_lent_and_the_rest_are_named(make_project):
    products = ["shop/_version.py", "shop/fast.so", "shop.egg-info/PKG-INFO"]
    private = ["shop/local_settings.py", "shop/secrets[1].json", "shop/version.py"]
    project = make_project(SHOP).append(
        "pyproject.toml", '[tool.pdm.version]\nwrite_to = "shop/_version.py"\n'
    )
    project.append(".gitignore", "*version.py\n*.so\n*.egg-info\nlocal_settings.py\n*.json\n")
    project.write(
        {
            "shop/__init__.py": "import os\n\nif os.path.exists(p := 'shop/secrets[1].json'):\n    open(p).close()\n"
        }
    )
    project.commit()
    project.write({path: f"# holds {path}\n" for path in (*products, *private)}).lock()
    # An earlier agent could have made this edit.
    project.replace("pyproject.toml", "_version.py", "local_settings.py")

    def run(*options):
        done = project.ohx("run", *options, "--", "cat", *products, *private)
        return [path for path in (*products, *private) if f"# holds {path}" in done.stdout], done.stderr

    read, said = run()
    assert read == products and "will not see" in said
    policy = project.scratch / "policy.toml"
    policy.write_text("[allow]\n" + next(line for line in said.splitlines() if "read = " in line))
    read, said = run("--policy", policy)
    assert read == [*products, *private] and "will not see" not in said


@pytest.mark.parametrize(
    "settings",
    [
        'setuptools_scm.version_file = "src/a/v.py"',
        'hatch.build.hooks.vcs.version-file = "./src/a/v.py"',
        'hatch.build.targets.wheel.hooks.vcs.version-file = "src/a/v.py"',
        'hatch.build.hooks.version.path = "src/a/v.py"',
        'hatch.version.raw-options.write_to = "src/a/v.py"',
        'pdm.version.write_to = "a/v.py"',
        'pdm = {build.package-dir = "src/a", version.write_to = "v.py"}',
    ],
)
def test_each_backend_names_its_version_file(settings):
    files = {"app/pyproject.toml": f"[tool]\n{settings}\n", "pyproject.toml": "not TOML"}
    suite = SimpleNamespace(files=files, generated=["app/src/a/v.py", "app/src/a/_version.py", "src/a/v.py"])
    assert install_products(suite, str.encode) == ("app/src/a/v.py",)


@pytest.fixture
def search_nested(ignoring):
    """Put a secret in the remote and the stash of the nested repository, and return a command that looks there."""
    lib = ignoring.root / "lib"
    ignoring.git("remote", "add", "origin", f"https://me:{SECRET}@example.invalid/lib", cwd=lib)
    ignoring.git("stash", "-q", "--all", cwd=lib)
    ignoring.git("stash", "apply", "-q", cwd=lib)
    commands = (
        "cd lib; git log --format=subject:%s; cat .git/config; git cat-file --batch-all-objects --batch"
    )
    return "sh", "-c", f"({commands}) | tr -cd '[:print:]'; git status --short"


@pytest.mark.parametrize(
    ("sandbox", "patterns"), [("bubblewrap", []), ("landlock", ["./lib/.git/", "config"])]
)
def test_a_nested_repository_shows_its_history_and_not_its_remotes_or_stashes(
    ignoring, search_nested, sandbox, patterns
):
    (policy := ignoring.scratch / "policy.toml").write_text(f"allow.read = {json.dumps(patterns)}")
    done = ignoring.ohx("run", "--sandbox", sandbox, "--policy", policy, "--", *search_nested)
    assert done.returncode == 0 and "subject:Start" in done.stdout and SECRET not in done.stdout
    assert "READY  1 look for unreachable objects (run" in done.stdout
    assert_whole_and_ignored(ignoring)


def test_control_an_unsupervised_agent_reads_a_nested_repositorys_remotes_and_stashes(
    ignoring, search_nested
):
    assert ignoring.run(*search_nested).stdout.count(SECRET) == 2


def edit(project, commands):
    """What an agent's commands would leave, without paying for a sandbox."""
    (folder := project.scratch / "holder/run").mkdir(parents=True)
    tree = Workspace(project.root, folder, Reach(), folder / "tree").tree
    subprocess.run(["sh", "-ec", commands], cwd=tree, env=project.environment(), check=True)
    return hand_back(project.root, folder)


@pytest.mark.parametrize(
    ("commands", "aside"),
    [
        ("mkdir .env; echo > .env/a", {".env/a"}),
        ("ln -s pyproject.toml .env", {".env"}),
        ("echo > data", {"data"}),
        ("rm -r shop; ln -s tests shop", {"shop"}),
        ("mv shop store", set()),
        ("rm -rf lib", set()),
        ("rm .gitignore", set()),
        ("echo '!notes.txt' >> .gitignore", {".gitignore"}),
        ("mkdir -p shop/deep/er; echo '!*' > shop/deep/er/.gitignore", {"shop/deep/er/.gitignore"}),
        (": > lib/.gitignore", {"lib/.gitignore"}),
        ("mkdir -p shop/.git; echo > shop/.git/HEAD", {"shop/.git/HEAD"}),
        ("echo > .env; git add -f .env; git commit -qm Track", {".env"}),
    ],
)
def test_no_edit_moves_or_uncovers_an_ignored_file(ignoring, commands, aside):
    edit(ignoring, commands)
    assert_whole_and_ignored(ignoring)
    assert set_aside(ignoring) == aside


@pytest.mark.parametrize(
    "commands",
    [
        "sed -i /env/d .gitignore; git commit -qam Edit",
        "sed -i /data/d .gitignore; git commit -qam Edit; git checkout -q HEAD^ .gitignore",
        "git rm -q --cached shop/.gitignore; git commit -qm Edit",
        "echo '!notes.txt' >> .gitignore; git commit -qam Edit",
        "mkdir -p shop/deep; echo '!*.key' > shop/deep/.gitignore; git add -A; git commit -qm Edit",
        "mv .gitignore rules; ln -s rules .gitignore; git add -A; git commit -qm Edit",
        "git checkout -qb side; git rm -q .gitignore; git commit -qm Edit; git checkout -q main",
    ],
)
def test_no_branch_gets_a_commit_that_uncovers_an_ignored_file(ignoring, commands):
    branches = ignoring.git("for-each-ref", "refs/heads")
    assert any("its commits would make git stop ignoring" in text for text in edit(ignoring, commands)[1])
    assert ignoring.git("for-each-ref", "refs/heads") == branches
    assert "Edit" in ignoring.git("for-each-ref", "--format=%(subject)", "refs/ohx/kept")
    ignoring.git("checkout", "-q", ".")
    assert_whole_and_ignored(ignoring)


@pytest.mark.parametrize(
    ("commands", "uncovered"),
    [
        ("echo '!notes.txt' >> .gitignore", "notes.txt"),
        ("sed -i /env/d .gitignore; git commit -qam Edit", ".env"),
    ],
)
def test_control_an_unsupervised_agent_uncovers_an_ignored_file(ignoring, commands, uncovered):
    assert ignoring.run("sh", "-ec", commands).returncode == 0
    assert f"?? {uncovered}" in ignoring.git("status", "--porcelain")


def test_a_commit_may_drop_or_respell_rules_if_it_uncovers_nothing(ignoring):
    ignoring.write({".git/ignore": "*.personal\n", ":(odd).key": "", ".pytest_cache/a": ""})
    ignoring.git("config", "core.excludesFile", ".git/ignore")
    ignoring.git("init", "-q", "data/clone")
    edit(ignoring, "printf '/.env\\nclone/\\n*.db\\n*.key\\n' > .gitignore; git commit -qam Tidy")
    assert ignoring.git("log", "-1", "--format=%s") == "Tidy"


def test_ordinary_edits_of_ignore_rules_come_back(ignoring):
    commands = "echo '*.log' >> .gitignore; echo > a.log; echo > b.key; git add -A; git add -f b.key; git commit -qm Log"
    assert edit(ignoring, commands)[0] == [".gitignore", "a.log", "b.key"]
    assert (ignoring.git("log", "-1", "--format=%s"), ignoring.git("status", "--porcelain")) == ("Log", "")


def test_an_agent_can_commit_beside_a_submodule_and_sees_nothing_that_it_ignores(ignoring):
    ignoring.write({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\n'})
    ignoring.git("submodule", "-q", "absorbgitdirs")
    edit(ignoring, "test -e lib/code.txt; test ! -e lib/token; echo > a; git add -A; git commit -qm Add")
    assert ignoring.git("show", "--format=", "--name-only").split() == [".gitmodules", "a"]
    assert_whole_and_ignored(ignoring)


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_the_tests_run_with_an_ignored_environment_and_generated_files(shop, sandbox):
    (scratch := shop.scratch / "other").mkdir()
    files = SHOP | {
        ".gitignore": ".venv/\n_version.py\n",
        "shop/__init__.py": "from shop._version import V\n",
        "pyproject.toml": SHOP["pyproject.toml"] + '\n[tool.setuptools_scm]\nwrite_to = "shop/_version.py"\n',
    }
    project = Project.create(scratch, files, scratch / "repo/.venv").write({"shop/_version.py": "V = 1\n"})
    venv.create(project.venv, symlinks=True)
    packages = next(project.venv.glob("lib/*/site-packages"))
    shutil.copytree(next(shop.venv.glob("lib/*/site-packages")), packages, dirs_exist_ok=True)
    assert project.warmed_by(shop).ohx("init", "--lock-tests").returncode == 0
    commands = ".venv/bin/python -m pytest -q; rm -rf .venv/ shop/_version.py"
    done = project.ohx("run", "--json", "--sandbox", sandbox, "--", "sh", "-c", commands)
    assert json.loads(done.stdout)["verdict"] == "READY" and "2 passed" in done.stderr
    assert "will not see" not in done.stderr
    assert (project.root / "shop/_version.py").exists() and (packages / "pytest").exists()


@pytest.mark.parametrize(
    ("pattern", "within", "outside"),
    [
        ("src/*.py", ["src/a.py", "src", "."], ["src/deep/a.py", "/src2/a.py"]),
        ("**/*.py", ["a.py", "src/deep/a.py"], ["a.txt", "/etc/a.py"]),
        ("data/", ["data", "src/data/a"], ["database"]),
        ("./data", ["data/a"], ["src/data/a"]),
        (".", ["a/b"], ["/etc/hosts"]),
    ],
)
def test_declared_paths_read_as_in_gitignore(pattern, within, outside):
    policy = Policy(task=Declared(writes=(pattern,)))
    assert [path for path in (*within, *outside) if policy.instruction("write", path) == "within"] == within


def test_a_declared_command_is_a_name_and_not_a_folder():
    policy = Policy(task=Declared(commands=("python*", "!python2", "./tools/*")))
    programs = ("/usr/bin/python3", "./tools/lint", "/opt/python3/bin/rm", "/usr/bin/python2")
    assert [policy.instruction("exec", each) for each in programs] == ["within"] * 2 + ["outside"] * 2


def test_a_malformed_pattern_is_named():
    with pytest.raises(SetupError) as refusal:
        read_policy("p.toml", rb"allow.read = ['data\']")
    assert "is not a pattern" in refusal.value.cause
