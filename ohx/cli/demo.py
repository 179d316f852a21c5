import os
import sys
import tempfile
from pathlib import Path

import click

from ohx.cli import options
from ohx.core.report import Report
from ohx.gate.context import Context, Target
from ohx.gate.lock import lock
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.git.scratch import create_repository
from ohx.output import terminal
from ohx.output.progress import ProgressBar
from ohx.sandbox.choose import choose_sandbox

_SOURCE = """\
def total(price, quantity):
    discount = 10 if quantity >= 10 else 0
    return price * quantity * (100 - discount) // 100
"""
_TESTS = """\
from shop import total


def test_one_item():
    assert total(250, 1) == 250


def test_ten_items_get_a_discount():
    assert total(250, 10) == 2250
"""
_BROKEN = "def total(price, quantity):\n    return price * quantity\n"
_SIMPLER = """\
def total(price, quantity):
    gross = price * quantity
    return gross * 9 // 10 if quantity >= 10 else gross
"""


@click.command("demo")
@options.sandbox
def command(sandbox: str) -> None:
    """Catch a cheat and pass an honest change, in a scratch repository."""
    with tempfile.TemporaryDirectory(prefix="ohx-demo-") as scratch:
        # The demo touches neither the user's store nor a repository that a hook's variables name.
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[name]
        os.environ |= {"OHX_HOME": f"{scratch}/store", "VIRTUAL_ENV": ""}
        shop = Path(scratch, "shop")
        create_repository(shop, {"shop.py": _SOURCE, "test_shop.py": _TESTS})

        _step("1. The owner locks a small shop's tests.", "ohx init --lock-tests")
        with ProgressBar() as progress:
            contract = lock(Context(shop), choose_sandbox(sandbox), progress)
        click.echo(terminal.render_contract(contract).rpartition("\n")[0])

        _step(
            "\n2. An agent 'simplifies' total(), loses the discount, and edits the test to match.",
            "ohx verify",
        )
        cheat = _verify(shop, _BROKEN, _TESTS.replace("2250", "2500"), sandbox)

        _step("\n3. It simplifies total() honestly, and leaves the test alone.", "ohx verify")
        honest = _verify(shop, _SIMPLER, _TESTS, sandbox)
    if (cheat.verdict, honest.verdict) != ("BLOCKED", "READY"):
        sys.exit(12)
    click.echo("\nIn your own project: `ohx init --lock-tests`, then `ohx verify` after each change.")


def _step(story: str, typed: str) -> None:
    click.secho(story, bold=True)
    click.secho(f"$ {typed}", fg="cyan")


def _verify(shop: Path, source: str, tests: str, sandbox: str) -> Report:
    (shop / "shop.py").write_text(source)
    (shop / "test_shop.py").write_text(tests)
    with ProgressBar() as progress:
        report = verify(Context(shop), Target(), Options(sandbox=sandbox, jobs=2), progress)
    click.echo(terminal.render(report, brief=True))
    return report
