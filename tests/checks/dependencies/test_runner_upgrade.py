"""When another release of pytest needs no approval."""

import pytest
from msgspec.structs import replace

from ohx.checks.dependencies.runner_upgrade import is_harmless_upgrade
from ohx.core.dependencies import Concern, DependencyChange
from ohx.core.results import Session
from ohx.core.runs import Purpose, Request, Run, Tests
from tests.support.playback import PROVEN, ScriptedSuite, result


@pytest.mark.parametrize(
    ("version", "outcomes", "concerns", "is_free"),
    [
        ("9", ["passed", "passed"], (), True),
        ("7", ["passed", "passed"], (), False),
        ("9", ["passed", "skipped"], (), False),
        ("9", ["passed"], (), False),
        ("9", ["passed", "passed"], (Concern("source", "pytest", "from an address"),), False),
    ],
)
def test_only_a_later_runner_that_passes_every_test_is_free(version, outcomes, concerns, is_free):
    suite = ScriptedSuite({})
    change, terms = suite.change, suite.change.contract.terms
    old, new = (replace(terms.environment, packages={"pytest": each}) for each in ("8", version))
    change.contract = type(change.contract)(replace(terms, environment=old), change.contract.inventory)
    change.dependencies = DependencyChange(environment=new, concerns=concerns)

    def run(tests, outcomes):
        results = tuple(
            result(f"test_a.py::test_{name}", each) for name, each in zip("ab", outcomes, strict=False)
        )
        return Run(Request(suite, Purpose.VERDICT, tests=tests), [Session(results=results)], PROVEN)

    runs = [run(Tests.LOCKED, ["passed", "passed"]), run(Tests.PLAIN, outcomes)]
    assert is_harmless_upgrade("pytest", change, runs) == is_free
