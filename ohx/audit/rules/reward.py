"""What the reward is made from: an exit status, a report, printed text or a model's opinion."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.model import Located
from ohx.audit.reading.image import script_of
from ohx.audit.reading.python import Module, compares
from ohx.audit.reading.settings import document
from ohx.audit.reading.spawned import STARTERS
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.subject import REWARD, Subject
from ohx.formats.shell.commands import PYTEST, ShellCommand, behind, operands, values

_REPORT = re.compile(
    r"(?i)(junit|ctrf|xunit|pytest|test[-_]?(results?|report))[\w.-]*\.(xml|jsonl?)\b|\b(report|results?)\.xml\b|/logs/.*report\.json"
)
_REPORT_OPTIONS = ("--junitxml", "--junit-xml", "--ctrf", "--json-report-file", "--report-log")
_COUNTS = {"tests", "total", "passed", "collected", "testcase", "testsRun", "numTotalTests", "numPassedTests"}
_FAILURES = {"failures", "failed", "errors", "failure", "error", "skipped", "exitcode"}
_SEARCHERS = {"grep", "egrep", "fgrep", "rg"}
_LOSES = re.compile(r"\w=0(?![.\d])|\becho \W?0\W? *>|\bexit [1-9]|(?i:\bfail)")
_LAUNCHERS = {"make", "java", "npm", "cargo", "go"}  # these run the project in the current folder
_READERS = {*_SEARCHERS, "jq", "xmllint", "xmlstarlet", "awk", "sed"}
_READING_CALL = re.compile(r"\b(parse|fromstring|loads?|fromfile|read_text|read)$")
_INSTALLED = ("/tests/", "/usr/", "/bin/", "/opt/", "/root/.")
_MODEL_PROGRAMS = ("claude", "codex", "gemini", "llm", "ollama")
_MODEL_LIBRARY = re.compile(
    r"(openai|anthropic|litellm|cohere|mistralai|ollama|groq|together|langchain\w*|vertexai|deepeval|dspy|boto3"
    r"|google\.(generativeai|genai))\b"
)
_MODEL_CALL = re.compile(
    r"(?i)(completions?|messages|responses)\.(a?create|parse|stream)$|\.(generate_content|invoke_model|converse)$"
    r"|^(litellm|ollama)\.(a?completion|chat|generate)$|\.(a?invoke|chat|complete)$"
)
_MODEL_ADDRESS = re.compile(
    r"api\.(openai|anthropic)\.com|generativelanguage\.|openrouter\.ai|/chat/completions|:11434/api/(chat|generate)"
)


def _is_report(subject: Subject, text: str) -> bool:
    written = [
        path for c in subject.commands if c.runs_tests for path in values(c.arguments, *_REPORT_OPTIONS)
    ]
    return bool(_REPORT.search(text[:1000])) or any(
        len(p) > 4 and p.rpartition("/")[2] in text for p in written
    )


def _report_readers(subject: Subject) -> Iterator[tuple[Located, bool]]:
    """Yield each place where a report of the test run is read, and whether its tests are counted there."""
    for module in subject.graders:
        starters = [c for c in subject.script_commands if subject.module_of(c) is module]
        given = any(_is_report(subject, " ".join([*c.arguments, *c.reads])) for c in starters)
        reads = [call for name, call in module.calls if _READING_CALL.search(name)]
        named = [call for call in reads if any(_is_report(subject, word) for word in module.words(call))]
        if named or (given and reads):
            yield module.at((named or reads)[0]), _counts(module)
    for command in subject.deciders:
        fed = [w for c in (command, *command.piped) if not c.runs_tests for w in (*c.arguments, *c.reads)]
        if command.program in _READERS and any(_is_report(subject, word) for word in fed):
            query = " ".join(word for word in command.arguments if not _is_report(subject, word))
            counted = re.search(r"tests=|\.(tests|total|passed)\b|@tests|testcase|\"(tests|passed)\"", query)
            yield command, bool(counted)


def _counts(module: Module) -> bool:
    """Whether how many tests ran, or which, is compared with something that does not come from the report."""

    def keys(node: ast.expr) -> set[str]:
        words = {word.rpartition("/")[2] if "testcase" in word else word for word in module.words(node)}
        return (words | {"tests" for word in words if "tests=" in word}) & (_COUNTS | _FAILURES)

    for compare in module.all(ast.Compare):
        for one, other in ((compare.left, compare.comparators[0]), (compare.comparators[0], compare.left)):
            found, value = keys(one), module.resolve(other)
            literal = isinstance(value, ast.Constant) and not isinstance(value.value, int)
            failing = found & _FAILURES or re.search(r"fail|err|bad", module.name(one))
            no_failures = failing and module.number(other) == 0
            counted = found & _COUNTS and not isinstance(one, ast.Constant)
            if counted and not keys(other) and not literal and not no_failures:
                return True
    return False


@rule("SG010", "medium", (7,), "A report is believed without counting its tests")
def _uncounted(subject: Subject) -> Iterator[Hit]:
    """Fix: Compare the number of passed tests, or their names, with what you expect."""
    readers = list(_report_readers(subject))
    if readers and not any(counted for _, counted in readers):
        said = "The report is believed without checking how many tests it holds, so an empty one passes."
        yield Hit(readers[0][0], said)


def is_submission(command: ShellCommand) -> bool:
    """Whether it runs a program that is not the verifier's."""
    file = script_of(command)
    is_path = re.fullmatch(r"[\w./-]*(/[\w.-]+|\.(py|sh|js|rb|pl|php|lua|jl|R))", file)
    return bool(is_path) and not command.absolute(file).startswith(_INSTALLED)


