"""What a change may do to its npm and pnpm packages. Only the last tests start an installer."""

import json
import os
import shutil
import tarfile

import pytest
from msgspec.structs import replace

from ohx.core.errors import SetupError, Untrusted
from ohx.core.toolchains import Need, Toolchain
from ohx.doctor.toolchains import wanted
from ohx.environments.installer import Machine
from ohx.environments.node.packages import install
from ohx.environments.node.provider import PROVIDER
from ohx.environments.node.recipe import read_recipe
from ohx.environments.providers import Host
from ohx.environments.recipe import ProjectFiles

REGISTRY = "https://registry.invalid"
LOCKED = Toolchain(need=Need("node", ""), version="20", origin="", facts={"registry": REGISTRY})
USUAL = {"vitest": {"version": "4.0.0"}, "ms": {"version": "2.1.2"}}
PNPM = """lockfileVersion: '9.0'
importers:
  .:
    dependencies:
      ms: {specifier: ^2, version: %s}
packages:
  %s:
    resolution: {%s}
"""


def side(files):
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
    contents = {path: text.encode() for path, text in texts.items()}
    return ProjectFiles(contents.get, contents.keys(), "", "", lambda folder: None)


def npm(manifest=None, more=None, **entries):
    packages = {f"node_modules/{name}": entry for name, entry in (USUAL | entries).items()}
    lock = {"lockfileVersion": 3, "packages": packages}
    return {"package.json": {"workspaces": ["libs/*"]} | (manifest or {}), "package-lock.json": lock} | (
        more or {}
    )


def pnpm(version="2.1.2", key="ms@2.1.2", resolution="integrity: x", more=None):
    return {"package.json": {}, "pnpm-lock.yaml": PNPM % (version, key, resolution)} | (more or {})


def at(address, version="2.1.3"):
    return {"version": version, "resolved": address}


def link(folder):
    return {"link": True, "resolved": folder}


MEMBER = {"libs/a/package.json": {"name": "a"}}
FREE, ASKS, WAITS = set(), {("source", False)}, {("source", True)}
CHANGES = {
    "a bump": (npm(ms=at(f"{REGISTRY}/ms/-/ms-2.1.3.tgz")), FREE),
    "a later runner": (npm(vitest={"version": "4.1.0"}), FREE),
    "a new member": (npm(more=MEMBER, a=link("libs/a")), FREE),
    "a new alias": (npm(old={"name": "ms", "version": "1.0.0"}), FREE),
    "ranges": (npm({"dependencies": {"ms": ">=2 <3 || ^4.x", "b": "npm:@c/d@^1", "e": "workspace:*"}}), FREE),
    "committed where npm installs": (npm(more={"node_modules/ms/index.js": ""}), FREE),
    "committed beside the source": (npm(more={"src/node_modules/ms/index.js": ""}), ASKS),
    "another registry": (npm(ms=at("https://other.invalid/ms/-/ms-2.1.3.tgz")), WAITS),
    "another package's archive": (npm(ms=at(f"{REGISTRY}/evil/-/evil-2.1.3.tgz")), WAITS),
    "a registry in .npmrc": (npm(more={".npmrc": "@a:registry=https://other.invalid"}), WAITS),
    "git": (npm({"dependencies": {"ms": "someone/ms"}}), WAITS),
    "git, asked for by an entry": (npm(ms={"version": "2.1.2", "dependencies": {"x": "github:a/b"}}), WAITS),
    "a folder": (npm(b=link("vendor/b")), WAITS),
    "an alias in its place": (npm(ms={"name": "evil", "version": "2.1.2"}), ASKS),
    "a member as the runner": (npm(more=MEMBER, vitest=link("libs/a")), {("runner", False)}),
    "an older runner": (npm(vitest={"version": "3.9.0"}), {("runner", False)}),
    "pnpm: a bump": (pnpm("2.1.3", "ms@2.1.3"), FREE),
    "pnpm: an alias": (pnpm("evil@2.1.2", "evil@2.1.2"), ASKS),
    "pnpm: an address": (pnpm(resolution="tarball: 'https://other.invalid/x.tgz'"), WAITS),
    "pnpm: a patch": (
        pnpm(more={"pnpm-workspace.yaml": "patchedDependencies: {ms: p.patch}", "p.patch": "+"}),
        WAITS,
    ),
}


@pytest.mark.parametrize("title", CHANGES)
def test_only_a_release_of_the_same_package_from_a_known_registry_is_free(title):
    (after, expected), before = CHANGES[title], pnpm() if title.startswith("pnpm") else npm()
    found = PROVIDER.compare(LOCKED, side(before), side(after), after)
    assert {(each.kind, each.needs_consent) for each in found.concerns} == expected


def test_a_scope_cannot_leave_its_registry_unnoticed():
    private = npm(more={".npmrc": "@a:registry=https://own.invalid"})
    assert not PROVIDER.compare(LOCKED, side(private), side(private), ()).concerns
    assert PROVIDER.compare(LOCKED, side(private), side(npm()), ()).concerns[0].needs_consent


