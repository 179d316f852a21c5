"""From a record and the edited functions, the stretches that must run. This is a pure function."""

from collections.abc import Collection, Sequence

from msgspec import Struct


class Traits(Struct, frozen=True):
    """What matters of one stretch."""

    is_reached: bool  # it runs edited code, or may
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    families: frozenset[str] = frozenset()


def must_run(stretches: Sequence[Traits], wanted: Collection[int] = ()) -> set[int]:
    """Those that the edit can affect, the `wanted` ones, and those that they need in order to run as usual."""
    chosen, affected_state = set(wanted), set[str]()
    for place, stretch in enumerate(stretches):
        if stretch.is_reached or not affected_state.isdisjoint(stretch.reads | stretch.writes):
            chosen.add(place)
            affected_state |= stretch.writes

    while True:
        # The cases of one test run together, since checks count what they do in all.
        families = {family for place in chosen for family in stretches[place].families}
        needed, more = set[str](), set()
        for place, stretch in reversed(list(enumerate(stretches))):
            if place in chosen or not (
                needed.isdisjoint(stretch.writes) and families.isdisjoint(stretch.families)
            ):
                more.add(place)
                needed |= stretch.reads | stretch.writes
        if more == chosen:
            return chosen
        chosen = more
