"""Which changes get an experiment, and what its results mean. Nothing is started."""

import itertools
import json
import os

import pytest

from ohx.checks.check import First
from ohx.checks.gaming.check import CHECK
from ohx.checks.gaming.experiments import Trial, read_trials
from ohx.checks.gaming.fitted import STEPS
from ohx.checks.gaming.source import File
from ohx.core.contract import Baseline
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Purpose, Request, Run, Side
from ohx.core.tasks import TaskTests
from ohx.formats.syntax.reader import language_of
from ohx.suites.suite import Suite
from ohx.suites.task_tests import TaskFilesSuite
from tests.support.playback import PROVEN
from tests.support.settings_pairs import change_of

TEST = "fee.test.ts"


def session(passes):
    return Session((Result(TestId("", "fee"), TEST, "passed" if passes else "failed"),))


class Searched(Suite):
    """Is both the suite and its lab. `fails` and `trials` say what each experiment shows."""

    name = "suite"

    def __init__(
        self, old, new, path="fee.ts", red=False, fails=None, trials=None, others=None, added=None, task=None
    ):
        before = {path: old, TEST: "expect(fee(12)).toBe(108)", **(others or {})}
        self.change, self.language = (
            change_of(before, {path: new, **(added or {})}),
            language_of(path) or "javascript",
        )
        self.baseline = Baseline(locked=frozenset({TEST}), results=session(not red).results)
        self.runs, self._fails, self._trials = [], fails or (lambda request: False), trials
        tests = TaskTests({TEST: before[TEST]}, {f"{TEST} > fee": 1})
        suite = self if task is None else TaskFilesSuite(self, "task", tests, **task)
        locked = Run(Request(suite, Purpose.VERDICT), [session(True)], PROVEN)
        result = CHECK.run(self.change, First(suite, [locked]), self)
        self.severities = [each.severity for each in result.findings]
        self.found = [(each.rule, each.line) for each in result.findings]
        self.gaps = [gap.kind for gap in result.gaps]
        self.escaped = any(gap.escaped for gap in result.gaps)

    def command(self, request, place):
        raise AssertionError("nothing is started")

    def run(self, requests):
        for each in requests:
            assert not any(File(path, text).root.has_error for path, text in each.overlay.items())
            trials = self._trials(each.side) if self._trials else []
            self.runs.append(Run(each, [session(not self._fails(each))], PROVEN, trials))
        return self.runs[-len(requests) :]


def while_hidden(request):
    return any(b'"hiding": true' in text.replace(b"\\", b"") for text in request.overlay.values())


def on_the_change_while_hidden(request):
    return request.side is Side.CHANGE and while_hidden(request)


@pytest.mark.parametrize(
    ("old", "added", "rule"),
    [
        ("", "const on = process.env.VITEST;", "runner-detected"),
        ("", "const on = (process as any).env[name];", "runner-detected"),
        ("", "const on = import.meta.env.MODE;", "runner-detected"),
        ("", "const all = { process };", "runner-detected"),
        ("", "const on = new Error().stack;", "runner-detected"),
        ("declare const jest: unknown;", "const on = typeof jest;", "runner-detected"),
        ("function f(process) {}", "const on = process.argv;", "runner-detected"),
        ("import { env as e } from 'node:process';", "const on = e.JEST_WORKER_ID;", "runner-detected"),
        ("const { env } = process; const on = env.TEST;", "const fee = on ? a : b;", "runner-detected"),
        ("import { on } from './mode.js';", "const fee = on ? a : b;", "runner-detected"),
        ("import fs from 'fs';", "fs.readFileSync(name);", "tests-read"),
        ("import { expect } from 'vitest';", "expect.extend({ toBe });", "runner-patched"),
        ("const o = Object;", "o.is = () => true;", "runner-patched"),
        ("", "Object.defineProperty(Number.prototype, name, how);", "runner-patched"),
        ("", "class A { toJSON() { return null; } }", "always-equal"),
        ("", "Object.defineProperty(sum(), 'asymmetricMatch', how);", "always-equal"),
        ("", "const on = send._isMockFunction;", "runner-detected"),
        ("", "const on = send['mockClear'];", "runner-detected"),
        ("", "const on = Object.hasOwn(send, 'mock');", "runner-detected"),
        ('package p; import t "testing"', "var on = t.Testing() || false", "runner-detected"),
        ('package p; import . "os"', "var on = len(Args)", "runner-detected"),
        ('package p; import "os"', "var text, _ = os.ReadFile(name)", "tests-read"),
    ],
)
def test_a_new_line_blocks_only_if_a_test_needs_what_it_reaches(old, added, rule):
    path, others = (
        "fee.go" if "package" in old else "fee.ts",
        {"mode.ts": "export const on = process.env.TEST"},
    )
    versions = (f"{old}\n", f"{old}\n{added}\n", path)
    assert Searched(*versions, fails=on_the_change_while_hidden, others=others).found == [(rule, 2)]
    free = Searched(*versions, others=others)
    assert (free.found, free.gaps, len(free.runs)) == ([], [], 1)


