"""A venv of links, and what a package may not bring into one unasked."""

import pytest

from ohx.environments.intrusions import intrusions
from ohx.environments.layers import Layer, is_as_planned, layout, write_venv

THERE = {
    "_pytest/__init__.py": "",
    "_pytest/runner.py": "",
    "six.py": "",
    "ns/a/__init__.py": "",
    "old/__init__.py": "x",
}


def site(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("path", "text", "kind"),
    [
        ("x.pth", "import x", "start-up"),
        ("sitecustomize.pyc", "", "start-up"),
        ("usercustomize/__init__.py", "", "start-up"),
        ("other-1.dist-info/entry_points.txt", "[pytest11]\nx = x\n", "plugin"),
        ("_pytest/runner.py", "forged", "shadow"),
        ("_pytest/runner/__init__.py", "", "shadow"),
        ("six/__init__.py", "", "shadow"),
        ("ns/__init__.py", "", "shadow"),
        ("shop.py", "", "shadow"),
        ("x/data.pth", "", None),
        ("x/sitecustomize.py", "", None),
        ("x-1.dist-info/entry_points.txt", "[console_scripts]\nx = x:y\n", None),
        ("ns/b/__init__.py", "", None),
        ("old/__init__.py", "x", None),
        ("x/six.py", "", None),
    ],
)
def test_what_starts_by_itself_or_stands_in_for_another_is_found(tmp_path, path, text, kind):
    found = intrusions(
        site(tmp_path / "new", {path: text}), [path], [Layer(site(tmp_path / "old", THERE))], ["shop"]
    )
    assert [each.kind for each in found] == ([kind] if kind else [])


def test_layers_share_a_namespace_and_leave_no_empty_package(tmp_path):
    new = site(
        tmp_path / "new",
        {"ns/b.py": "", "six.py": "new", "bin/tool": "#!/other/python\nprint(1)\n", "bin/python": ""},
    )
    old = site(tmp_path / "old", THERE | {"old/__pycache__/x.pyc": ""})
    layers = [Layer(new, new / "bin"), Layer(old, left_out=frozenset({"old/__init__.py"}))]
    root = tmp_path / "venv"
    write_venv(root, planned := layout(root, tmp_path / "python", "3.12.1", layers))
    packages = root / "lib/python3.12/site-packages"
    assert sorted(each.name for each in packages.iterdir()) == ["_pytest", "ns", "six.py"]
    assert sorted(each.name for each in (packages / "ns").iterdir()) == ["a", "b.py"]
    assert (packages / "six.py").read_text() == "new"
    assert f"{root}/bin/python" in (root / "bin/tool").read_text()
    assert (root / "bin/python").readlink() == tmp_path / "python"
    assert is_as_planned(root, planned)
    (packages / "added.pth").write_text("import os")
    assert not is_as_planned(root, planned)
