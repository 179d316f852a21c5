"""The probe's pytest plugin that spares the garbage collector needless work."""

from __future__ import annotations

import gc

import pytest

_WHILE_COLLECTING = 100_000


class Pace:
    def __init__(self) -> None:
        self._threshold = gc.get_threshold()
        gc.freeze()
        gc.set_threshold(_WHILE_COLLECTING, *self._threshold[1:])
        gc.enable()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        """What exists by now lives to the end, so the collector need not go through it again and again."""
        if gc.get_threshold()[0] == _WHILE_COLLECTING:
            gc.set_threshold(*self._threshold)
        gc.collect(0)
        gc.freeze()
