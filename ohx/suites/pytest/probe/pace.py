"""The probe's pytest plugin that leaves out work on which no result depends."""

from __future__ import annotations

import functools
import gc
import importlib
import os
from typing import Any

import pytest

_WHILE_COLLECTING = 100_000


def remember_translations() -> None:
    """argparse and click look for the interpreter's catalogues at every message, and those cannot change in a run."""
    gettext: Any = importlib.import_module("gettext")
    find, default = gettext.find, gettext._default_localedir
    found: dict[object, Any] = {}

    @functools.wraps(find)
    def remembering(domain: Any, localedir: Any = None, languages: Any = None, all: bool = False) -> Any:
        if localedir not in (None, default) or languages is not None or gettext._default_localedir != default:
            return find(domain, localedir, languages, all)
        key = (domain, all, *map(os.environ.get, ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")))
        if key not in found:
            found[key] = find(domain, localedir, languages, all)
        return found[key] and found[key][:]

    gettext.find = remembering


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
