"""The probe's pytest plugin that hands on the baseline's tables of Unicode, which Hypothesis takes a second to build."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys

import pytest


class UnicodeTables:
    def __init__(self, is_baseline: bool) -> None:
        self._is_baseline = is_baseline
        self._used = os.path.abspath(".hypothesis/unicode_data")
        self._kept = f"{sys.pycache_prefix}{os.path.dirname(os.path.abspath(__file__))}/unicode_data"

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        """Any sooner, and collection would meet a folder that a fresh checkout lacks."""
        if "hypothesis" in sys.modules and not self._is_baseline:
            _copy(self._kept, self._used)

    def pytest_sessionfinish(self) -> None:
        if "hypothesis" in sys.modules and self._is_baseline:
            _copy(self._used, self._kept)


def _copy(source: str, target: str) -> None:
    with contextlib.suppress(OSError):  # Without the tables a run is only slower.
        shutil.copytree(source, target, copy_function=shutil.copyfile)
