"""Small projects, drawn from the table of features by a seed."""

import json
import random
import textwrap
from dataclasses import dataclass

from tests.differential.features import FEATURES, Versions

MOST_FEATURES = 6
# Each project draws one value from each row. A value that stands twice is twice as likely.
CONTEXTS = {
    "import_mode": ("prepend", "append", "importlib"),
    "packages": (False, True),
    "source": ("", "src/"),
    "settings_file": ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"),
    "workers": (False, False, False, False, True),
    "red": (False, False, True),  # One test fails in the sandbox, and passes under plain pytest.
    "locale": ("C.UTF-8", "C.UTF-8", "C"),
    "command": ("verify", "verify", "gate"),
    "alone": (False,),
    "last_test": (True,),
}
_RED = 'import os\n\n\ndef test_outside():\n    assert os.environ["OUTSIDE_THE_SANDBOX"]\n'
_GREEN = "def test_last():\n    assert sorted([2, 1]) == [1, 2]\n"


@dataclass
class Drawn:
    context: dict
    features: list

    def __str__(self):
        return "+".join(feature.name for feature in self.features)

    def files(self, changed=(), version="base"):
        """The whole tree, with the `changed` features in this version. None stands for a file that is absent."""
        source = self.context["source"]
        files = {".gitignore": "__pycache__/\n.coverage*\n!.coveragerc\n", f"{source}shop/__init__.py": ""}
        files["ohx.toml"] = "test_timeout = 15\n"
        settings = {
            "addopts": f"--import-mode={self.context['import_mode']}",
            "pythonpath": source.strip("/") or None,
        }
        settings["addopts"] += " -n 2" * self.context["workers"]
        # An expected failure in the last place would swallow the errors of the session's teardown.
        if self.context["last_test"]:
            files["tests/zz/test_last.py"] = _RED if self.context["red"] else _GREEN
        for feature in self.features:
            side = version if feature in changed else "base"
            for path, text in feature.files.items():
                files[path.replace("SRC", source).replace("NAME", feature.name)] = _text(text, side, feature)
            for key, value in feature.settings.items():
                text = _text(value, side, feature)
                settings[key] = f"{settings[key]} {text}" if key == "addopts" else text
            if self.context["packages"]:
                files |= {"tests/__init__.py": "", f"tests/{feature.name}/__init__.py": ""}
        name = self.context["settings_file"]
        return files | {
            name: _settings(name, {key: value for key, value in settings.items() if value is not None})
        }


def _text(value, side, feature):
    text = getattr(value, side) if isinstance(value, Versions) else value
    return text and textwrap.dedent(text).replace("NAME", feature.name)


def _settings(file, settings):
    if file == "pyproject.toml":
        return "[tool.pytest.ini_options]\n" + "".join(
            f"{key} = {json.dumps(v)}\n" for key, v in settings.items()
        )
    section = "tool:pytest" if file == "setup.cfg" else "pytest"
    return f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def draw(seed):
    """Projects that have every feature once between them."""
    chance = random.Random(seed)
    waiting = chance.sample(FEATURES, len(FEATURES))
    while waiting:
        context = {
            key: chance.choice(waiting[0].context.get(key, values)) for key, values in CONTEXTS.items()
        }
        # Without packages, `append` takes every conftest for the first one.
        context["packages"] |= context["import_mode"] == "append"
        chosen = []
        for feature in waiting:
            fits = all(context[key] in values for key, values in feature.context.items())
            if fits and (feature.group is None or feature.group not in {other.group for other in chosen}):
                chosen.append(feature)
        chosen = chosen[: 1 if context["alone"] else MOST_FEATURES]
        waiting = [feature for feature in waiting if feature not in chosen]
        yield Drawn(context, chosen)
