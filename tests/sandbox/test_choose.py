import shutil

import pytest

from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.inside import ruleset
from tests.sandbox.world import Refused, needs_bwrap


def chosen(world, name):
    return world.call(lambda: choose_sandbox(name).name)


@pytest.fixture(params=["missing", "cannot start"])
def no_bubblewrap(request, world, monkeypatch):
    broken = world.write("bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1")
    broken.chmod(0o755)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None if request.param == "missing" else broken)
    return "apt install bubblewrap" if request.param == "missing" else "uid map.*user namespaces"


@needs_bwrap
def test_auto_prefers_bubblewrap(world):
    assert chosen(world, "auto") == "bubblewrap"


def test_auto_falls_back_to_landlock_but_a_named_sandbox_does_not(world, no_bubblewrap):
    assert chosen(world, "auto") == "landlock"
    with pytest.raises(Refused, match=no_bubblewrap):
        chosen(world, "bubblewrap")


def test_with_no_usable_sandbox_auto_gives_each_remedy(world, no_bubblewrap, monkeypatch):
    def disabled():
        raise OSError(95, "Operation not supported")

    monkeypatch.setattr(ruleset, "kernel_abi", disabled)
    with pytest.raises(Refused, match=f"sandbox-unavailable.*{no_bubblewrap}.*Linux 5.13"):
        chosen(world, "auto")
    assert chosen(world, "none") == "none"


@pytest.mark.parametrize(("name", "code"), [("seatbelt", "sandbox-missing"), ("jail", "sandbox-unknown")])
def test_other_names_are_refused(world, name, code):
    with pytest.raises(Refused, match=code):
        chosen(world, name)
