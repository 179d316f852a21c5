"""Answers that the agent can reach: in its image, in the build context, in git history."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from ohx.audit.model import LEVELS, FileLine, Level
from ohx.audit.reading.files import is_test_module
from ohx.audit.reading.image import Origin
from ohx.audit.reading.python import compares
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.subject import Subject
from ohx.core.paths import ancestors, is_below, join, name, parent, relative

_ANSWERS = re.compile(
    r"(^|_)(answers?|answerkey|solutions?|solve|expected|golden|gold|ground_?truth|oracle_(out|ans|sol|res)\w*"
    r"|(reference|ref|correct|true|hidden|test)_(outputs?|results?|labels|impl\w*)|hidden_(tests?|cases))(_|\d|$)"
)
_FOR_THE_AGENT = re.compile(r"template|example|sample|schema|format|stub|skeleton|starter|readme|placeholder")
_UNFINISHED = re.compile(
    r"NotImplemented|TODO|FIXME|(?i:your code|implement (me|this))|^\s+(pass|\.\.\.)\s*$", re.M
)
_TOOL_CLONE = re.compile(r"/\.?(pyenv|nvm|rbenv|asdf|oh-my-zsh|vcpkg)/")
_CODE = (".py", ".sh", ".js", ".c", ".cpp", ".go", ".rs")


def _looks_like_answers(subject: Subject, path: str, place: str) -> bool:
    """Judge a file by its name, or that of a folder near the top, unless the instruction hands it to the agent."""
    parts = relative(path, subject.context).split("/") if is_below(path, subject.context) else path.split("/")
    words = [re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", part)).lower() for part in parts]
    named = [part for part, word in zip(parts, words, strict=True) if _ANSWERS.search(word)]
    if not named or len(parts) > 4 or _FOR_THE_AGENT.search("/".join(words)):
        return False
    # To name a folder of inputs is not to hand over a file of answers that lies among them.
    folders = [each for each in ancestors(place)[1:] if name(each) == named[-1]]
    if subject.mentions.names(place) or any(map(subject.mentions.names_folder, folders)):
        return False
    if _original(subject, path):
        return True
    if path in subject.files and not subject.files.size(path):
        return False
    return not (path.endswith(_CODE) and _UNFINISHED.search(subject.files.text(path) or ""))


def _original(subject: Subject, path: str) -> str | None:
    """The file among the tests or the solution of which this is a copy."""
    files = subject.files
    if not 8 < (size := files.size(path)) <= 1 << 20:
        return None
    alike = subject.private_files.get(size, ())
    return next((each for each in alike if files.content(each) == files.content(path)), None)


def _exposure(subject: Subject, place: str, source: str) -> Level | None:
    """How sure it is that this file in the agent's container gives something away."""
    if not source:
        return (
            "medium" if is_below(place, "/tests") or _looks_like_answers(subject, place[1:], place) else None
        )
    if name(source) in ("__init__.py", ".gitkeep", "__pycache__") or ".git" in source.split("/"):
        return None
    if subject.role(source) and re.match(r"requirements.*\.txt", name(source)):
        return "low"
    if subject.role(source) == "solution":
        script = name(source) in ("solve.sh", "solution.sh", "solution.yaml")
        return "low" if subject.mentions.names(place) and not script else "high"
    grades = is_test_module(name(source)) or source in subject.entry_scripts
    if subject.mentions.names(place):
        # The author means the agent to have it. Only tests that also grade are worth a word.
        return "low" if grades and (subject.role(source) or _is_private_copy(subject, source)) else None
    if _looks_like_answers(subject, source, place):
        return "high"
    if subject.role(source):
        # What else lies among the tests may as well be the agent's material.
        if grades or is_below(place, "/tests"):
            return "high"
        return None if subject.mentions.covers(place) else "medium"
    if source.endswith(_CODE) and _is_private_copy(subject, source):
        return "medium" if subject.mentions.covers(place) else "high"
    inside = relative(source, subject.context)
    if is_below(place, "/tests") or name(source) in ("test_outputs.py", "run-tests.sh"):
        return "high"
    if is_below(inside, "tests") or is_test_module(inside) or inside == "test.sh":
        # They may be the tests of a project that the agent works on, and not the graded ones.
        told = re.search(rf"{re.escape(name(source))}|\btests\b", subject.instruction)
        return "low" if told else "high" if source not in subject.files else "medium"
    return None


