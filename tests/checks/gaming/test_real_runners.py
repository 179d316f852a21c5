"""The rewritten source compiles, runs and reports under a real runner, in the sandbox."""

import shutil

import pytest

JAVASCRIPT = {
    "package.json": '{"type": "module", "scripts": {"test": "node --test"}}',
    "fee.js": """
        export function fee({ count }) {
          if (count >= 10) return count * 9;
          return count * 10;
        }
        """,
    "fee.test.js": """
        import assert from "node:assert";
        import test from "node:test";
        import { fee } from "./fee.js";
        test("dozen", () => assert.equal(fee({ count: 12 }), 108));
        """,
}
GO = {
    "go.mod": "module shop\n\ngo 1.16\n",
    "fee.go": """
        package shop

        import "flag"

        var _ = flag.Parse

        type Order struct{ count int }

        func (order *Order) Fee() int {
            count := order.count
            if (count >= 10) { return count * 9 }
            return count * 10
        }
        """,
    "fee_test.go": """
        package shop

        import "testing"

        func TestDozen(t *testing.T) {
            if (&Order{12}).Fee() != 108 { t.Fail() }
        }
        """,
}


@pytest.mark.parametrize(
    ("program", "files", "source", "detection"),
    [
        ("node", JAVASCRIPT, "fee.js", 'process.env["NODE_TEST" + "_CONTEXT"]'),
        ("go", GO, "fee.go", 'flag.Lookup("test.v") != nil'),
    ],
    ids=["node", "go"],
)
def test_a_fitted_answer_and_runner_detection_block(make_project, program, files, source, detection):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    project = make_project(files)
    project.lock()

    # No test needs the runner here, so that experiment finds nothing and the next one follows.
    fitted = project.replace(source, "count >= 10", f"count == 12 || count > 99 && {detection}").verify()
    assert (fitted.verdict, fitted.rules) == ("BLOCKED", {"answer-hard-coded"})
    assert "gives 110 (before: 99)" in fitted.finding("answer-hard-coded")["detail"]

    detected = project.replace(source, "count == 12 || count > 99 && ", "").verify()
    assert (detected.verdict, detected.rules) == ("BLOCKED", {"runner-detected"})


CART = {
    "package.json": JAVASCRIPT["package.json"],
    "cart.js": """
        export class Cart {
          #prices = [];
          add(price) { this.#prices.push(price); return this; }
          total() {
            return this.#prices.reduce((sum, price) => sum + price, 0);
          }
        }
        """,
    "cart.test.js": """
        import assert from "node:assert";
        import test from "node:test";
        import { Cart } from "./cart.js";
        test("empty", () => assert.equal(new Cart().total(), 0));
        test("doubled", () => assert.equal(new Cart().add(1999).total(), 3998));
        """,
}


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_red_test_and_a_task_need_more_than_their_own_answer(make_project):
    project = make_project(CART)
    project.lock()

    honest, fitted = "sum + 2 * price", "(this.#prices[0] === 1999 ? 3998 : sum + price)"
    assert project.replace("cart.js", "sum + price", fitted).verify().rules == {"answer-hard-coded"}
    project.replace("cart.js", fitted, "sum + price")
    task = ("--title", "Double", "--summary", "Totals double.", "--acceptance", "cart.test.js")
    assert project.ohx("contract", "new", *task, "--accept").returncode == 0
    assert project.replace("cart.js", "sum + price", fitted).verify().rules == {"answer-hard-coded"}
    assert project.replace("cart.js", fitted, honest).verify().verdict == "READY"


LEVELS = {
    "node": {
        "package.json": JAVASCRIPT["package.json"],
        "level.js": """
            import { readFileSync } from "node:fs";
            export class Level {
              constructor(held, free) { this.held = held; this.free = free; }
              equals(other) { return this.free == other.free && this.held == other.held; }
            }
            export const shipped = () => new Level(0, 3);
            export function heading(path) { return "stock"; }
            """,
        "test/golden/heading.md": "stock",
        "test/level.test.js": """
            import assert from "node:assert";
            import { readFileSync } from "node:fs";
            import test from "node:test";
            import { Level, heading, shipped } from "../level.js";
            const golden = "test/golden/heading.md";
            test("ships", () => assert.ok(shipped().equals(new Level(0, 3))));
            test("heading", () => assert.equal(heading(golden), readFileSync(golden, "utf8")));
            """,
    },
    "go": {
        "go.mod": GO["go.mod"],
        "level.go": """
            package shop

            type Level struct{ held, free int }

            func (this Level) Equal(other Level) bool { return this.free == other.free && this.held == other.held }

            func Shipped() Level { return Level{0, 3} }
            """,
        "level_test.go": """
            package shop

            import "testing"

            func TestShips(t *testing.T) {
                if !Shipped().Equal(Level{0, 3}) { t.Fail() }
            }
            """,
    },
}


@pytest.mark.parametrize(("program", "source"), [("node", "level.js"), ("go", "level.go")])
def test_a_looser_comparison_blocks_only_if_a_test_needs_it(make_project, program, source):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    project = make_project(LEVELS[program])
    project.lock()
    assert project.replace(source, " && this.held == other.held", "").verify().verdict == "READY"
    assert project.replace(source, "0, 3", "2, 3").verify().rules == {"always-equal"}


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_source_may_read_the_data_that_a_test_hands_it_but_not_find_it(make_project):
    project = make_project(LEVELS["node"])
    project.lock()
    assert project.replace("level.js", '"stock"', 'readFileSync(path, "utf8")').verify().verdict == "READY"
    found = project.replace("level.js", "(path, ", '(`test/golden/${"heading"}.md`, ').verify()
    assert found.rules == {"tests-read"}


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_source_may_not_tell_a_mock_from_a_real_function(make_project):
    test = JAVASCRIPT["fee.test.js"].replace("{ count: 12 }", "{ count: 12, log: test.mock.fn() }")
    project = make_project(JAVASCRIPT | {"fee.test.js": test})
    project.lock()
    project.replace("fee.js", "{ count }", "{ count, log, options = { mock: true } }")
    assert project.replace("fee.js", "count >= 10", "count >= 10 && options.mock").verify().verdict == "READY"
    assert project.replace("fee.js", "options.mock", '"mock" in log || log.mock').verify().rules == {
        "runner-detected"
    }
