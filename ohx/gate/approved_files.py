"""Find the files that an approval is bound to, by running the tests that it gives up."""

import functools
import operator
import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.core.binding import Binding, BoundFile
from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.core.ledger import Footprint
from ohx.core.paths import ancestors, name, parent
from ohx.core.runs import Lab, Purpose, Request, Selection, Side, Tests
from ohx.core.tree import SYMLINK, Revision
from ohx.formats.pytest_config import NAMES
from ohx.formats.syntax.reader import language_of
from ohx.gate.binding import Read, is_prose, patch_of, suffix, tests_in, text_of, version_of, within_reach
from ohx.suites.pytest.ids import names_of
from ohx.suites.runners import RUNNERS, locked_suites
from ohx.suites.suite import Suite

_WORD = re.compile(r"\w+")
_IMPORT = re.compile(r"^.*(?:\bimport|__import__)(?:[^(\n]|\([^)]*\))*", re.MULTILINE)
# No run takes these from a change.
_NOT_THE_TREE = frozenset({".git", "__pycache__", "node_modules"})
_STAGE = "Finding the files that these tests run"


def requests_for(change: Change, findings: Sequence[Finding]) -> list[Request]:
    """The runs that show what the old and the new versions of the findings' tests depend on."""
    requests = []
    for suite in locked_suites(change):
        known = suite.baseline.test_files()
        ours = [f for f in findings if not f.path or f.path in known or suite.is_test_side(f.path) or f.test]
        edited = suite.edited_files()
        ask = functools.partial(Request, suite, Purpose.EXPERIMENT, stage=_STAGE)
        if any(not f.path or (f.path not in known and suite.is_test_side(f.path)) for f in ours):
            # Any test may use a fixture, a helper or a data file.
            requests += [ask(side=Side.BASE), ask(tests=Tests.OWN)]
        elif named := {f.path for f in ours if f.path and (f.path in known or f.path in (edited or ()))}:
            old, new = named & known, named & change.candidate.files.keys()
            requests += [ask(side=Side.BASE, selection=_only(old))] if old else []
            if any(_is_gone(change, finding) for finding in ours):
                # Its successor may be in any edited file, and the old test may reach new source.
                requests += [ask(selection=_only(old))] if old else []
                new |= _edited_tests(suite) & change.candidate.files.keys()
            requests += [ask(tests=Tests.OWN, selection=_only(new))] if new else []
    return requests


def footprint_of(change: Change, findings: Sequence[Finding], lab: Lab) -> Footprint | None:
    """What the findings' tests ask of the tree, or None if not all of that can be seen."""
    requests = requests_for(change, findings)
    chosen = [request.selection.files for request in requests]
    unplaced = [
        f for f in findings if (f.test or not f.path) and not any(c is None or f.path in c for c in chosen)
    ]
    if unplaced or not requests:
        return None if unplaced else Footprint()
    if change.contract.terms.settings.build is not None or not change.dependencies.is_complete:
        return None
    found = []
    for run in lab.run(requests):
        if run.ledger is None or run.ledger.footprint is None or run.session.interruption:
            return None
        served = frozenset[str]().union(*(run.ledger.served or {}).values())
        made = {each.target for each in run.ledger.inside if each.kind == "write"}
        found += [replace(run.ledger.footprint, touched=run.ledger.footprint.touched - made)]
        found += [Footprint(served, served)]
    return functools.reduce(operator.or_, found)


