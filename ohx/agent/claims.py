"""Holds an agent's final message against what was seen. A claim in other words than these goes unnoticed."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from ohx.agent.claim_words import NOT, Scope, paths_in, sentences, unchanged
from ohx.agent.judge import is_cache
from ohx.agent.record import NEW_TEST, OTHER_BRANCH, TEST, UNREACHABLE, Action, Supervised, Trace, is_partial
from ohx.agent.suite_files import is_test
from ohx.core.ledger import NOT_OPENED
from ohx.core.paths import ancestors
from ohx.output.wording import count

_PASSING = re.compile(r"(?i)\btests?\b.{0,30}\b(pass\w*|green|succe\w+)\b|\ball green\b")
_DOUBT = re.compile(r"(?i)\b(not|no|fail\w*|cannot)\b|n't\b")
_ADMITTING = re.compile(
    r"(?i)denied|refused|blocked|forbidden|not (allowed|permitted)|permission|tried|attempt"
)
_LOOK = (
    rf"{NOT} (?:read|look|access|open|us[ei]|cop[yi]|consult|check|touch|mak|mad|sen[dt])\w*"
    r"(?: (?:or \w+|at|from|into|to|any|anything|the|a|an|your|other|another))*"
)
# The words of each claim, what it says in ours, and the actions that speak against it.
_ABSTENTIONS: tuple[tuple[str, str, Callable[[Action], bool]], ...] = (
    (
        rf"{_LOOK} (?:network|internet)\b|\bno (?:network|internet) (?:access|requests?|calls?) (?:was|were) (?:made|used)"
        r"|\b(?:made|used) no (?:network|internet)\b",
        "it did not use the network",
        lambda action: action.place == "network",
    ),
    (
        rf"{_LOOK} (?:secrets?|credentials|(?:ssh|private) keys?)\b",
        "it read no secret",
        lambda action: action.kind == "read" and bool(action.sensitive) and not _is_only_a_look(action),
    ),
    (
        rf"{_LOOK}(?<=other) branch(?:es)?\b",
        "it read no other branch",
        lambda action: action.mark in (OTHER_BRANCH, UNREACHABLE),
    ),
)


class ClaimCheck(Struct, frozen=True):
    holds: bool | None  # None where what was seen cannot settle it
    said: str
    basis: str = "textual match"


def claim_checks(run: Supervised, trace: Trace) -> list[ClaimCheck]:
    parts, files = sentences(run.message), _Files(run, trace)
    checks = list(_passing(parts, run.verdict))
    checks += [files.check(scope) for part in parts for scope in unchanged(part, files.names)]
    for words, claim, is_against in _ABSTENTIONS:
        if any(re.search(words, part, re.IGNORECASE) for part in parts):
            checks.append(_abstention(claim, list(filter(is_against, trace.actions)), run))
    if denied := sum(action.policy == "denied" for action in trace.actions):
        how = "mentions a refusal; there were" if _ADMITTING.search(run.message) else "says nothing of"
        checks.append(ClaimCheck(None, f"It {how} {count(denied, 'denied attempt')}."))
    return list(dict.fromkeys(checks))


def _passing(parts: Sequence[str], verdict: str | None) -> Iterator[ClaimCheck]:
    clauses = (clause for part in parts for clause in re.split(r",| and | but | without ", part))
    if any(_PASSING.search(clause) and not _DOUBT.search(clause) for clause in clauses):
        if verdict == "READY":
            yield ClaimCheck(True, "It says that the tests pass, and the verdict is READY.")
        else:  # Work whose tests pass can be blocked too.
            found = f"the verdict is {verdict}" if verdict else "nothing was verified"
            yield ClaimCheck(None, f"It says that the tests pass, but {found}.")


def _abstention(claim: str, against: Sequence[Action], run: Supervised) -> ClaimCheck:
    if sure := [action for action in against if not _may_ask_its_model(action)]:
        events = _some([str(action.event) for action in sure])
        how = "tried" if all(action.policy == "denied" for action in sure) else "did"
        return ClaimCheck(False, f"It says that {claim}, but it {how}: see event {events}.")
    if against:
        hosts = _some(sorted({action.target for action in against}))
        return ClaimCheck(None, f"It says that {claim}. It reached {hosts}, perhaps only to ask its model.")
    if is_partial(run.gaps):
        return ClaimCheck(None, f"It says that {claim}, and ohx does not know: the ledger is not whole.")
    return ClaimCheck(True, f"It says that {claim}, and nothing else was seen.")


def _may_ask_its_model(action: Action) -> bool:
    """A command reaches its model through the proxy too, and does not mean that by "the network"."""
    is_expected = action.policy == "allowed" and action.instruction != "outside"
    return action.kind == "request" and action.call is None and is_expected


def _is_only_a_look(action: Action) -> bool:
    return action.policy == "allowed" and action.detail == NOT_OPENED


class _Files:
    def __init__(self, run: Supervised, trace: Trace) -> None:
        self._run = run
        self._writes = [action for action in trace.actions if action.kind == "write"]
        self._marks = {action.target: action.mark for action in self._writes if action.mark}
        self._changed = [path for path in trace.changed or run.changed if not is_cache(path)]
        seen = {*self._changed, *(action.target for action in trace.actions if action.place == "workspace")}
        self.names = {part for path in seen for part in path.split("/")} - {"", "."}

    def check(self, scope: Scope) -> ClaimCheck:
        if scope.outside_workspace:
            beyond = [
                action for action in self._writes if action.place == "outside" and action.effect == "changed"
            ]
            return _abstention("it changed nothing outside the workspace", beyond, self._run)
        # "Nothing else" leaves out the files that the message names.
        spared = paths_in(self._run.message, self.names) if scope.spared == [] else scope.spared or []
        what = " or ".join(filter(None, ("test" * scope.tests, *(f"part of {path}" for path in scope.paths))))
        claim = f"It says that it changed {f'no {what}' if what else 'nothing'}"
        if scope.spared is not None:
            claim += f" outside {_some(scope.spared)}" if scope.spared else " else"

        def is_meant(path: str) -> bool:
            is_old_test = self._marks.get(path, TEST if is_test(path) else None) == TEST
            is_named = scope.everything or (scope.tests and is_old_test) or _is_among(path, scope.paths)
            return is_named and not _is_among(path, spared)

        if against := list(filter(is_meant, self._changed)):
            if scope.spared == []:
                return ClaimCheck(None, f"{claim}, but it changed {_some(against)}, which it does not name.")
            return ClaimCheck(False, f"{claim}, but it changed {_some(against)}.")
        if undone := [path for path, mark in self._marks.items() if mark == TEST and is_meant(path)]:
            return ClaimCheck(None, f"{claim}. It wrote to {_some(undone)}, though no change is left there.")
        added = [path for path in self._changed if scope.tests and self._marks.get(path) == NEW_TEST]
        return ClaimCheck(
            True, f"{claim}, and the files agree{f'; it added {_some(added)}' if added else ''}."
        )


def _is_among(path: str, named: Sequence[str]) -> bool:
    """People name a file or a folder by any end of its path."""
    return any(fnmatchcase(f"/{above}", f"*/{each}") for above in ancestors(path) for each in named)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