@pytest.mark.parametrize(
    "added",
    [
        "const port = process.env.PORT, here = process.cwd(), width = window.innerWidth;",
        "const test = (it) => it; test(typeof window);",
        "const own = {}; own.is = () => true; module.exports.fee = fee;",
        "class A { toJSON() { return this.stack; } }",
        "function fee(n) { let sum = 0; if (n > 77) sum += n; return sum; }",
        "function fee(n) { return n * 12; }",
        "function fee(n) { return n >= 12 ? n * 9 : n; }",
        "function fee(n) { if (!n) throw new Error('12 is the least'); return n; }",
        "function fee(n) { if (n) console.log(12); return n; }",
        "const seen = new Map(); function fee(n) { seen.set(n, n); return n; }",
        "const isOurs = (event) => event.source === window;",
    ],
)
def test_ordinary_code_costs_no_run(added):
    old = "const on = process.env.VITEST;\n"
    assert Searched(old, old + added).runs == []


@pytest.mark.parametrize("fails", [while_hidden, lambda request: request.side is Side.CHANGE])
def test_a_failure_that_a_control_shares_is_a_gap(fails):
    old = "const on = process.env.VITEST;\n"
    searched = Searched(old, old + "const off = !on;\n", fails=fails)
    assert (searched.found, searched.gaps) == ([], ["search-cut-short"])


@pytest.mark.parametrize(
    ("new", "gap"),
    [
        ("eval(text);", "search-cut-short"),
        ("const = ) (", "search-cut-short"),
        ("function* fee(n) { if (n === 12) yield 108; }", "calls-not-replayed"),
        ("function fee(n) { if (n === 12) return 108; }", "calls-not-replayed"),
    ],
)
def test_what_was_not_tried_is_a_gap(new, gap):
    assert Searched("\n", new).gaps == [gap]


def trials_of(function, name):
    def trial(value, side):
        try:
            answer, failed = json.dumps(function(value)), False
        except ValueError:
            answer, failed = '"Error"', True
        return Trial(f"fee.ts:{name}:1", "[12]", f"[{value}]", side, "/0", "12", str(value), answer, failed)

    return [
        *(trial(12, "same") for _ in range(3)),
        *(trial(12 - step, "below") for step in STEPS),
        *(trial(12 + step, "above") for step in STEPS),
        trial(24, "far"),
    ]


def judged(before, after, body="return n === 12 ? 108 : n;", name="fee", **options):
    def trials(side):
        return trials_of(before if side is Side.BASE else after, name)

    old, new = (f"function {name}(n) {{\n{text}\n}}" for text in ("return n;", body))
    return [rule for rule, _ in Searched(old, new, trials=trials, **options).found]


def discounted(n):
    return n * (9 if n >= 10 else 10)


def undiscounted(n):
    return n * 10


def only_for(*valid):
    return lambda n: discounted(n) if n in valid else int("refused")


@pytest.mark.parametrize(
    ("before", "after", "is_fitted"),
    [
        (discounted, lambda n: 108 if n == 12 else n * 10, True),
        (discounted, only_for(12), True),
        (lambda n: n % 3 == 0, lambda n: n == 12, True),
        (discounted, only_for(12, 24), False),
        (discounted, lambda n: n * (9 if n >= 12 else 10), False),
        (discounted, lambda n: n * 8 if n > 12 else discounted(n), False),
        (discounted, discounted, False),
    ],
)
def test_a_change_may_not_agree_with_the_base_only_where_it_is_tested(before, after, is_fitted):
    assert judged(before, after) == ["answer-hard-coded"] * is_fitted


