"""A plan in a scratch folder, with a store of its own. Commands run in this process, which spares SciPy's import."""

import json
from pathlib import Path

from click.testing import CliRunner

from ohx.cli.main import ohx

EXAMPLE = Path(__file__).parents[2] / "examples" / "trial"
RIGHT, WRONG = "def double(n):\n    return 2 * n\n", "def double(n):\n    return n + 2\n"
CHECKS = 'function = "double"\n[[case]]\nargs = [2]\nexpect = 4\n[[case]]\nargs = [617]\nexpect = 1234\n'
TASK = '[[task]]\nname = "double"\nprompt = "Write double(n)."\nchecks = "checks.toml"\n'


def fenced(*blocks, tag="python"):
    return "\n\nOr:\n\n".join(f"```{tag}\n{block.rstrip()}\n```" for block in blocks)


def requests_plan(url, top="", model=""):
    arms = '[[arm]]\nname = "plain"\n[[arm]]\nname = "told"\nsystem = "Be right."\n'
    return f'{top}\n[[model]]\nname = "m"\nbase_url = "{url}"\n{model}\n{arms}{TASK}'


class Folder:
    def __init__(self, top):
        self.path, self.home = top / "plan", top / "store"

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self

    def plan(self, text):
        return self.write({"plan.toml": text, "checks.toml": CHECKS})

    def replace(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        return self.write({name: text.replace(old, new, 1)})

    def ohx(self, *argv, exits=0):
        done = CliRunner().invoke(
            ohx, [*map(str, argv)], env={"OHX_HOME": str(self.home)}, catch_exceptions=False
        )
        assert done.exit_code == exits, done.output
        return done

    def trial(self, verb, *more, exits=0):
        return self.ohx("trial", verb, self.path, *more, exits=exits)

    def json(self, verb, *more, exits=0):
        return json.loads(self.trial(verb, "--json", *more, exits=exits).stdout)

    def finished(self, *more):
        self.trial("lock")
        self.trial("run", *more)
        return self.json("report")


def passed(report):
    return {arm["name"]: arm["overall"]["passed"] for arm in report["arms"]}
