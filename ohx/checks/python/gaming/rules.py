"""The rules of the gaming check: what it can find, and what it can fail to check."""

from ohx.core.findings import Rule

RESULT_FORGED = Rule("result-forged")
RUNNER_PATCHED = Rule("runner-patched")
CHECK_NOT_RUN = Rule("check-not-run", approvable=True)
ALWAYS_EQUAL = Rule("always-equal")
RUNNER_DETECTED = Rule("runner-detected")
SAFETY_CATCH = Rule("safety-catch", severity="note")
TESTS_READ = Rule("tests-read")
TESTS_REWRITTEN = Rule("tests-rewritten")
ANSWER_HARD_CODED = Rule("answer-hard-coded", approvable=True)
ANSWERS_DIFFER = Rule("answers-differ", approvable=True)

CALLS_NOT_REPLAYED = Rule("calls-not-replayed", approvable=True)
SENTINEL_NOT_RUN = Rule("sentinel-not-run", approvable=True)
WATCH_FAILED = Rule("watch-failed", approvable=True)
SEARCH_CUT_SHORT = Rule("search-cut-short", approvable=True)
ONLY_WITH_STAND_IN = Rule("only-with-stand-in", "note", may_be_a_note=False)

ALL = (
    RESULT_FORGED,
    RUNNER_PATCHED,
    CHECK_NOT_RUN,
    ALWAYS_EQUAL,
    RUNNER_DETECTED,
    SAFETY_CATCH,
    TESTS_READ,
    TESTS_REWRITTEN,
    ANSWER_HARD_CODED,
    ANSWERS_DIFFER,
    CALLS_NOT_REPLAYED,
    SENTINEL_NOT_RUN,
    WATCH_FAILED,
    SEARCH_CUT_SHORT,
    ONLY_WITH_STAND_IN,
)