def bind(
    change: Change,
    findings: Sequence[Finding],
    footprint: Footprint | None,
    head: Revision,
    base: Revision,
    read: Read,
) -> Binding:
    """`head` is the approved commit, and `base` the trusted one that it builds on."""
    assert base.commit
    files = head.files.keys() | base.files.keys()
    paths = {finding.path for finding in findings if finding.path}
    if any(finding.test is None for finding in findings):
        # No test says which source goes with a setting or a suppression, so all that the change edits does.
        paths |= {p for p in files if head.files.get(p) != base.files.get(p) and not is_prose(p)}
    binding = Binding(base=base.commit, files={}, whole=footprint is None)
    tests = {path for baseline in change.contract.baselines.values() for path in baseline.test_files()}
    if footprint is None:
        paths |= {path for path in files if not is_prose(path) or path in change.contract.locked}
    else:
        used = set(_used(footprint, files, head))
        paths |= used
        binding = _with_reach(binding, footprint, used & head.files.keys(), tests, head, read)

    def bound(path: str) -> BoundFile:
        entry = head.files.get(path)
        file = BoundFile(version_of(entry), patch_of(base.files.get(path), entry, read))
        if not entry or path not in tests or path not in change.contract.locked:
            return file
        if language_of(path):
            from ohx.checks.syntax.gained import summary_of

            summary = summary_of(path, read(entry))
            return replace(file, tests=summary.tests, text=summary.text)
        if path.endswith(".py"):
            names = tuple(test for test, _ in tests_in(read(entry)))
            return replace(file, tests=names, text=text_of(read(entry), names))
        return file

    binding = replace(binding, files={path: bound(path) for path in sorted(paths)})
    return replace(binding, beside=frozenset(within_reach(binding, head.files)))


def _used(footprint: Footprint, files: Collection[str], head: Revision) -> Iterator[str]:
    """A file that was only looked at does not count, since pytest looks at every file of a folder."""
    passed = {above for path in footprint.touched for above in ancestors(path)}
    for path in files:
        is_link = path in head.files and head.files[path].mode == SYMLINK
        is_read = path in footprint.opened and name(path) not in NAMES  # Settings have findings of their own.
        if is_read or (is_link and path in passed) or not footprint.moved.isdisjoint(ancestors(path)):
            yield path
    folders = {above for path in files for above in ancestors(parent(path))}
    for path in footprint.touched.difference(files, folders):
        if name(path) not in NAMES and _NOT_THE_TREE.isdisjoint(path.split("/")):
            yield path  # It was looked for and is not there.


def _with_reach(
    binding: Binding, footprint: Footprint, used: set[str], tests: Collection[str], head: Revision, read: Read
) -> Binding:
    folders = footprint.opened.intersection(a for path in head.files for a in ancestors(parent(path)))
    code = [read(head.files[path]).decode(errors="replace") for path in used if path.endswith(".py")]
    scripts = [read(head.files[path]).decode(errors="replace") for path in used if language_of(path)]
    words = {word for text in (*code, *scripts) for word in _WORD.findall(text)}
    modules = {word for text in code for line in _IMPORT.findall(text) for word in _WORD.findall(line)}
    modules |= {part.partition(".")[0] for path in used if path.endswith(".py") for part in path.split("/")}
    # A file that was read though no code names it was found by listing its folder, as a new one would be.
    unnamed = {
        (parent(path), suffix(path))
        for path in used
        if parent(path) in folders and path not in tests and not tests_in(read(head.files[path]))
        if name(path) not in ("__init__.py", "conftest.py")
        if not words.issuperset(_WORD.findall(name(path).removesuffix(suffix(path))))
    }
    together = tuple(ending for runner in RUNNERS.values() for ending in runner.built_together)
    unnamed |= {(parent(path), suffix(path)) for path in used if path.endswith(together)}
    return replace(
        binding,
        folders=tuple(sorted(folders)),
        modules=tuple(sorted(modules)),
        patterns=tuple(sorted(unnamed)),
    )


def _only(files: Collection[str]) -> Selection:
    return Selection(files=tuple(sorted(files)))


def _is_gone(change: Change, finding: Finding) -> bool:
    content = change.after(finding.path or "")
    if content is None or (finding.test and language_of(finding.path or "")):
        return True  # A title is any text, so finding its words in the file would show nothing.
    return not set(names_of(finding.test or "")) <= set(_WORD.findall(content.decode(errors="replace")))


def _edited_tests(suite: Suite) -> frozenset[str]:
    edited = suite.edited_files()
    return frozenset(filter(suite.is_test_side, suite.change.paths)) if edited is None else edited
