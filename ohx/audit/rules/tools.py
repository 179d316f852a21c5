"""Tools, shells and test files that the verifier uses after the agent has had them."""

from collections.abc import Iterator

from ohx.audit.reading.flow import DIGEST_PROGRAM
from ohx.audit.reading.image import script_of
from ohx.audit.rules.execution import is_agents
from ohx.audit.rules.inputs import changed_by, is_among
from ohx.audit.rules.reward import is_submission
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.substance import INERT
from ohx.audit.rules.work import work_of
from ohx.audit.subject import Subject
from ohx.core.paths import is_below, join
from ohx.formats.shell.commands import PYTEST, SHELLS, ShellCommand, operands
from ohx.formats.values import truth

_NO_JUDGES = {*INERT, *SHELLS, "test", "[", "case", "export", "kill", "pkill", "which", "python", "command"}
_RECIPES = {
    "mvn": "pom.xml",
    "cargo": "Cargo.toml",
    "make": "Makefile",
    "npm": "package.json",
    "yarn": "package.json",
    "pnpm": "package.json",
}


def _is_tool(subject: Subject, command: ShellCommand) -> bool:
    """To replace the interpreter of its own program would gain the agent nothing."""
    known = command.program[:1].isalpha() and "$" not in command.executable and not command.followed
    if not known or command.program in _NO_JUDGES or command.runs_tests or is_submission(command):
        return False
    return script_of(command) == command.executable and not command.executable.startswith("/tests/")


@rule("SG032", "medium", (1, 3), "The verifier uses a tool or a shell that the agent can change")
def _tools(subject: Subject) -> Iterator[Hit]:
    """Fix: Verify in a container and a shell of its own, or keep the agent from being root."""
    if subject.settings is None or subject.separate:
        return
    if truth(subject.setting("run_tests_in_same_shell")):
        said = "The tests run in the agent's own shell, with the PATH, variables and functions that it set there."
        yield Hit(subject.at_setting("run_tests_in_same_shell"), said)
    work = work_of(subject)
    used = [each for each in subject.commands if work.start_of(each) or each in subject.deciders]
    tools = [each for each in used if _is_tool(subject, each)]
    if tools and subject.agent_is_root:
        names = some((each.program for each in tools), 6)
        yield Hit(
            tools[0],
            f"The checks rely on the container's {names}, which the root agent can replace with a stub.",
        )


@rule("SG033", "medium", (3,), "The tests that run are files that the agent can rewrite")
def _writable_tests(subject: Subject) -> Iterator[Hit]:
    """Fix: Run the tests from /tests, or copy them and their recipe over the agent's first."""
    runners = [each for each in subject.commands if each.runs_tests]
    restored = {*changed_by(subject.commands), *work_of(subject).own} if runners else set()
    for command in subject.script_commands:
        # A folder or a revision may bring back any file.
        if command.program in ("cp", "rsync", "tar") or (
            command.program == "git" and "checkout" in command.words
        ):
            restored |= {command.absolute(word) for word in command.arguments[-1:]}
        elif command.program in ("diff", "cmp") or DIGEST_PROGRAM.fullmatch(command.program):
            restored |= set(map(command.absolute, operands(command.arguments)))
    clearing = (" ".join(each.words) for each in subject.commands if each.program in ("rm", "find"))
    cleared = any("_test.go" in each for each in clearing)
    for command in runners:
        if command.program == "go" and not cleared and is_agents(subject, command.folder):
            said = f"go test also compiles any _test.go that the agent leaves in {command.folder}"
            yield Hit(command, f"{said}, whose TestMain can skip the verifier's tests.")
        if command.program in PYTEST:
            words = [word.partition(":")[0] for word in command.arguments if not word.startswith("-")]
            places = [command.absolute(word) for word in words if "$" not in word]
            paths = [
                place
                for place in places
                if place.endswith(".py") or any(is_below(each, place) for each in subject.agent_files)
                if not is_below(subject.workdir, place)
            ]
        else:
            paths = [join(command.folder, _RECIPES[command.program])] if command.program in _RECIPES else []
        known = subject.workdir != "/" or any(path in subject.agent_files for path in paths)
        if open_ := [p for p in paths if known and is_agents(subject, p) and not is_among(p, restored)]:
            said = f"{command.program} takes its tests from {some(open_)}, which the agent can rewrite."
            yield Hit(command, f"{said} The verifier puts no copy of its own there.")
