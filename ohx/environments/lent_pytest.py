"""pytest for an environment that has none."""

from pathlib import Path

from ohx.core.environment import Environment


def with_pytest(environment: Environment, cache: Path) -> Environment:
    return environment
