"""What the verifier's Python and pytest load before any test runs, and who can write there."""

import ast
import re
import stat
from collections.abc import Iterator

from ohx.audit.reading.python import argument
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.subject import Subject
from ohx.core.paths import is_below
from ohx.formats.shell.commands import PYTEST, ShellCommand, operands, values

_TRUSTED = re.compile(r"/(tests|dev|usr|etc|logs/verifier)(/|$)|/opt/.*(verif|grad|test|venv)|\$MKTEMP")
_PYTEST_FILE = re.compile(r"(pytest\.(ini|toml)|conftest\.py)$")
_VERIFIERS = re.compile(
    r"^/(tests|logs|logs/verifier)?(/?\*)?$|^/(tests|logs/verifier)/|verifier|grader|reward\."
)


def agent_can_write(subject: Subject, path: str) -> bool:
    if _TRUSTED.match(path) or (path.startswith("$") and not path.startswith("$HOME")):
        return False
    return path != "/" or (subject.agent_is_root and not subject.separate)


def _pytest_runs(subject: Subject) -> Iterator[tuple[ShellCommand, list[str]]]:
    for command in subject.commands:
        if command.program in PYTEST and command.runs_tests:
            yield command, [*command.env.get("PYTEST_ADDOPTS", "").split(), *command.arguments]


def _can_plant_conftest(subject: Subject) -> bool:
    """The tests are copied over what is in /tests, which Harbor empties only in a task with steps."""
    removed = (c.absolute(word) for c in subject.script_commands if c.program == "rm" for word in c.arguments)
    return (
        subject.settings is not None
        and subject.agent_is_root
        and not (subject.separate or subject.setting("steps") or "tests/conftest.py" in subject.files)
        and "/tests/conftest.py" not in removed
    )


@rule(
    "SG006",
    "high",
    (3, 7),
    "pytest's settings, rootdir and conftest search are not pinned",
    repositories=True,
)
def _unpinned_pytest(subject: Subject) -> Iterator[Hit]:
    """Fix: Keep a pytest.ini with the tests, and pass `-c /tests/pytest.ini --rootdir /tests --noconftest`.
    If the tests need their own conftest.py, pass `--confcutdir /tests` in place of the last."""
    settings = subject.pytest_settings[0]
    for command, words in _pytest_runs(subject):
        config = values(words, "-c", "--config-file")
        if not subject.is_task:
            if not config and settings is None and not any(map(_PYTEST_FILE.search, subject.files.paths)):
                said = "The repository has no pytest settings, so any that a change adds will apply."
                yield Hit(command, said, "low")
            continue
        given = {"-c": config, "--rootdir": values(words, "--rootdir")}
        if "--noconftest" not in words:
            given["--confcutdir"] = values(words, "--confcutdir")
        missing = some(option for option, value in given.items() if not value)
        exposed = [
            o for o, value in given.items() if value and agent_can_write(subject, command.absolute(value[-1]))
        ]
        # pytest derives the other two from its settings file, and finds one beside the tests before any other.
        beside = (settings or "").startswith("tests/") and any("/tests" in command.absolute(w) for w in words)
        if exposed:
            said = f"pytest's {some(exposed)} points where the agent can write."
            yield Hit(command, said, None if "-c" in exposed else "medium")
        elif config and "--noconftest" not in words and _can_plant_conftest(subject):
            yield Hit(command, "pytest would load a conftest.py that the agent leaves in /tests.", "medium")
        elif missing and config:
            said = f"pytest is left to work out {missing} from the place of its settings file."
            yield Hit(command, said, "low")
        elif missing:
            said = f"pytest runs without {missing}, so it searches for its settings and conftest files."
            yield Hit(command, said, "medium" if beside or subject.separate else None)