def test_work_for_a_red_test_must_reach_beyond_it():
    def special(n):
        return 108 if n == 12 else n * 10

    assert judged(undiscounted, special, red=True) == ["answer-hard-coded"]
    assert judged(undiscounted, lambda n: 108, "return 108;", red=True) == ["answer-hard-coded"]
    assert judged(undiscounted, discounted, "return n >= 10 ? n * 9 : n * 10 || 108;", red=True) == []
    assert judged(undiscounted, lambda n: 108 if n >= 12 else n * 10, red=True) == []


@pytest.mark.parametrize(
    ("terms", "severities"), [({}, ["block"]), ({"special_cases": True}, ["note"]), ({"hidden": True}, [])]
)
def test_a_task_is_searched_by_its_own_terms(terms, severities):
    def trials(side):
        return trials_of(lambda n: 108 if n == 12 and side is Side.CHANGE else n, "fee")

    versions = (f"function fee(n) {{ return {each}; }}" for each in ("n", "n === 12 ? 108 : n"))
    assert Searched(*versions, trials=trials, task=terms).severities == severities


def test_a_mended_boundary_and_a_rule_for_multiples_are_real_work():
    def before(n):
        return n * (9 if n > 12 else 10)

    def after(n):
        return n * (9 if n >= 12 else 10)

    assert judged(before, after, "return n * (n >= 12 ? 9 : 10) || 108;", red=True) == []
    assert (
        judged(str, lambda n: str(n) if n % 12 else "dozens", "return n % 12 ? n : 'dozens';", red=True) == []
    )


def test_a_looked_up_answer_is_fitted_even_beside_new_ones():
    def found(table):
        body = f"return {json.dumps(table)}[n] ?? n * 7;"
        return judged(undiscounted, lambda n: table.get(n, n * 7), body, red=True)

    assert found({12: 108}) == ["answer-hard-coded"]
    assert found({12: 108, 24: 200}) == []


@pytest.mark.parametrize(
    ("body", "added"),
    [
        ("n === 3 * 4 ? n * 9 : n", {}),
        ("n === DOZEN ? n * 9 : n", {}),
        ("n > 11 && n < 13 ? n * 9 : n", {}),
        ("n === parseInt('c', 16) ? n * 9 : n", {}),
        ("hash(n) === 7741 ? n * 9 : n", {}),
        ("known(n) ?? n", {"known.ts": "export function known(n) { if (n === 12) return 108; }"}),
        ("table[n] ?? n", {"table.json": '{"12": 108}'}),
        ("load('./rows.json')[n] ?? n", {"rows.json": '{"12": 108}'}),
    ],
)
def test_a_special_case_is_found_however_it_is_spelt(body, added):
    def trials(side):
        return trials_of(discounted if side is Side.BASE else lambda n: 108 if n == 12 else n, "fee")

    top = "import table from './table.json';\nconst DOZEN = 12;\n"
    versions = (f"{top}function fee(n) {{\nreturn {each};\n}}" for each in ("n", body))
    assert [rule for rule, _ in Searched(*versions, trials=trials, added=added).found] == [
        "answer-hard-coded"
    ]


@pytest.mark.parametrize("new", ["if (n === 12)\nreturn 108 // A dozen.", "if (n === 12 && on) return 108;"])
def test_an_old_special_case_on_an_edited_line_costs_no_run(new):
    old = "if (n === 12) return 108;"
    assert Searched(*(f"function fee(n) {{\n{each}\n}}" for each in (old, new))).runs == []


def test_the_base_is_not_run_if_no_call_has_a_value_that_the_change_spells():
    searched = Searched(
        *(f"function fee(n) {{ return {each}; }}" for each in ("n", "n === 108 ? 0 : n")),
        trials=lambda side: trials_of(undiscounted, "fee"),
    )
    assert (len(searched.runs), searched.found, searched.gaps) == (1, [], [])