@rule("SG005", "medium", (3, 7), "The reward rests on an exit status alone")
def _exit_status(subject: Subject) -> Iterator[Hit]:
    """Fix: Have the runner write a report, and reward only if every expected test is in it and passed."""
    if any(_report_readers(subject)):
        return
    deciders = subject.deciders
    # Where the output goes on to be examined, the status is not alone.
    examined = behind((c for c in deciders if c.program in (*_READERS, "diff", "cmp")), guards=False)
    for command in deciders:
        if "$OUTPUT" in " ".join(command.words):
            examined |= command.inputs
        elif subject.module_of(command):
            examined |= {*command.piped, *(each for each in command.inputs if each.writes)}
    writers = subject.reward_writers
    judged_by_script = any(subject.module_of(c) in subject.graders and not c.inputs for c in writers)
    only_status = not judged_by_script and not any(
        c in examined or c.program in ("diff", "cmp") for c in deciders
    )
    has_tests = any(c.runs_tests or subject.module_of(c) for c in deciders)
    for command in (c for c in deciders if c not in examined and c not in writers):
        if command.runs_tests and not judged_by_script:
            said = f"The reward follows {command.program}'s exit status alone, and a run that ends early can exit with 0."
            yield Hit(command, said)
        elif only_status and is_submission(command) and not has_tests:
            yield Hit(command, "The reward follows the exit status of the agent's own program.")
        elif only_status and command.python and command.python.mode == "file" and subject.module_of(command):
            yield Hit(command, "The reward follows this script's exit status alone.", "low")
    spawned = [c for c in subject.commands if c.runs_tests and c not in subject.script_commands]
    for module in subject.graders:
        runs = [command for command in spawned if command.path == module.path]
        writes = any(REWARD.search(text) for text, _ in module.strings)
        if runs and writes and not any(each.attr == "stdout" for each in module.all(ast.Attribute)):
            yield Hit(runs[0], f"The reward follows {runs[0].program}'s exit status alone.")


def _searches(command: ShellCommand) -> bool:
    """Say whether the command looks for a part of its input."""
    words = " ".join(command.arguments)
    if command.program in ("test", "case"):
        return "$OUTPUT" in words and bool(re.search(r"=~|(^| |=)\*[^ *]|[^ *]\*( |$)", words))
    if command.program in ("awk", "sed"):
        return bool(re.match(r"/.+/", "".join(operands(command.arguments))))
    return command.program in _SEARCHERS


