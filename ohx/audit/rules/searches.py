"""Requirements that are checked by searching a text for words."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.model import FileLine
from ohx.audit.reading.kinds import kind_of
from ohx.audit.reading.python import Module, compares
from ohx.audit.rules.execution import is_agents
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.work import PROGRAM, work_of
from ohx.audit.subject import Subject

_SETTINGS = re.compile(r".*(\.(conf|cfg|ini|service|tf|ya?ml|toml)|/(Makefile|Dockerfile))")


def _searches(module: Module) -> Iterator[tuple[ast.AST, ast.expr]]:
    """Yield each search in a text, with that text."""
    for compare in module.all(ast.Compare):
        if compares(compare, ast.In, ast.NotIn) and kind_of(module, compare.comparators[0]) == "text":
            yield compare, compare.comparators[0]
    yield from ((call, call.args[1]) for name, call in module.calls if name == "re.search" and call.args[1:])


def _is_editable(subject: Subject, path: str) -> bool:
    return is_agents(subject, path) or (path.startswith("/etc/") and subject.agent_is_root)


@rule("SG046", "medium", (5, 6), "Code or settings are judged by the words in them")
def _source_searched(subject: Subject) -> Iterator[Hit]:
    """Fix: Run the code and check what it does, or parse it."""
    work, found = work_of(subject), dict[str, FileLine]()
    for module in subject.modules:
        for node, text in sorted(_searches(module), key=lambda each: module.at(each[0]).line):
            sources = work.sources(module, text)
            if not any(each.use in ("run", "tool", "call") for each in sources):
                for path in sorted(each.name for each in sources if each.use == "read"):
                    if (PROGRAM.fullmatch(path) or _SETTINGS.fullmatch(path)) and _is_editable(subject, path):
                        found.setdefault(path, module.at(node))
    for kind in {path.rpartition(".")[2] for path in found}:
        paths = [path for path in found if path.rpartition(".")[2] == kind]
        said = "A comment supplies a wanted one, and another spelling hides a banned one."
        yield Hit(found[paths[0]], f"The text of {some(paths)} is searched for words. {said}")
