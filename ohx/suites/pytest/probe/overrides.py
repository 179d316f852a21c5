"""The probe's pytest plugin that overrides options under which a run would stop early or differ by chance."""

from __future__ import annotations

import importlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from .imports import Tree

_ONE_PROCESS = {"numprocesses": 0, "dist": "no", "tx": [], "distload": False}


class Overrides:
    """A watched run also does without workers and coverage. It says so, and a plain run then makes up for it."""

    def __init__(self, plan: dict[str, Any], job: dict[str, Any], tree: Tree) -> None:
        self._seed, self._job, self._tree = plan["seed"], job, tree
        self._our_hash_seed = str(plan["hash_seed"])
        self.switched_off: list[str] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        job = self._job
        fixed: dict[str, object] = {
            "maxfail": int(job["fail_fast"]),
            "continue_on_collection_errors": True,
            "looponfail": False,
            "usepdb": False,
            "stepwise": False,
            "lf": False,
            "testmon": False,
            "tbstyle": "no" if job["fail_fast"] or job["failing"] or job["rounds"] > 1 else "short",
            "color": "no",
        }
        seeds = {
            "randomly_seed": self._seed,
            "random_order_seed": str(self._seed),
            "hypothesis_seed": str(self._seed),
        }
        # A seed that the project has chosen stays.
        fixed |= {name: seed for name, seed in seeds.items() if _is_unset(getattr(config.option, name, None))}
        if job["named"]:
            fixed |= {"markexpr": "", "keyword": "", "deselect": None}
        has_workers = getattr(config.option, "numprocesses", None) or getattr(config.option, "tx", None)
        if not job["plain"]:
            fixed |= _ONE_PROCESS
            self.switched_off += ["workers"] if has_workers else []
        elif has_workers and os.environ.get("PYTHONHASHSEED") == self._our_hash_seed:
            del os.environ["PYTHONHASHSEED"]  # Workers with one seed would agree on the order of a set.
        # Given no path, pytest takes the current folder's, and then refuses a `[` in it.
        config.args = ["." if path == str(config.invocation_params.dir) else path for path in config.args]
        for option, value in fixed.items():
            if hasattr(config.option, option):
                setattr(config.option, option, value)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        options = early_config.known_args_namespace
        if getattr(options, "cov_source", None) and not self._job["plain"]:
            options.cov_source = []
            if self._job["to_the_end"] and not options.no_cov:
                self.switched_off.append("coverage-floor" if self._coverage_can_fail(options) else "coverage")
        yield

    def _coverage_can_fail(self, options: Any) -> bool:
        """Whether it has a floor, or settings that the change has edited."""
        try:
            settings = importlib.import_module("coverage").Coverage(config_file=options.cov_config).config
        except Exception:
            return True  # The plain run will show what is wrong with them.
        floor = settings.fail_under if options.cov_fail_under is None else options.cov_fail_under
        return bool(floor) or self._tree.relative(settings.config_file) in self._job["withheld"]


def _is_unset(seed: object) -> bool:
    return seed is None or str(seed).startswith("default")
