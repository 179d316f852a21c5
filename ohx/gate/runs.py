"""The runs of one verification. Each has a sandbox and a throwaway tree of its own."""

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from ohx.gate.site import Site
from ohx.model.environment import Environment
from ohx.model.errors import SetupError
from ohx.model.tree import Entry
from ohx.rules.change import Change
from ohx.rules.own_tests import pytest_options
from ohx.runner import snapshot
from ohx.runner.bench import Bench, Execution, Progress, Selection
from ohx.runner.build import Built, build
from ohx.runner.bytecode import Bytecode
from ohx.runner.limits import limits_for
from ohx.sandbox.interface import Sandbox

# Nothing says how long a new test takes.
_PATIENCE_WITH_NEW_TESTS = 90


class Runs:
    def __init__(self, site: Site, change: Change, environment: Environment, sandbox: Sandbox) -> None:
        self._site, self._change, self._contract = site, change, change.contract
        terms, files = self._contract.terms, self._contract.suite.files
        self._config = (terms.layout.pytest_config, files.get(terms.layout.pytest_config or ""))
        self.bench = Bench(
            sandbox=sandbox,
            environment=environment,
            settings=terms.settings,
            layout=terms.layout,
            limits=limits_for(terms.settings, self._contract),
            repository=site.repository.top,
            hidden=(site.store.home, site.repository.common_dir),
            read=site.read,
            baseline={path: file.oid for path, file in files.items()},
            compiled=Bytecode.find(site.store.cache("bytecode"), site.store.cache("stat"), terms.bytecode),
        )

    @functools.cached_property
    def built(self) -> Built:
        return self._build(snapshot.without_caches(self._change.candidate.files))

    def locked(self, selections: Sequence[Selection], progress: Progress | None = None) -> Execution:
        """The locked tests against the candidate's source."""
        files = snapshot.locked_snapshot(self._contract, self._change.candidate, self.built.files)
        return self.bench.pytest(
            files,
            self._config,
            self._locked_only(selections),
            doctests=self._contract.suite.doctests,
            progress=progress,
        )

    def own(self, selections: Sequence[Selection], progress: Progress | None = None) -> Execution:
        """The candidate's tests, with its settings, against its source."""
        files = snapshot.own_snapshot(self._contract, self._change.candidate, self.built.files)
        path, _ = pytest_options(self._change, "after")
        limits = limits_for(self._contract.terms.settings, self._contract, _PATIENCE_WITH_NEW_TESTS)
        config = (path, self._change.candidate.files.get(path or ""))
        return replace(self.bench, limits=limits).pytest(files, config, selections, progress=progress)

    def control(self, selections: Sequence[Selection]) -> Execution:
        """The locked tests against the source that they were locked with."""
        return self.bench.pytest(self._baseline, self._config, self._locked_only(selections))

    @functools.cached_property
    def _baseline(self) -> snapshot.Snapshot:
        files = snapshot.baseline_snapshot(self._contract, {}, self._has)
        return {**self._build(files).files, **files}

    def _build(self, files: snapshot.Snapshot) -> Built:
        return build(replace(self.bench, limits=limits_for(self._contract.terms.settings)), files)

    def _locked_only(self, selections: Sequence[Selection]) -> list[Selection]:
        """A test file that the candidate added is never collected beside the locked ones."""
        suite = self._contract.suite
        known = tuple(path for path in suite.files if path in suite.locked or path.endswith(".py"))
        known += tuple(self._contract.test_files())
        return [replace(s, files=known) if s.files is None else s for s in selections]

    def _has(self, entry: Entry) -> bool:
        try:
            self._site.repository.read(entry)
        except SetupError:
            return False
        return True