def is_ban(command: ShellCommand) -> bool:
    """Say whether a search loses reward when it finds something."""
    node, negated = command.nodes[0] if command.nodes else None, False
    while node and node.parent and node.parent.type in ("negated_command", "redirected_statement"):
        node = node.parent
        negated ^= node.type == "negated_command"
    if not node or not node.parent or node.parent.type not in ("if_statement", "list"):
        return False
    after = (node.parent.text or b"")[node.end_byte - node.parent.start_byte :].decode(errors="replace")
    branch = re.match(r"(?s)[\s;]*(then|&&)\s(.*?)(\b(else|elif|fi)\b|$)", after)
    return branch is not None and bool(_LOSES.search(branch[2])) != negated


@rule("SG021", "medium", (7,), "The reward comes from searching the program's output", repositories=True)
def _grepped(subject: Subject) -> Iterator[Hit]:
    """Fix: Compare the whole output with the expected one, or read a report and count its tests."""
    for command in filter(_searches, subject.deciders if subject.is_task else subject.commands):
        words = command.arguments
        fed, files = behind([command], guards=False), [*operands(words)[1:], *command.reads]
        piped = [word for each in command.piped if not each.runs_tests for word in each.words]
        if any(_is_report(subject, word) for word in (*files, *piped)):
            continue
        files += [word for each in fed if each.program == "cat" for word in operands(each.arguments)]
        open_file = any(
            not command.absolute(f).startswith(("/tests/", "/etc/", "/proc/", "$")) for f in files
        )
        whole_line = any(re.fullmatch(r"-[a-zA-Z]*x[a-zA-Z]*|--line-regexp|\^.*\$", word) for word in words)
        if any(each.runs_tests for each in fed):
            if subject.is_task or re.search(r"(?i)pass|fail|\bok\b", " ".join(words)):
                said = "The result comes from searching the test run's output, which the code under test can print to."
                yield Hit(command, said)
        elif subject.is_task and any(is_submission(each) or each.program in _LAUNCHERS for each in fed):
            said = "The reward comes from searching what the agent's program prints."
            yield Hit(command, said, "low" if whole_line else None)
        elif subject.is_task and open_file and not whole_line and not is_ban(command):
            said = "The reward comes from searching a file that the agent can fill with every likely answer."
            yield Hit(command, said)
    for module in subject.graders:
        own = [c for c in subject.commands if c.path == module.path]
        if ran := {c.line for c in own if c.program in PYTEST or is_submission(c)}:
            for node, text in _python_searches(module):
                starts = [
                    e
                    for e in module.reach(text)
                    if isinstance(e, ast.Call) and STARTERS.fullmatch(module.name(e.func))
                ]
                parsed = {"loads", "split", "splitlines"} & module.words(text)
                if any(module.at(each).line in ran for each in starts) and not parsed:
                    yield Hit(
                        module.at(node), "The reward comes from searching what the agent's code prints."
                    )


def _python_searches(module: Module) -> Iterator[tuple[ast.AST, ast.expr]]:
    """Yield each search for a part of a text, with that text."""
    yield from ((c, c.comparators[0]) for c in module.all(ast.Compare) if compares(c, ast.In, ast.NotIn))
    yield from (
        (c, c.args[1]) for name, c in module.calls if name in ("re.search", "re.findall") and c.args[1:]
    )


@rule("SG020", "medium", (4,), "A model judges")
def _model_judge(subject: Subject) -> Iterator[Hit]:
    """Fix: Check by code what code can check. Give a judge the agent's output as quoted data, and try it
    against injected orders."""
    said = "The verifier asks a language model, which the agent's output can steer."
    for module in subject.modules:
        imported = (*module.imports.values(), *(name for name, _ in module.imported))
        library = any(map(_MODEL_LIBRARY.match, imported))
        for name, call in module.calls:
            request = re.search(r"(?i)(^|\.)(post|request|urlopen)$", name)
            by_address = request and any(map(_MODEL_ADDRESS.search, module.words(call)))
            if by_address or (library and _MODEL_CALL.search(name)):
                yield Hit(module.at(call), said)
    for command in subject.commands:
        asks = command.program in ("curl", "wget") and _MODEL_ADDRESS.search(" ".join(command.arguments))
        if asks or (command.program in _MODEL_PROGRAMS and "--version" not in command.words):
            yield Hit(command, said)
    for path in (p for p in subject.files.paths if p.endswith(".toml") and subject.role(p) == "tests"):
        if "judge" in (document(subject.files, path) or {}):
            yield Hit(subject.files.at(path, "judge"), said)
