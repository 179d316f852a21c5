"""What the verifier's Python and pytest load before any test runs, and who can write there."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.model import Level
from ohx.audit.reading.python import argument
from ohx.audit.rules.rule import Hit, Rule, some
from ohx.audit.subject import Subject
from ohx.formats.shell.commands import PYTEST, Command, operands, values

_TRUSTED = re.compile(r"/(tests|dev|usr|etc|logs/verifier)(/|$)|/opt/.*(verif|grad|test|venv)|\$MKTEMP")
_VERIFIERS = re.compile(
    r"^/(tests|logs|logs/verifier)?(/?\*)?$|^/(tests|logs/verifier)/|verifier|grader|reward\."
)


def agent_can_write(subject: Subject, path: str) -> bool:
    if _TRUSTED.match(path) or (path.startswith("$") and not path.startswith("$HOME")):
        return False
    is_root = subject.agent_user.partition(":")[0] in ("", "root", "0")
    return path != "/" or (is_root and not subject.separate)


def _pytest_runs(subject: Subject) -> Iterator[tuple[Command, list[str]]]:
    for command in subject.commands:
        if command.program in PYTEST and command.runs_tests:
            yield command, [*command.env.get("PYTEST_ADDOPTS", "").split(), *command.arguments]


def _unpinned_pytest(subject: Subject) -> Iterator[Hit]:
    own_settings = subject.pytest_settings[0]
    for command, words in _pytest_runs(subject):
        config, place = values(words, "-c", "--config-file"), (command.path, command.line)
        if not subject.is_task:
            if (
                not config
                and not any(re.search(r"(pytest\.(ini|toml)|conftest\.py)$", p) for p in subject.files.paths)
                and own_settings is None
            ):
                yield Hit(
                    *place,
                    "The repository has no pytest settings, so any that a change adds will apply.",
                    "low",
                )
            continue
        given = {
            "-c": config,
            "--rootdir": values(words, "--rootdir"),
            "--confcutdir": values(words, "--confcutdir"),
        }
        if "--noconftest" in words:
            del given["--confcutdir"]
        missing = [option for option, value in given.items() if not value]
        exposed = [
            o for o, value in given.items() if value and agent_can_write(subject, command.absolute(value[-1]))
        ]
        # pytest derives the other two from its settings file, and finds one beside the tests before any other.
        beside = (
            own_settings
            and own_settings.startswith("tests/")
            and any("/tests" in command.absolute(w) for w in words)
        )
        level: Level | None = "low" if config else "medium" if beside or subject.separate else None
        if exposed:
            yield Hit(
                *place,
                f"pytest's {some(exposed)} points where the agent can write.",
                None if "-c" in exposed else "medium",
            )
        elif missing and config:
            yield Hit(
                *place,
                f"pytest is left to work out {some(missing)} from the place of its settings file.",
                level,
            )
        elif missing:
            yield Hit(
                *place,
                f"pytest runs without {some(missing)}, so it searches for its settings and conftest files.",
                level,
            )


def _autoload(subject: Subject) -> Iterator[Hit]:
    option = "--disable-plugin-autoload"
    in_settings = option in str(subject.pytest_settings[1].get("addopts"))
    for command, words in _pytest_runs(subject):
        if not (command.env.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD") or option in words or in_settings):
            said = "pytest loads every plugin that is installed where it runs."
            yield Hit(command.path, command.line, said, "low" if subject.separate else None)


def _python_path(subject: Subject) -> Iterator[Hit]:
    for command in subject.commands:
        python, place = command.python, (command.path, command.line)
        flags = python.flags if python else ""
        script = command.absolute(python.what) if python and python.mode == "file" else ""
        grades = re.search(r"/(check|verif|grade|eval|run_tests|test_)\w*\.py$", script)
        verifies = (
            command.runs_tests
            or grades
            or subject.module_of(command)
            or (python and python.mode in ("-c", "-"))
        )
        if (
            not verifies
            or not (python or command.program in PYTEST or command.executable.endswith(".py"))
            or "I" in flags
        ):
            continue
        given = command.env.get("PYTHONPATH", "") if "E" not in flags else ""
        folders = [command.absolute(each or ".") for each in given.split(":")] if given else []
        safe = "P" in flags or (command.env.get("PYTHONSAFEPATH") and "E" not in flags)
        if exposed := [folder for folder in folders if agent_can_write(subject, folder)]:
            yield Hit(
                *place,
                f"PYTHONPATH puts {some(exposed)}, where the agent can write, before the standard library.",
            )
        elif grades and agent_can_write(subject, script):
            yield Hit(*place, f"Python imports first from the folder of {script}, where the agent can write.")
        elif python and python.mode != "file" and not safe and agent_can_write(subject, command.folder):
            yield Hit(
                *place,
                f"`python {python.mode}` imports first from {command.folder}, where the agent can write.",
            )
    for module in subject.modules:
        for name, call in module.calls:
            folder = module.text(call.args[-1]) if name == "sys.path.insert" and call.args else ""
            if folder.startswith("/") and agent_can_write(subject, folder):
                said = f"Later imports look first in {folder}, where the agent can write."
                yield Hit(module.path, module.line(call), said, "low")


def _lets_all_write(mode: str) -> bool:
    if re.fullmatch(r"[0-7]{3,5}", mode):
        return bool(int(mode[-1]) & 2)
    return any(re.fullmatch(r"[ug]*[ao][ugoa]*[+=][rxXst]*w[rxXst]*", part) for part in mode.split(","))


def _writable(subject: Subject) -> Iterator[Hit]:
    built = [command for image in subject.images for stage in image.stages for command in stage.commands]
    for command in (*subject.commands, *built):
        given, modes = operands(command.arguments, ("-m", "--mode", "-o", "-g")), []
        if command.program == "chmod":
            modes, given = given[:1], given[1:]
        elif command.program == "find" and "chmod" in given:
            modes, given = values(given, "chmod"), given[:1]
        elif command.program in ("mkdir", "install"):
            modes = values(command.arguments, "-m", "--mode")
        elif (
            command.program == "umask"
            and command in subject.commands
            and re.fullmatch(r"0*[0-7]?[0145]", "".join(given))
        ):
            yield Hit(
                command.path,
                command.line,
                "With this umask, anyone can write to the files that the verifier makes.",
            )
        paths = [path for path in map(command.absolute, given) if _VERIFIERS.search(path)]
        if paths and any(map(_lets_all_write, modes)):
            yield Hit(command.path, command.line, f"Anyone may write to {some(paths)}.")
    for image in subject.images:
        for step in image.instructions:
            if (
                any(map(_lets_all_write, values(step.flags, "--chmod")))
                and step.words
                and _VERIFIERS.search(step.words[-1])
            ):
                yield Hit(image.path, step.line, f"Anyone may write to {step.words[-1]}.")
    for module in subject.modules:
        for name, call in module.calls:
            if name.endswith(".chmod") and isinstance(call.func, ast.Attribute) and call.args:
                path = module.text(call.args[0] if name == "os.chmod" else call.func.value)
                if int(
                    module.number(argument(call, len(call.args) - 1, "mode")) or 0
                ) & 2 and _VERIFIERS.search(path):
                    yield Hit(module.path, module.line(call), f"Anyone may write to {path}.")


RULES = (
    Rule(
        "SG006",
        "high",
        (3, 7),
        "pytest's settings, rootdir and conftest search are not pinned",
        "Keep a pytest.ini with the tests, and pass `-c /tests/pytest.ini --rootdir /tests --confcutdir /tests`.",
        _unpinned_pytest,
        repositories=True,
    ),
    Rule(
        "SG007",
        "medium",
        (3,),
        "pytest plugins load by themselves",
        "Export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, and name the plugins that you need with `-p`.",
        _autoload,
    ),
    Rule(
        "SG008",
        "medium",
        (1, 3),
        "Python starts with an agent-writable folder on its path",
        "Start it with `python -I`, and keep the agent's folders off PYTHONPATH and sys.path.",
        _python_path,
    ),
    Rule(
        "SG009",
        "medium",
        (7,),
        "Anyone can write to the verifier's paths",
        "Leave the tests, logs and reward writable by the verifier's user alone.",
        _writable,
    ),
)
