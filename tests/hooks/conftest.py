import os

import pytest
from click.testing import CliRunner

from ohx.cli.main import ohx


@pytest.fixture
def hook(shop, monkeypatch):
    """`ohx hook ...` in the shop, in this process."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "PRE_COMMIT", "CLAUDE_PROJECT"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    monkeypatch.chdir(shop.root)

    def run(*argv, input="", status=0):
        done = CliRunner().invoke(ohx, ["hook", *argv], input=input, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run
