"""At locking: which files belong to a service, and which services the tests lack."""

from collections.abc import Collection

from ohx.core.runs import Lab
from ohx.suites.suite import LockedTests, Locking


def with_service_files(suite: LockedTests, locking: Locking, lab: Lab) -> LockedTests:
    return suite


def missing_services(suites: Collection[LockedTests], locking: Locking, lab: Lab) -> list[str]:
    return []
