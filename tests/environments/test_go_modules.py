"""What a change does to a Go module's dependencies."""

import shutil
from pathlib import Path

import pytest

from ohx.core.errors import SetupError, Unbuildable
from ohx.environments.go.download import _proxies, download, require_true_copies
from ohx.environments.go.modules import Modules, difference
from ohx.environments.go.toolchain import find_root
from ohx.environments.recipe import ProjectFiles
from tests.support.go import RATES, needs_go, publish

MOD = "module m\n\ngo 1.20\n\nrequire (\n\texample.com/rates v1.0.0 // indirect\n)\n"
BASE = {"go.mod": MOD, "go.sum": "example.com/rates v1.0.0 h1:a\n"}
VENDOR = {
    "vendor/modules.txt": "# example.com/rates v1.0.0\n## explicit\nexample.com/rates\n",
    "vendor/example.com/rates/rates.go": RATES["rates.go"],
}


def modules(files):
    def read(path):
        return files[path].encode() if path in files else None

    return Modules(ProjectFiles(read, files.keys(), "", "", lambda folder: None), "")


@pytest.mark.parametrize(
    ("change", "consents"),
    [
        ({"go.mod": MOD + "replace example.com/rates => example.com/fork v1.0.0\n"}, [True]),
        ({"go.mod": MOD + 'replace(\n"example.com/rates" v1.0.0 => ../rates\n)\n'}, [True]),
        ({"go.mod": MOD + "replace example.com/rates => ./fake\n"}, [False]),
        ({"go.work": "use .\nuse ./fake\n", "fake/go.mod": "module example.com/rates\n"}, [False]),
        ({"go.work": "use (\n.\n/elsewhere\n)\n"}, [True]),
        ({"go.sum": "example.com/rates v1.0.0 h1:b\n"}, [False]),
        ({"vendor/example.com/rates/rates.go": "package rates\n"}, [False]),
        ({"vendor/example.com/rates/more.go": "package rates\n"}, [False]),
        ({"go.mod": MOD.replace("v1.0.0", "v1.1.0")}, []),
        ({"go.mod": MOD + "replace example.com/rates => example.com/rates v1.0.1\n"}, []),
        ({"go.mod": MOD + "require m/sub v0.0.0\nreplace m/sub => ./sub\n"}, []),
    ],
)
def test_a_go_module_from_a_new_source_needs_approval(change, consents):
    found = difference(modules(BASE | VENDOR), modules(BASE | VENDOR | change), change)
    assert found.files and [concern.needs_consent for concern in found.concerns] == consents


def test_other_edits_leave_the_modules_as_they_are():
    assert not difference(modules(BASE), modules(BASE | {"a.go": ""}), ["a.go"]).files


@needs_go
def test_downloads_and_vendored_copies_must_match_go_sum(tmp_path, monkeypatch):
    sums = publish(tmp_path / "proxy", "example.com/rates", "v1.0.0", RATES)
    monkeypatch.setenv("GOPROXY", (tmp_path / "proxy").as_uri())
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "unused"))
    root, cache, honest = find_root(tmp_path / "repo"), tmp_path / "cache", BASE | VENDOR | {"go.sum": sums}
    with pytest.raises(Unbuildable, match="checksum mismatch"):
        download(root, modules(honest | {"go.sum": sums.replace("h1:", "h1:A", 1)}), cache, False)
    download(root, modules(honest), cache, False)
    require_true_copies(modules(honest), (), cache)
    with pytest.raises(Unbuildable, match="is not what"):
        require_true_copies(
            modules(honest | {"vendor/example.com/rates/rates.go": "package rates"}), (), cache
        )


@needs_go
def test_a_change_is_never_fetched_from_a_host_that_it_names(tmp_path, monkeypatch):
    proxy, go = (tmp_path / "direct").as_uri(), Path(shutil.which("go"))
    monkeypatch.setenv("GOPROXY", f"{proxy},direct")
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "unused"))
    assert (_proxies(go, is_base=True), _proxies(go, is_base=False)) == (f"{proxy},direct", f"{proxy},off")


def test_a_go_inside_the_repository_is_never_started(tmp_path, monkeypatch):
    (tmp_path / "go").write_text(f"#!/bin/sh\n: > {tmp_path}/started\n")
    (tmp_path / "go").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("ohx.environments.go.toolchain._USUAL_FOLDER", str(tmp_path))
    with pytest.raises(SetupError, match="No working `go`"):
        find_root(tmp_path)
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("go 1.22", "go 1.21.9", ["runner"]),
        ("go 1.24.1", "", ["runner"]),
        ("go 1.24", "go 1.22", []),
        ("go 1.21", "go 1.22", []),
    ],
)
def test_going_back_to_loops_that_share_a_variable_changes_the_runner(old, new, kinds):
    before, after = (modules({"go.mod": f"module m\n\n{line}\n"}) for line in (old, new))
    assert [concern.kind for concern in difference(before, after, ["go.mod"]).concerns] == kinds
