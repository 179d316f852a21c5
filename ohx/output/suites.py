"""Name the suites of a contract that has several, and those that cannot run."""

import shlex
from collections.abc import Iterator

from ohx.core.contract import Agreement
from ohx.core.toolchains import Toolchain
from ohx.formats.escape import line
from ohx.output.wording import count


def toolchain_in_words(toolchain: Toolchain) -> str:
    return f"{toolchain.need.toolchain.capitalize()} {toolchain.version}, from {toolchain.origin}"


def has_pytest(contract: Agreement) -> bool:
    return any(key.partition(":")[0] == "pytest" for key in contract.baselines)


def suite_lines(contract: Agreement) -> Iterator[str]:
    for key, baseline in contract.baselines.items():
        if (suite := baseline.suite) and baseline.test_files():
            how = [
                f"in {suite.asked.folder}" * bool(suite.asked.folder),
                f"with {shlex.join(suite.asked.args)}" * bool(suite.asked.args),
                suite.origin,
            ]
            title = f"Suite {suite.name}" if suite.name else "Main suite"
            tests = count(len(baseline.protected()), "test")
            yield "  " + line(f"{title}: {', '.join(filter(None, [tests, *how]))}.", 300)
        elif not suite and (not has_pytest(contract) or len(contract.baselines) > 1):
            yield "  " + line(f"Suite {key}: {count(len(baseline.protected()), 'test')}.", 300)
    for tools in dict.fromkeys(map(toolchain_in_words, contract.terms.toolchains)):
        yield f"  {line(tools, 300)}."
    for idle in contract.inventory.idle_suites:
        yield f"Warning: {line(idle.in_words, 600)} Once it can run, `ohx accept` protects it."
    for text in contract.inventory.left_out:
        yield f"Warning: {line(text, 600)}"
