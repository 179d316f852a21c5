"""The paths that runs asked for, from their ledgers and from the text of their failures. All of it is untrusted."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from ohx.core.contract import Layout
from ohx.core.paths import join
from ohx.core.results import Result
from ohx.core.runs import Run
from ohx.sandbox.folder import PREFIX

_PATH = re.compile(r"""'([^'\n]{1,300})'|"([^"\n]{1,300})"|([\w~./@+-]{0,300}[./][\w./@+-]{0,300}\w)""")
_IN_A_RUN = re.compile(rf".*/{PREFIX}\w+/r/(tree|home)/")
# Python lists a folder to find a module, so no ledger shows the file that it missed.
_MODULE = re.compile(r"No module named '([\w.]+)'|cannot import name '(\w+)' from (?:[a-z ]+)?'([\w.]+)'")
_LONGEST_TEXT = 200_000


class Asked(Struct, frozen=True):
    """A path starts at the top of the tree, at `~/` or at `/`."""

    seen: frozenset[str] = frozenset()  # in a ledger
    written: frozenset[str] = frozenset()  # those of them that a run tried to create or change
    secret: frozenset[str] = frozenset()  # keys and the store
    named: frozenset[str] = frozenset()  # in the text of a failure
    modules: frozenset[str] = frozenset()  # where a module that was not found could lie

    @property
    def paths(self) -> frozenset[str]:
        return self.seen | self.named | self.modules


def in_ledgers(runs: Iterable[Run]) -> Asked:
    seen, written, secret = set[str](), set[str](), set[str]()
    for ledger in (run.ledger for run in runs if run.ledger):
        files = [each for each in (*ledger.attempts, *ledger.inside) if each.kind in ("read", "write")]
        seen |= {each.target for each in files} | ledger.sought
        seen |= ledger.footprint.touched if ledger.footprint else set()
        written |= {each.target for each in files if each.kind == "write"}
        secret |= {each.target for each in files if each.sensitive}
    return Asked(frozenset(seen), frozenset(written), frozenset(secret))


def asked_by(runs: Sequence[Run], text: str, layout: Layout, top: str) -> Asked:
    """`top` is the repository's, where some sandboxes put the tree."""
    text, found = text[:_LONGEST_TEXT], in_ledgers(runs)
    named = (_spelled_as_in_a_ledger("".join(groups), layout.folder, top) for groups in _PATH.findall(text))
    modules = frozenset(_module_paths(text, layout))
    return Asked(found.seen, found.written, found.secret, frozenset(named), modules)


def not_passed(runs: Iterable[Run]) -> list[Result]:
    sessions = (session for run in runs for session in run.sessions)
    results = (result for session in sessions for result in (*session.results, *session.collection))
    return [result for result in results if result.outcome in ("failed", "skipped")]


def interruptions(runs: Iterable[Run]) -> list[str]:
    """What the runs said that stopped before their end, as when a conftest.py does not load."""
    stops = (session.interruption for run in runs for session in run.sessions)
    return [f"{stop.cause}\n{stop.detail}" for stop in stops if stop and not stop.by_limit]


def _spelled_as_in_a_ledger(word: str, folder: str, top: str) -> str:
    if found := _IN_A_RUN.match(word):
        word = ("~/" if found[1] == "home" else "") + word[found.end() :]
    elif word.startswith(f"{top}/"):
        word = word[len(top) + 1 :]
    elif not word.startswith(("/", "~/")):
        word = join(folder, word)
    return os.path.normpath(word)


def _module_paths(text: str, layout: Layout) -> Iterator[str]:
    roots = {layout.folder, *layout.import_roots, *layout.search_path}
    for module, member, package in set(_MODULE.findall(text)):
        stem = (module or f"{package}.{member}").strip(".").replace(".", "/")
        yield from (join(root, stem + ending) for root in roots for ending in (".py", ""))
