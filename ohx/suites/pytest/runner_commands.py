"""Recognise a command that starts pytest, Django's tests or unittest."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from ohx.core.frameworks import Framework, FrameworkName
from ohx.core.paths import is_below, join, name
from ohx.formats.settings import Reader
from ohx.formats.shell.steps import Step
from ohx.formats.values import word_set

# These steer the machine, the interpreter or the runner, which ohx does itself.
_NOT_FOR_THE_TESTS = re.compile(
    r"PATH|HOME|TMPDIR|VIRTUAL_ENV|(LD|DYLD|OHX|PYTEST|COVERAGE|COV_CORE|PIP|UV)_.*"
    r"|PYTHON(?!(PATH|WARNINGS|UTF8|IOENCODING)$).*"
)
# The options of Django's `test` and of unittest whose value may be the next word.
_VALUED = word_set(
    "--settings --pythonpath --testrunner --tag --exclude-tag --parallel --shuffle --durations --configuration"
    " -v --verbosity -k -p --pattern -s --start-directory -t --top-level-directory"
)
# These options of Django's `test` choose no tests.
_SAME_TESTS = re.compile(
    r"-v\d|-[br]|--(verbosity|parallel|shuffle|durations|keepdb|no-?input|failfast|buffer|reverse|timing)(=.*)?"
)
_STARTS_DJANGO = re.compile(rb"""get_runner|DiscoverRunner|(execute_from_command_line|call_command)\b""")
_STARTS_UNITTEST = re.compile(rb"TextTestRunner|\.discover\(")
_NOT_RUN = word_set("echo install pip apt-get sed cp mv chmod cat ruff flake8 black isort mypy pylint")


def for_the_tests(variables: Mapping[str, str]) -> dict[str, str]:
    """A value with a `$` is known only at run time."""
    return {
        variable: value
        for variable, value in variables.items()
        if re.fullmatch(r"\w+", variable) and not _NOT_FOR_THE_TESTS.fullmatch(variable)
        if "$" not in value and "\0" not in value
    }


def runner_in_script(path: str, content: bytes) -> FrameworkName | None:
    """For a script that exists to run the tests, as a `runtests.py` does."""
    if name(path) == "manage.py" or not re.search(
        rb"""["']test["']|Runner|get_runner|discover|pytest""", content
    ):
        return None
    if re.search(rb"pytest\.main\(", content):
        return "pytest"
    if _STARTS_DJANGO.search(content):
        return "django"
    return "unittest" if _STARTS_UNITTEST.search(content) else None


class CommandReader:
    def __init__(self, read: Reader, files: Collection[str], folder: str) -> None:
        self._read, self._files, self._folder = read, files, folder

    def commands(self, steps: Iterable[Step]) -> list[Framework]:
        found = (self._command(step) for step in steps if not step.ignored)
        return [each for each in found if each and is_below(each.folder, self._folder)]

    def _command(self, step: Step) -> Framework | None:
        """Whatever stands before the runner is a wrapper, such as `coverage run` or `uv run python -Wa`."""
        variables, words = dict(step.env), step.words
        for index, word in enumerate(words):
            if word in _NOT_RUN:
                return None
            if assigned := re.fullmatch(r"([A-Z_][A-Z0-9_]*)=(.*)", word):
                variables[assigned[1]] = assigned[2]
            elif word.startswith("-W"):
                variables["PYTHONWARNINGS"] = word[2:] or "".join(words[index + 1 : index + 2])
            elif found := self._starting_at(step, index):
                return replace(found, variables=for_the_tests(variables), origin=step.path)
        return None

    def _starting_at(self, step: Step, index: int) -> Framework | None:
        word, rest, folder = step.words[index], _known(step.words[index + 1 :]), step.folder
        is_module = step.words[index - 1 : index] == ("-m",)
        folder = self._folder if "$" in folder else folder
        if name(word) in ("pytest", "py.test"):
            return Framework(folder=folder)
        if is_module and word == "unittest":
            return Framework(name="unittest", command=("-m", word, *rest), folder=folder)
        if (is_module and word == "django") or name(word) in ("django-admin", "django-admin.py"):
            found = Framework(name="django", command=("-m", "django", *rest), folder=folder)
            return found if rest[:1] == ["test"] else None
        stem = word.replace(".", "/")
        paths = [
            join(folder, each) for each in ([stem + ".py", stem + "/__main__.py"] if is_module else [word])
        ]
        path = next((path for path in paths if path.endswith(".py") and path in self._files), None)
        if path is None and name(word) == "manage.py":
            # A container or a variable has put it elsewhere.
            path = min((p for p in self._files if name(p) == "manage.py"), key=len, default=None)
            folder = folder if word != "manage.py" or path is None else posixpath.dirname(path)
        if path is None:
            return None
        content = self._read(path) or b""
        is_manager = rest[:1] == ["test"] and (name(path) == "manage.py" or _STARTS_DJANGO.search(content))
        runner = "django" if is_manager and b"django" in content.lower() else runner_in_script(path, content)
        if runner in (None, "pytest"):
            return Framework(folder=folder) if runner else None
        program = ("-m", word) if is_module else (posixpath.relpath("/" + path, "/" + folder),)
        return Framework(name=runner, command=(*program, *rest), folder=folder)


