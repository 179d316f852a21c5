"""The ledger resolves a path only if the kernel does not show it to be plain."""

import os

from ohx.sandbox.inside.ledger import _has_no_link


def test_a_link_to_a_folder_too_deep_to_spell_is_still_resolved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    half = "/".join(["d" * 200] * 11)
    os.makedirs(half)
    os.symlink(half, "first")
    os.makedirs(f"first/{half}")
    os.symlink(f"first/{half}", "second")
    assert not _has_no_link(os.fsencode(tmp_path / "second" / "file"))
    assert _has_no_link(os.fsencode(tmp_path.resolve() / "file"))
