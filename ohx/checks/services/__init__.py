"""The checks on what services run."""

from ohx.checks.check import Check
from ohx.checks.services import both_ways, start, unwatched

CHECKS: list[Check] = [start.CHECK, both_ways.CHECK, unwatched.CHECK]