def test_the_installer_is_shown_no_script_program_or_variable():
    hostile = {
        ".npmrc": "git=./x\nscript-shell=./x\nregistry=https://a.invalid/${TOKEN}\nlegacy-peer-deps=true",
        "pnpm-workspace.yaml": "packages: [libs/*]\nconfigDependencies: {x: 1}\nmodulesDir: /x",
        ".pnpmfile.cjs": "",
    }
    patched = {"pnpm": {"patchedDependencies": {"a": ".npmrc"}}}
    assert b"git=" not in read_recipe("", side(npm(patched, hostile))).inputs[".npmrc"]
    files = side(npm({"scripts": {"prepare": "./x"}, "packageManager": "npm@1.0.0"}, hostile | MEMBER))
    shown = read_recipe("libs/a", files).inputs
    assert shown.keys() == {*npm(), *MEMBER, ".npmrc", "pnpm-workspace.yaml"}
    assert json.loads(shown["package.json"]) == {"workspaces": ["libs/*"]}
    assert (shown[".npmrc"], shown["pnpm-workspace.yaml"]) == (
        b"legacy-peer-deps=true\n",
        b"packages:\n- libs/*\n",
    )


@pytest.mark.parametrize("entry", [at("git+ssh://a.invalid/b#c"), at("file:../x.tgz"), link("/elsewhere")])
def test_nothing_is_installed_that_needs_a_build_or_lies_outside(entry, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError) as refusal:
        install(read_recipe("", side(npm(ms=entry))), tmp_path, tmp_path)
    assert refusal.value.cause.startswith("ms comes from")


def test_the_action_sets_up_only_what_the_base_has():
    def asked(files):
        return wanted(files, lambda path: files[path].encode(), "")

    assert asked({"a.py": "", ".nvmrc": "$(x)", "go.mod": "go 1.22"}) == {}
    files = {"web/.nvmrc": "v22\n", "web/pnpm-lock.yaml": "", "go.mod": "go 1.22", "a_test.go": ""}
    assert asked(files) == {"node": "22", "pnpm": "10", "go": "stable"}


@pytest.fixture
def host(tmp_path):
    if not shutil.which("node"):
        pytest.skip("Node is not installed")

    def caches(name):
        (tmp_path / "store" / name).mkdir(parents=True, exist_ok=True)
        return tmp_path / "store" / name

    (tmp_path / "repository").mkdir()
    return Host(Machine(caches, None, ()), tmp_path / "repository", True)


def test_an_installed_package_that_was_edited_is_not_believed(host):
    module, files = host.repository / "node_modules/ms/index.js", side({"package.json": {"name": "x"}})
    module.parent.mkdir(parents=True)
    module.write_text("honest")
    (host.repository / "node_modules/a").symlink_to(host.repository / "libs/a")
    locked = PROVIDER.lock("", files, host)
    module.write_text("edited")
    given = PROVIDER.supply(locked, files, host).folders["node_modules"]
    assert ((given / "ms/index.js").read_text(), os.readlink(given / "a")) == ("honest", "../libs/a")
    with pytest.raises(SetupError):  # No lock file says what this would give.
        PROVIDER.supply(locked, side({"package.json": {"dependencies": {"ms": "3"}}}), host)
    shutil.rmtree(given.parent)
    with pytest.raises(Untrusted):
        PROVIDER.supply(locked, files, host)
    with pytest.raises(Untrusted):
        PROVIDER.supply(replace(locked, facts=locked.facts | {"program_digest": "another"}), files, host)


TEST = """
import test from "node:test";
import assert from "node:assert";
import sum from "sum";
import one from "one";

test("adds", () => { assert.equal(sum(one, 2), 3); });
"""


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_a_workspace_with_no_python_runs_its_own_source_and_no_script(manager, make_project, tmp_path):
    if not shutil.which(manager):
        pytest.skip(f"{manager} is not installed")
    scripts = {"postinstall": f"touch {tmp_path}/ran"}
    needs = {"sum": "workspace:*" if manager == "pnpm" else "*", "one": "file:one.tgz"}
    top = {"name": "top", "workspaces": ["libs/*"], "dependencies": needs}
    project = make_project(
        {
            ".gitignore": "node_modules/\n",
            "package.json": json.dumps(top | {"scripts": scripts | {"test": "node --test"}}),
            "pnpm-workspace.yaml": "packages: [libs/*]\n",
            "libs/sum/package.json": '{"name": "sum", "version": "1.0.0"}',
            "libs/sum/index.js": "module.exports = (a, b) => a + b;\n",
            "sum.test.mjs": TEST,
        }
    )
    (package := tmp_path / "package").mkdir()
    (package / "package.json").write_text(json.dumps({"name": "one", "version": "1.0.0", "scripts": scripts}))
    (package / "index.js").write_text("module.exports = 1;\n")
    with tarfile.open(project.root / "one.tgz", "w:gz") as archive:
        archive.add(package, "package")
    only = "--lockfile-only" if manager == "pnpm" else "--package-lock-only"
    assert project.run(manager, "install", only, "--ignore-scripts", "--offline").returncode == 0

    said = project.ohx("init", "--lock-tests").stdout
    assert "Suite node: 1 test" in said and "Python" not in said and not (tmp_path / "ran").exists()
    project.replace("libs/sum/index.js", "a + b", "a - b")
    project.write({".gitignore": "", "node_modules/sum/index.js": "module.exports = () => 3;\n"})
    assert "test-failed" in project.verify().rules
