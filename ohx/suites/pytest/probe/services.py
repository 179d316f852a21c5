"""Ask the sandbox for services with fresh data."""

from __future__ import annotations


def has_services() -> bool:
    return False


def renew_services() -> None:
    return
