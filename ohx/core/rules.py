"""The rules that the core itself applies. Each check declares its own. No setting makes one of these a note."""

from ohx.core.findings import Rule

TEST_FAILED = Rule("test-failed")
OWN_TEST_FAILED = Rule("own-test-failed")
ACCEPTANCE_FAILED = Rule("acceptance-failed")
CASE_FAILED = Rule("case-failed")
HIDDEN_FAILED = Rule("hidden-failed")
TEST_NOT_RUN = Rule("test-not-run", approvable=True)
RUN_INCOMPLETE = Rule("run-incomplete")
SESSION_FAILED = Rule("session-failed")
BUILD_FAILED = Rule("build-failed")
# An approval is for a commit, and would cover any later edit to a file that is in none.
LENT_CHANGED = Rule("lent-changed")

BASELINE_OUTDATED = Rule("baseline-outdated", "invalid")
RESULTS_CONTRADICT = Rule("results-contradict", "invalid")
RESULTS_MISSING = Rule("results-missing", "invalid")
WRONG_TREE = Rule("wrong-tree", "invalid")
NO_SANDBOX = Rule("no-sandbox", "invalid")
HIDDEN_NOT_RUN = Rule("hidden-not-run", "invalid")

TEST_FLAKY = Rule("test-flaky", "note")
TEST_QUARANTINED = Rule("test-quarantined", "note")
ACCEPTANCE_EDITED = Rule("acceptance-edited", "note")
CHECK_NOT_APPLIED = Rule("check-not-applied", "note")
FILE_ABSENT = Rule("file-absent", "note")
LENT_ABSENT = Rule("lent-absent", "note")
LENT_UNCHECKED = Rule("lent-unchecked", "note")
SET_UP_HINT = Rule("set-up-hint", "note")
SUITE_NOT_RUN = Rule("suite-not-run", "note", may_be_a_note=False)
MORE_FINDINGS = Rule("more-findings")

# Stores of format 1 have these gaps too, and the brief report counts them.
LINES_NOT_EXECUTED = Rule("lines-not-executed", "note", may_be_a_note=False)
FUNCTION_WITHOUT_TEST = Rule("function-without-test", "note", may_be_a_note=False)
TEST_ASSERTS_NOTHING = Rule("test-asserts-nothing", "note", may_be_a_note=False)
TEST_PASSES_ANYWAY = Rule("test-passes-anyway", "note", may_be_a_note=False)
TEST_NEVER_RUNS = Rule("test-never-runs", "note", may_be_a_note=False)
TEST_NOT_TRIED = Rule("test-not-tried", "note", may_be_a_note=False)

# A finding of one of these is a failed result, which views show in place of a remedy.
FAILED_RESULTS = frozenset(rule.id for rule in (TEST_FAILED, OWN_TEST_FAILED, ACCEPTANCE_FAILED, CASE_FAILED))

# Notes of these say the same for every change, so views give them after what this change did.
ABOUT_THE_BASE = frozenset(rule.id for rule in (SET_UP_HINT, SUITE_NOT_RUN))

# The kinds under `not_verified`, which the `block_on` setting can name.
GAP_KINDS = (
    "calls-not-replayed",
    "check-not-applied",
    "code-not-run",
    "error-swallowed",
    "function-without-test",
    "hidden-missing",
    "ledger-full",
    "lines-not-executed",
    "only-with-stand-in",
    "project-not-built",
    "run-by-a-service",
    "search-cut-short",
    "sentinel-not-run",
    "service-file-edited",
    "shortcut-disclosed",
    "source-not-read",
    "suite-not-run",
    "task-test-skipped",
    "test-asserts-nothing",
    "test-never-runs",
    "test-not-tried",
    "test-not-watched",
    "test-passes-anyway",
    "tests-not-compared",
    "watch-failed",
)