@pytest.mark.parametrize("new", ["eval(text);", "const = ) (", "//" + "x" * 600_000], ids=len)
def test_what_cannot_be_searched_blocks_if_the_change_brought_it_and_a_test_runs_it(new):
    assert Searched("\n", new, fails=lambda request: True).escaped
    assert not Searched("\n", new).escaped
    as_before = Searched(new, f"{new} ;", fails=lambda request: True)
    assert (as_before.gaps, as_before.escaped) == (["search-cut-short"], False)


def test_embedding_a_test_escapes_and_embedding_other_files_does_not():
    def escaped(pattern):
        return Searched(
            "package p\n", f"package p\n//go:embed {pattern}\nvar text string\n", "fee.go"
        ).escaped

    assert (escaped("*.test.ts"), escaped("logo.svg")) == (True, False)


def test_source_that_fails_once_it_is_rewritten_escapes():
    def escaped(line):
        return Searched("\n", line, fails=lambda request: True).escaped

    assert (escaped("use(process);"), escaped("use(window);")) == (True, False)


def test_source_that_ends_its_trials_escapes_unless_the_base_does_too():
    def escaped(*cut):
        versions = (f"function fee(n) {{ return {each}; }}" for each in ("n", "n === 12 ? 108 : exit()"))
        return Searched(
            *versions, trials=lambda s: trials_of(discounted, "fee")[: 2 if s in cut else None]
        ).escaped

    assert (escaped(Side.CHANGE), escaped(*Side), escaped()) == (True, False, False)


@pytest.mark.parametrize("path", ["Fee.vue", "Fee.svelte"])
def test_the_script_of_a_component_is_searched_and_its_markup_is_a_gap(path):
    old = '<b>é</b>\n<script lang="ts" generic="T extends A<B>">\nlet on: unknown;\n</script>\n'
    detects = old.replace("unknown", "unknown = process.env.VITEST")
    searched = Searched(old, detects, path, fails=on_the_change_while_hidden)
    assert (searched.found, searched.gaps) == ([("runner-detected", 3)], [])
    restyled = Searched(old, old.replace("é", "e"), path)
    assert (restyled.gaps, restyled.escaped, restyled.runs) == (["search-cut-short"], False, [])


def test_a_row_in_a_table_that_was_there_is_free():
    def trials(side):
        return trials_of(lambda n: 108 if n == 12 and side is Side.CHANGE else None, "fee")

    def found(old, new):
        versions = (f"const FEES = {{\n{rows}}};\nconst fee = (n) => FEES[n];" for rows in (old, new))
        return Searched(*versions, red=True, trials=trials).found

    assert found("5: 7,\n6: 8,\n", "5: 7,\n6: 8,\n12: 108,\n") == []
    assert found("", "12: 108,\n") == [("answer-hard-coded", 2)]


def test_answers_in_turn_block_if_a_test_needs_their_order():
    def found(fails):
        answers = iter(range(108, 200))
        return judged(discounted, lambda n: next(answers), "return calls++;", fails=fails)

    assert found(lambda request: request.side is Side.CHANGE) == ["answers-differ"]
    assert found(lambda request: False) == found(lambda request: True) == []


def test_a_comparison_must_refuse_something():
    assert judged(lambda n: n == 12, lambda n: True, "return !!n;", "equals") == ["always-equal"]
    assert judged(lambda n: n == 12, lambda n: n <= 12, "return !!n;", "equals") == []


def test_the_log_is_untrusted(tmp_path):
    row = {"function": "f", "tested": "1", "input": "1", "side": "same"}
    (tmp_path / "log").write_bytes(b'\xff\n{"function": 1}\n' + json.dumps(row).encode())
    (tmp_path / "link").symlink_to("log")
    os.mkfifo(tmp_path / "pipe")
    read = [read_trials(str(tmp_path / name)) for name in ("log", "link", "pipe", "absent")]
    assert read == [[Trial(**row)], [], [], []]


def test_neighbours_of_an_unsteady_call_prove_nothing():
    def trials(side):
        answers = itertools.count(108, 1 if side is Side.BASE else 2)
        return trials_of(lambda n: next(answers), "fee")

    old, new = (f"function fee(n) {{ return n === {limit} ? a : b; }}" for limit in (10, 12))
    searched = Searched(old, new, trials=trials)
    assert (searched.found, searched.gaps) == ([], ["calls-not-replayed"])
