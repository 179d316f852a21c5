"""The checks on what services run."""

from ohx.checks.check import Check

CHECKS: list[Check] = []
