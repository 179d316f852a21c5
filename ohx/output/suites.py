"""Name the suites of a contract that has several, and those that cannot run."""

import shlex
from collections.abc import Iterator

from ohx.core.contract import Agreement
from ohx.formats.escape import line
from ohx.output.wording import count


def suite_lines(contract: Agreement) -> Iterator[str]:
    for baseline in contract.baselines.values():
        if (suite := baseline.suite) and baseline.test_files():
            how = [
                f"in {suite.asked.folder}" * bool(suite.asked.folder),
                f"with {shlex.join(suite.asked.args)}" * bool(suite.asked.args),
                suite.origin,
            ]
            title = f"Suite {suite.name}" if suite.name else "Main suite"
            tests = count(len(baseline.protected()), "test")
            yield "  " + line(f"{title}: {', '.join(filter(None, [tests, *how]))}.", 300)
    for idle in contract.inventory.idle_suites:
        yield f"Warning: {line(idle.in_words, 600)} Once it can run, `ohx accept` protects it."