def _known(words: Sequence[str]) -> list[str]:
    """Leave out each word that is known only at run time, with the option whose value it is."""
    kept: list[str] = []
    for word in words:
        if word and "$" not in word:
            kept.append(word)
        elif kept and kept[-1] in _VALUED and not word.startswith("-"):
            kept.pop()
    return kept


def widest(commands: Sequence[Framework]) -> Framework:
    """The first of the commands, with the labels of all that differ from it in nothing else."""
    alike = [each for each in commands if (each.name, each.folder) == (commands[0].name, commands[0].folder)]
    first = min(alike, key=lambda each: (bool(_split(each)[1]), "--tag" in " ".join(each.command)))
    options, labels = _split(first)
    if labels and "discover" not in first.command:
        more = [label for each in alike if _split(each)[0] == options for label in _split(each)[1]]
        return replace(first, command=(*first.command, *(m for m in dict.fromkeys(more) if m not in labels)))
    return first


def with_suite_arguments(declared: Framework, arguments: Sequence[str]) -> tuple[str, ...]:
    """The arguments of a Django command, with a suite's labels in place of its own, and the options of both."""
    if arguments[0] == "-m" or arguments[0].endswith(".py"):
        return tuple(arguments)  # That is a whole command.
    start = _first_argument(declared.command)
    options, labels = _split(declared)
    more, own = _split(replace(declared, command=(*declared.command[:start], *arguments)))
    kept, added = _joined(options[start:]), _joined(more[start:])
    # Django lets an exclusion win over the same tag.
    kept = [word for word in kept if word.replace("--exclude-tag=", "--tag=") not in added]
    # Labels come first, since `--parallel` would take one for its value.
    return (*(own or labels), *kept, *added)


def covers(one: Framework, other: Framework) -> bool:
    """Whether reading shows that the first Django command runs every test that the second does."""

    def choices(framework: Framework) -> tuple[object, ...]:
        options = {word for word in _joined(_split(framework)[0]) if not _SAME_TESTS.fullmatch(word)}
        return framework.name, framework.folder, options, framework.variables.get("DJANGO_SETTINGS_MODULE")

    if choices(one) != choices(other):
        return False
    # A label may name what a search from the folder passes over.
    return set(_split(other)[1]) <= set(_split(one)[1]) if _split(other)[1] else not _split(one)[1]


def what_it_selects(command: Sequence[str]) -> list[str]:
    """The labels of a Django command, and the values of its options."""
    options, labels = _split(Framework(command=tuple(command)))
    chosen = (
        word for word in _joined(options[_first_argument(command) :]) if not _SAME_TESTS.fullmatch(word)
    )
    return [*labels, *(word.rpartition("=")[2] for word in chosen)]


def _joined(options: Sequence[str]) -> list[str]:
    """Write `--tag slow` as `--tag=slow`, and `-v 2` as `-v2`."""
    words: list[str] = []
    for word in options:
        if words and words[-1] in _VALUED and not word.startswith("-"):
            words[-1] += "=" * words[-1].startswith("--") + word
        else:
            words.append(word)
    return words


def _first_argument(words: Sequence[str]) -> int:
    start = 2 if words[0] == "-m" else 1
    return start + (tuple(words[start : start + 1]) in (("test",), ("discover",)))


def _split(framework: Framework) -> tuple[list[str], list[str]]:
    """The program with its options, and the labels that name tests."""
    words = framework.command
    start = _first_argument(words)
    is_label = [
        index >= start and not word.startswith("-") and words[index - 1] not in _VALUED
        for index, word in enumerate(words)
    ]
    pairs = list(zip(words, is_label, strict=True))
    return [word for word, label in pairs if not label], [word for word, label in pairs if label]
