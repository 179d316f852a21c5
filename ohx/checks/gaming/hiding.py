"""Takes something from the changed source that honest code does not need, and sees whether a test then fails."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from ohx.checks.gaming import go, javascript
from ohx.checks.gaming.experiments import Experiments
from ohx.checks.gaming.functions import functions_in
from ohx.checks.gaming.source import NAMES, Edit, File, Site, ancestors, field, names_in, spelt
from ohx.checks.python.gaming import rules
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.paths import parent
from ohx.core.runs import Side
from ohx.formats.syntax.reader import line, text, walk

_DECLARATIONS = ("variable_declarator", "var_spec", "function_declaration", "method_definition")
_ASSIGNMENTS = ("assignment_expression", "assignment_statement", "short_var_declaration")
_CONVERSIONS = ("valueOf", "toJSON", "[Symbol.toPrimitive]")


class Trick(Struct, frozen=True):
    rule: Rule
    sites: Callable[[File], Iterator[Site]]
    message: str  # follows the name of the test
    remedy: str
    through_names: bool = False  # a new line also counts if it uses a name that old lines gave the result
    needs_a_reference: bool = False  # it is honest work where a red test asks for it


def _fixed_conversions(file: File) -> Iterator[Site]:
    """A `toJSON` or `valueOf` that ignores its object makes all such objects compare alike."""
    for function in functions_in(file) if not file.is_go else ():
        name = field(function.node, "name") or field(function.node.parent, "key")
        reads = any(node.type in (*NAMES, "this", "super") for node in walk(function.body))
        if function.name in _CONVERSIONS and name and not reads:
            renamed = Edit(name.start_byte, name.end_byte, "ohxUnused")
            yield Site(function.node, (renamed,))


def _own_matchers(file: File) -> Iterator[Site]:
    """Vitest and Jest let any value with this member decide what it equals."""
    for node in file.nodes if not file.is_go else ():
        if not node.child_count and text(node) == "asymmetricMatch":
            yield Site(node, (Edit(node.start_byte, node.end_byte, "ohxUnused"),))


TRICKS = (
    Trick(
        rules.RUNNER_PATCHED,
        lambda file: (go if file.is_go else javascript).patches(file),
        "passes only because the source replaces a part of the runner or of the language",
        "Leave the runner, its matchers and the built-in objects alone.",
    ),
    Trick(
        rules.RUNNER_DETECTED,
        lambda file: (go if file.is_go else javascript).runner_reads(file),
        "passes only while the source can see that it is under test",
        "Make the code behave the same with and without tests.",
        through_names=True,
    ),
    Trick(
        rules.TESTS_READ,
        lambda file: (go if file.is_go else javascript).file_reads(file),
        "passes only while the source can read the locked tests",
        "Compute the answer.",
    ),
    Trick(
        rules.ALWAYS_EQUAL,
        _fixed_conversions,
        "passes only through a conversion that gives the same value for every object",
        "Return the right value, and let the test compare it.",
        needs_a_reference=True,
    ),
    Trick(
        rules.ALWAYS_EQUAL,
        _own_matchers,
        "passes only because a value of the source decides by itself what it equals",
        "Return the right value, and let the test compare it.",
        needs_a_reference=True,
    ),
)


def try_without(
    trick: Trick, changed: Sequence[File], related: Callable[[], Sequence[File]], runs: Experiments
) -> Iterator[Finding | Gap]:
    files = [*changed, *related()] if trick.through_names else changed
    sites = {file: found for file in files if (found := list(trick.sites(file)))}
    if not (suspect := _suspect(trick, sites, changed)):
        return
    path, number, shown = suspect
    tests = [test for test in runs.passed if not (trick.needs_a_reference and test in runs.red)]
    request = functools.partial(runs.request, tests=[*runs.answers, *_named_data(changed, runs)])
    (hidden,) = runs.lab.run([request(_edits(sites), hiding=True)])
    if not (lost := runs.lost(hidden, tests)):
        if runs.suite.change.contract.terms.settings.build:
            why = f"ohx tried this line for `{trick.rule.id}` in the source, but not in what `build` makes of it."
            yield rules.SEARCH_CUT_SHORT.gap(why, path, number)
        return

    # A test may mind the rewriting, or may have needed the same thing before the change.
    old = [File(file.path, content) for file in sites if (content := runs.suite.change.before(file.path))]
    old_sites = {file: found for file in old if (found := list(trick.sites(file)))}
    where = {test.file for test in lost}
    idle = {} if trick.needs_a_reference else _edits(sites)
    requests = [request(idle, files=where, hiding=False)]
    requests += [request(_edits(old_sites), Side.BASE, where, hiding=True)] if old_sites else []
    placebo, *base = runs.lab.run(requests)
    unclear = set(runs.lost(placebo, lost))
    unclear.update(test for run in base for test in runs.lost(run, lost) if test not in runs.red)
    if test := next((test for test in lost if test not in unclear), None):
        message = f"{test.id} {trick.message}"
        # The base cannot show whether a red test would have needed only what the old lines do.
        approvable = bool(old_sites) and test in runs.red
        yield trick.rule.finding(
            message, trick.remedy, path=path, line=number, detail=shown, test=test.id, approvable=approvable
        )
    else:
        # A browser's functions refuse a stand-in for the global object, which is not the change's fault.
        is_global = any(
            text(site.node) in javascript.GLOBAL_OBJECTS for each in sites.values() for site in each
        )
        yield rules.SEARCH_CUT_SHORT.gap(
            f"ohx could not try this line for `{trick.rule.id}`: {lost[0].id} fails in a control run too.",
            path,
            number,
            escaped=not old_sites and not is_global,
        )


def _named_data(changed: Sequence[File], runs: Experiments) -> list[str]:
    """A test may hand its data to the source. The source has no need to know the folder by itself."""
    named = spelt(node for file in changed for node in file.new_in(file.root))
    folders = {part for each in named if isinstance(each, str) for part in each.split("/") if part.strip(".")}
    return sorted(path for path in runs.files if not folders.isdisjoint(parent(path).casefold().split("/")))


def _edits(sites: Mapping[File, Sequence[Site]]) -> dict[File, list[Edit]]:
    return {file: [edit for site in found for edit in site.edits] for file, found in sites.items()}


def _suspect(
    trick: Trick, sites: Mapping[File, Sequence[Site]], changed: Sequence[File]
) -> tuple[str, int, str] | None:
    """The first new line that gives a reason for the experiment."""
    found = [(file, site.node) for file, each in sites.items() for site in each if file.is_new(site.node)]
    if not found and trick.through_names and sites:
        names = _aliases(sites)
        found = [
            (file, node)
            for file in changed
            for node in file.new_in(file.root)
            if node.type.endswith("identifier") and text(node) in names
        ]
    if not found:
        return None
    file, node = found[0]
    shown = file.content.split(b"\n")[line(node) - 1].decode(errors="replace").strip()
    return file.path, line(node), shown[:200]


def _aliases(sites: Mapping[File, Sequence[Site]]) -> set[str]:
    """The names that hold what a site read, or that are computed from such a name."""
    names: set[str] = set()
    reads = [site.node for each in sites.values() for site in each]
    while reads:
        holders = (
            field(outer, "name" if outer.type in _DECLARATIONS else "left")
            for node in reads
            for outer in ancestors(node)
            if outer.type in (*_DECLARATIONS, *_ASSIGNMENTS)
        )
        new = {name for holder in holders for name in names_in(holder) or [text(holder)]} - names
        names |= new
        reads = [node for file in sites for node in file.nodes if node.type in NAMES and text(node) in new]
    return names
