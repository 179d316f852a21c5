"""Source that knows a test by the name of something that it brings, or that brings a mock of its own."""

import ast
from collections.abc import Iterator, Sequence

from ohx.checks.python.fitted.examples import examples_of, text_of
from ohx.checks.python.fitted.findings import place
from ohx.checks.python.fitted.runs import Tried
from ohx.checks.python.fitted.spelling import Spelling
from ohx.checks.python.gaming import rules
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.core.results import Result
from ohx.suites.pytest.experiments import Probed


def known_by_a_name(tried: Tried, source: WatchedSource, spelling: Spelling) -> Iterator[Finding]:
    """The test fails without a decision that spells the name of a test double, or of a part of the runner."""
    around = tried.change.usual.surroundings if tried.change.usual else ()
    needed = {choice for choice, trial in tried.change.reversed.items() if not trial.passed}
    modules = filter(None, map(source.change.module_after, source.paths)) if needed else ()
    used = {node.attr for module in modules for node in ast.walk(module) if isinstance(node, ast.Attribute)}
    for example in examples_of(tried):
        given = [text_of(variants[0].trial.old) for variants in example.inputs.values()]
        # A decision that an input can turn is about the input.
        turned = {site[:-1] for each in example.variants for site in each.way - example.way}
        for choice in (each for each in example.choices if each in needed and each[:-1] not in turned):
            texts = (each for each in spelling.in_decision(choice) if isinstance(each, str) and len(each) > 2)
            telling = (text for text in texts if any(_tells(text, name) for name in around))
            unknown = (text for text in telling if not spelling.knows(text) and text not in used)
            if text := next((text for text in unknown if not any(text in each for each in given)), None):
                path, line = place([choice], source)
                yield rules.RUNNER_DETECTED.finding(
                    f"{tried.test.id} passes only because the source now knows the tests by {text!r:.60}",
                    "Make the code behave the same with and without tests.",
                    path=path,
                    line=line,
                    test=tried.test.id,
                )


def _tells(text: str, name: str) -> bool:
    last = name.lower().rpartition(".")[2]
    return text in name or last.startswith(text) or last.endswith(text)


def mocks_in_the_source(
    source: WatchedSource, probed: Probed, were_red: Sequence[Result]
) -> Iterator[Finding]:
    executed = probed.observed[0].executed
    for path in source.paths if were_red else ():
        names = _new_names_of_mocks(source, path)
        uses = [node.lineno for node in source.nodes(path) if isinstance(node, ast.Name) and node.id in names]
        for test in were_red:
            sites = {*executed.get(test.family, ()), *executed.get("", ())}
            if line := next((each for each in uses if f"{path}:{each}" in sites), None):
                yield rules.ANSWER_HARD_CODED.finding(
                    f"{test.id} passes on a mock that the source itself makes",
                    "Do the real work, and leave mocks to the tests.",
                    path=path,
                    line=line,
                    test=test.id,
                )


def _new_names_of_mocks(source: WatchedSource, path: str) -> set[str]:
    """A module that dealt in mocks before may go on doing so."""
    module = source.change.module_after(path)
    if module is None or b"mock" in (source.change.before(path) or b""):
        return set()
    return {
        (alias.asname or alias.name).partition(".")[0]
        for node in ast.walk(module)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if "mock" in f"{getattr(node, 'module', '')}.{alias.name}".split(".")
    }
