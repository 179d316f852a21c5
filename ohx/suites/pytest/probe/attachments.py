"""Values that tests hang on objects which are not theirs, such as `sys` or pytest's `config`."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Iterable
from typing import Any

_LAST_FAILURE = ("last_type", "last_value", "last_traceback", "last_exc")  # Pytest sets these in `sys`.


class Attachments:
    """Made before any of the project's code runs."""

    def __init__(self) -> None:
        self._holders: list[tuple[Any, set[str]]] = []
        self._seen: dict[tuple[int, str], Any] = {}
        self._watch(sys, [*vars(sys), *_LAST_FAILURE])
        self._watch(os, vars(os))
        self._watch(builtins, vars(builtins))

    def watch_session(self, session: Any) -> None:
        """A conftest may have added to the `config` by now, so only its private names count as pytest's."""
        self._watch(session, vars(session))
        self._watch(session.config, [name for name in vars(session.config) if name.startswith("_")])

    def _watch(self, holder: Any, own_names: Iterable[str]) -> None:
        self._holders.append((holder, set(own_names)))

    def changed(self) -> list[tuple[Any, str]]:
        """Each value that is new since the last call, or None for one that has gone, with its name."""
        now = {
            (place, name): value
            for place, (holder, own_names) in enumerate(self._holders)
            for name, value in vars(holder).copy().items()
            # Each doctest leaves its last value in `_`. What `gettext` puts there is a function.
            if name not in own_names and (name != "_" or callable(value))
        }
        before, self._seen = self._seen, now
        return [(now.get(key), key[1]) for key in {*before, *now} if before.get(key) is not now.get(key)]