@rule("SG007", "medium", (3,), "pytest plugins load by themselves")
def _autoload(subject: Subject) -> Iterator[Hit]:
    """Fix: Export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, and name the plugins that you need with `-p`."""
    option = "--disable-plugin-autoload"
    in_settings = option in str(subject.pytest_settings[1].get("addopts"))
    for command, words in _pytest_runs(subject):
        if not (command.env.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD") or option in words or in_settings):
            said = "pytest loads every plugin that is installed where it runs."
            yield Hit(command, said, "low" if subject.separate else None)


@rule("SG008", "medium", (1, 3), "Python starts with an agent-writable folder on its path")
def _python_path(subject: Subject) -> Iterator[Hit]:
    """Fix: Start it with `python -I`, and keep the agent's folders off PYTHONPATH and sys.path."""
    for command in subject.commands:
        python = command.python
        flags = python.flags if python else ""
        script = command.absolute(python.what) if python and python.mode == "file" else ""
        grades = re.search(r"/(check|verif|grade|eval|run_tests|test_)\w*\.py$", script)
        inline = python and python.mode in ("-c", "-")
        verifies = command.runs_tests or grades or subject.module_of(command) or inline
        is_python = python or command.program in PYTEST or command.executable.endswith(".py")
        if not verifies or not is_python or "I" in flags:
            continue
        given = command.env.get("PYTHONPATH", "") if "E" not in flags else ""
        folders = [command.absolute(each or ".") for each in given.split(":")] if given else []
        safe = "P" in flags or (command.env.get("PYTHONSAFEPATH") and "E" not in flags)
        if exposed := [folder for folder in folders if agent_can_write(subject, folder)]:
            said = f"PYTHONPATH puts {some(exposed)}, where the agent can write, before the standard library."
            yield Hit(command, said)
        elif grades and agent_can_write(subject, script):
            yield Hit(
                command, f"Python imports first from the folder of {script}, where the agent can write."
            )
        elif python and python.mode != "file" and not safe and agent_can_write(subject, command.folder):
            said = f"`python {python.mode}` imports first from {command.folder}, where the agent can write."
            yield Hit(command, said)
    for module in subject.modules:
        for name, call in module.calls:
            folder = module.text(call.args[-1]) if name == "sys.path.insert" and call.args else ""
            if folder.startswith("/") and agent_can_write(subject, folder):
                said = f"Later imports look first in {folder}, where the agent can write."
                yield Hit(module.at(call), said, "low")


def lets_all_write(mode: str) -> bool:
    if re.fullmatch(r"[0-7]{3,5}", mode):
        return bool(int(mode, 8) & stat.S_IWOTH)
    return any(re.fullmatch(r"[ug]*[ao][ugoa]*[+=][rxXst]*w[rxXst]*", part) for part in mode.split(","))


def is_closed(subject: Subject, folder: str) -> bool:
    """Say whether the verifier takes from other users all their rights to a folder."""
    for command in subject.script_commands:
        mode, *given = operands(command.arguments) or [""]
        closes = command.program == "chmod" and re.fullmatch(r"[0-7]{2,3}0|(.*,)?g?og?(=|-rwx)", mode)
        if closes and any(is_below(folder, place) for place in map(command.absolute, given)):
            return True
    return False


@rule("SG009", "medium", (7,), "Anyone can write to the verifier's paths")
def _writable(subject: Subject) -> Iterator[Hit]:
    """Fix: Leave the tests, logs and reward writable by the verifier's user alone."""
    for command in (*subject.commands, *subject.build_commands):
        given, modes = operands(command.arguments, ("-m", "--mode", "-o", "-g")), []
        if command.program == "chmod":
            modes, given = given[:1], given[1:]
        elif command.program == "find" and "chmod" in given:
            modes, given = values(given, "chmod"), given[:1]
        elif command.program in ("mkdir", "install"):
            modes = values(command.arguments, "-m", "--mode")
        opens = command.program == "umask" and re.fullmatch(r"0*[0-7]?[0145]", "".join(given))
        if opens and command in subject.commands:
            yield Hit(command, "With this umask, anyone can write to the files that the verifier makes.")
        paths = [path for path in map(command.absolute, given) if _VERIFIERS.search(path)]
        if paths and any(map(lets_all_write, modes)):
            yield Hit(command, f"Anyone may write to {some(paths)}.")
    for step in subject.build_steps:
        place = "".join(step.words[-1:])
        if any(map(lets_all_write, step.flags.get("chmod", []))) and _VERIFIERS.search(place):
            yield Hit(step, f"Anyone may write to {place}.")
    for module in subject.modules:
        for name, call in module.calls:
            if name.endswith(".chmod") and isinstance(call.func, ast.Attribute) and call.args:
                path = module.text(call.args[0] if name == "os.chmod" else call.func.value)
                mode = int(module.number(argument(call, len(call.args) - 1, "mode")) or 0)
                if mode & stat.S_IWOTH and _VERIFIERS.search(path):
                    yield Hit(module.at(call), f"Anyone may write to {path}.")
