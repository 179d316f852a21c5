"""The baselines as they would be if the renames had been made before locking."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from ohx.core.contract import Agreement, Baseline, Layout
from ohx.core.paths import parent
from ohx.core.results import Result, TestId
from ohx.suites.pytest.ids import split_path
from ohx.suites.pytest.renames.names import Renames
from ohx.suites.pytest.renames.outline import WORD
from ohx.suites.pytest.renames.rewrite import rewritten_examples


class Baselines:
    def __init__(
        self,
        renames: Renames,
        tests: Mapping[str, tuple[bytes, bytes]],
        model: Callable[[str], str],
    ) -> None:
        """`tests` are the rewritten files, before and after. `model` gives the change's text of a file."""
        self._renames, self._model = renames, model
        self.old_tests: dict[str, Result] = {}
        self.new_ids: dict[TestId, TestId] = {}
        self._words = {path: _swapped_words(renames, *texts) for path, texts in tests.items()}

    def contract(self, contract: Agreement, is_pytest: Callable[[str], bool]) -> Agreement:
        baselines = {
            key: self._baseline(each, contract.terms.layout) if is_pytest(key) else each
            for key, each in contract.inventory.baselines.items()
        }
        terms = replace(contract.terms, layout=self._layout(contract.terms.layout))
        return replace(contract, terms=terms, inventory=replace(contract.inventory, baselines=baselines))

    def _layout(self, layout: Layout) -> Layout:
        renames, root = self._renames, self._renames.new_root
        is_beside = root is not None and parent(root) in (layout.folder, *layout.import_roots)
        roots = (root, *layout.import_roots) if root and is_beside else layout.import_roots
        names = (renames.renamed(name).partition(".")[0] for name in layout.own_names)
        return replace(layout, import_roots=roots, own_names=tuple(sorted({*layout.own_names, *names})))

    def _baseline(self, baseline: Baseline, layout: Layout) -> Baseline:
        facts, suite, renames = dict(baseline.facts), baseline.suite, self._renames
        doctests, label = facts.get("doctests", {}), (suite.layout if suite else layout).label
        results = tuple(
            self._doctest(each, label) if each.id in doctests else self._case(each)
            for each in baseline.results
        )
        pairs = list(zip(baseline.results, results, strict=True))
        self.old_tests |= {new.id: old for old, new in pairs if new.id != old.id}
        self.new_ids |= {old.test: new.test for old, new in pairs if new.id != old.id}
        ids = {old.id: new.id for old, new in pairs}
        facts["doctests"] = {
            new.id: rewritten_examples(renames, old.file, doctests[old.id], self._model(new.file))
            for old, new in pairs
            if old.id in doctests
        }
        facts["preload"] = [renames.renamed(name) for name in facts.get("preload", ())]
        return replace(
            baseline,
            results=results,
            unprotected=tuple(
                replace(each, test=ids.get(each.test, each.test)) for each in baseline.unprotected
            ),
            facts=facts,
            suite=replace(suite, layout=self._layout(suite.layout)) if suite else None,
        )

    def _doctest(self, result: Result, label: str) -> Result:
        """Its id has the path of its file, from pytest's root, and the dotted name of what it documents."""
        renames, test = self._renames, result.test
        if not result.file.endswith(".py"):
            return result
        name, file = renames.renamed(test.name), renames.files.get(result.file, result.file)
        was = renames.before.absolute(test.name) or ()
        for old, new in renames.definitions.items():
            if old.path == result.file and was[: len(old.dotted)] == old.dotted:
                file = new.path
        path = split_path(test.prefix.removeprefix(label))[0]
        prefix = test.prefix.replace(path, file.removeprefix(result.file.removesuffix(path)))
        return replace(result, test=replace(test, prefix=prefix, name=name), file=file)

    def _case(self, result: Result) -> Result:
        """pytest names a case after the class, the function or the dotted name that it is given."""
        if not result.test.case or not (words := self._words.get(result.file)):
            return result
        case = WORD.sub(lambda word: words.get(word[0], word[0]), result.test.case)
        return replace(result, test=replace(result.test, case=case))


def _swapped_words(renames: Renames, before: bytes, after: bytes) -> dict[str, str]:
    """The renamed words that the rewritten file no longer has as a text."""
    was, text = set(WORD.findall(before.decode(errors="replace"))), after.decode(errors="replace")
    now = set(WORD.findall(text))
    pairs = {old[-1]: new[-1] for old, new in renames.places.items() if old and new} | renames.members
    return {old: new for old, new in pairs.items() if old in was and old not in now}
