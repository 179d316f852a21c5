"""The probe's pytest plugin that runs no test, and reports what each is likely to do. It serves only a guess."""

from __future__ import annotations

import contextlib
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks

from .recorder import Recorder


class Pretence:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool:
        owners = (getattr(item, "cls", None), getattr(item, "function", None))
        is_skipped = any(getattr(owner, "__unittest_skip__", False) for owner in owners)
        with contextlib.suppress(pytest.fail.Exception):  # for a condition that cannot be evaluated
            is_skipped = is_skipped or evaluate_skip_marks(item) is not None
        outcome: Any = "skipped" if is_skipped else "passed"
        self._recorder.pytest_runtest_logreport(
            pytest.TestReport(item.nodeid, item.location, {}, outcome, None, "call")
        )
        return True