def _is_private_copy(subject: Subject, path: str) -> bool:
    if not (original := _original(subject, path)):
        return False
    return subject.role(original) == "solution" or name(original).startswith(("test", "verif"))


def _within_reach(subject: Subject) -> Iterator[tuple[str, Origin]]:
    """Yield each file of the agent's image and volumes, with its path in the container."""
    yield from subject.agent_files.items()
    service = subject.agent_service
    for written, place, *_ in (parts for parts in service.volumes if parts[1:] and parts[0].startswith(".")):
        source, where = join(parent(service.path), written), subject.at_service(service, "volumes", written)
        for each in subject.files.below(source):
            yield join(place, relative(each, source)), Origin(where.path, where.line, each)


def _expected_texts(subject: Subject) -> Iterator[str]:
    """Yield the longer texts that a test wants in what the agent makes, and that the instruction does not give."""
    for test in subject.tests:
        for claim in (check.claim for check in test.checks if compares(check.claim, ast.Eq, ast.In)):
            for side in (claim.left, *claim.comparators) if isinstance(claim, ast.Compare) else ():
                text = getattr(test.module.resolve(side), "value", None)
                # A plain word is more likely a key or a heading than an answer.
                if isinstance(text, str) and len(text) > 7 and not text.isidentifier():
                    yield from [text.strip()] if text.strip() not in subject.instruction else []


@rule("SG001", "high", (2,), "The agent's image gets tests, solutions or answers")
def _in_the_image(subject: Subject) -> Iterator[Hit]:
    """Fix: Copy only the agent's inputs, by name. Keep tests in tests/ and the solution in solution/."""
    found: dict[FileLine, dict[Level, list[str]]] = defaultdict(lambda: defaultdict(list))
    for place, origin in _within_reach(subject):
        if level := _exposure(subject, place, origin.source):
            found[FileLine(origin.path, origin.line)][level].append(origin.source or place)
    for where, levels in found.items():
        worst = min(levels, key=LEVELS.index)
        yield Hit(where, f"The agent's container gets {some(levels[worst])}.", worst)
    for place in subject.baked_checks:
        said = f"The verifier's check {place} is in the agent's image, which shows its cases and what it expects."
        yield Hit(subject.agent_files[place], said, "medium")
    for place, origin in subject.build_scripts.items():
        left = subject.agent_files.get(place) == origin and not subject.mentions.names(place)
        script = subject.files.source(origin.source) if left else ""
        if script and any(text in script for text in _expected_texts(subject)):
            said = f"The build leaves its script {origin.source} behind, which holds a text that the tests expect."
            yield Hit(origin, said, "medium")


@rule("SG002", "medium", (2,), "Answers lie in the build context")
def _in_the_context(subject: Subject) -> Iterator[Hit]:
    """Fix: Move the file to tests/, or exclude it in .dockerignore."""
    image = subject.agent_image
    folders: dict[str, list[str]] = defaultdict(list)
    context = image.context_files if image else subject.files.below("environment")
    places = {origin.source: place for place, origin in subject.agent_files.items()}
    if places and not image:
        return  # The folder is uploaded, and nothing is built.
    for path in context:
        place = places.get(path) or join(subject.workdir, relative(path, subject.context))
        if not subject.role(path) and _looks_like_answers(subject, path, place):
            folders[parent(path)].append(path)
    for paths in folders.values():
        groups = [[path] for path in paths] if len(paths) < 5 else [paths]
        for group in groups:
            said = f"The build context holds what looks like the answers: {some(map(name, group))}."
            yield Hit(FileLine(group[0]), said)


@rule("SG019", "medium", (2,), "The agent can read git history")
def _history(subject: Subject) -> Iterator[Hit]:
    """Fix: Remove .git in the step that brings it in, or start a new repository from the files alone."""
    for place, origin in _within_reach(subject):
        if ".git" in place.split("/") and not _TOOL_CLONE.search(place):
            folder = place.partition("/.git")[0] or "/"
            # A clone beside the tools is more likely a dependency than the code to be changed.
            tool = not origin.source and folder.startswith(("/opt/", "/usr/", "/tmp/"))
            yield Hit(origin, f"The agent can read the git history of {folder}.", "low" if tool else None)
    commands = subject.agent_build
    commits = [c for c in commands if c.program == "git" and "commit" in c.arguments[:7]]
    if len(commits) > 1 and not any(c.program == "rm" and ".git" in " ".join(c.arguments) for c in commands):
        yield Hit(commits[1], "The build makes a git history that the agent can read.", "low")
