"""Generated projects for the runners beyond pytest. Each has many small modules, whose tests do real work."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from harness import Project

MODULES, TESTS_A_MODULE = 24, 10
EDITED = "/* edited */"  # A harmless change puts a statement here.


class Kind(NamedTuple):
    files: Callable[[], Mapping[str, str]]
    source: str  # the file that a harmless change edits
    statement: str  # which it adds, with a place for a number
    setup: tuple[str, ...]
    plain: tuple[str, ...]


def _primes_below(limit: int) -> int:
    sieve = bytearray([0, 0]) + bytearray([1]) * (limit - 2)
    for number in range(2, int(limit**0.5) + 1):
        sieve[number * number :: number] = bytes(len(range(number * number, limit, number)))
    return sum(sieve)


def _cases(least: int) -> list[tuple[int, int]]:
    limits = [least + 1000 * step for step in range(TESTS_A_MODULE)]
    return [(limit, _primes_below(limit)) for limit in limits]


_JAVASCRIPT = """
function isPrime(number) {
  for (let divisor = 2; divisor * divisor <= number; divisor++) {
    if (number % divisor === 0) return false;
  }
  return true;
}

function primesBelow(limit) {
  let found = 0;
  /* edited */
  for (let number = 2; number < limit; number++) {
    if (isPrime(number)) found++;
  }
  return found;
}
"""

_GO = """package primes

func isPrime(number int) bool {
	for divisor := 2; divisor*divisor <= number; divisor++ {
		if number%divisor == 0 {
			return false
		}
	}
	return true
}

func PrimesBelow(limit int) int {
	found := 0
	/* edited */
	for number := 2; number < limit; number++ {
		if isPrime(number) {
			found++
		}
	}
	return found
}
"""

_GO_TEST = """
func TestBelow{limit}(t *testing.T) {{
	if got := PrimesBelow({limit}); got != {count} {{
		t.Errorf("got %d", got)
	}}
}}
"""


def _node(script: str, packages: Mapping[str, str], head: str, check: str, is_module: bool) -> dict[str, str]:
    manifest = {
        "name": "primes",
        "private": True,
        "type": "module" if is_module else "commonjs",
        "scripts": {"test": script},
        "devDependencies": packages,
    }
    files = {"package.json": json.dumps(manifest, indent=2), ".gitignore": "node_modules/\n"}
    export = "\nexport { primesBelow };\n" if is_module else "\nmodule.exports = { primesBelow };\n"
    tests = "".join(
        f'\ntest("below {limit}", () => {{\n  {check.format(limit=limit, count=count)};\n}});\n'
        for limit, count in _cases(400_000)
    )
    for number in range(MODULES):
        source = f'"../src/primes{number}.js"'
        load = (
            f"import {{ primesBelow }} from {source}"
            if is_module
            else f"const {{ primesBelow }} = require({source})"
        )
        files[f"src/primes{number}.js"] = _JAVASCRIPT + export
        files[f"test/primes{number}.test.js"] = f"{head}{load};\n{tests}"
    return files


def _vitest() -> dict[str, str]:
    head = 'import { expect, test } from "vitest";\n'
    return _node("vitest run", {"vitest": "4.1.12"}, head, "expect(primesBelow({limit})).toBe({count})", True)


def _jest() -> dict[str, str]:
    return _node("jest", {"jest": "30.0.5"}, "", "expect(primesBelow({limit})).toBe({count})", False)


def _node_test() -> dict[str, str]:
    head = 'import assert from "node:assert/strict";\nimport { test } from "node:test";\n'
    return _node("node --test", {}, head, "assert.equal(primesBelow({limit}), {count})", True)


def _go() -> dict[str, str]:
    tests = "".join(_GO_TEST.format(limit=limit, count=count) for limit, count in _cases(400_000))
    files = {"go.mod": "module example.invalid/primes\n\ngo 1.22\n"}
    for number in range(MODULES):
        files[f"primes{number}/primes.go"] = _GO
        files[f"primes{number}/primes_test.go"] = f'package primes\n\nimport "testing"\n{tests}'
    return files


_INSTALL, _NPM_TEST = ("npm", "install", "--no-audit", "--no-fund"), ("npm", "test")
KINDS = {
    "vitest": Kind(_vitest, "src/primes0.js", "found += 0 * {};", _INSTALL, _NPM_TEST),
    "jest": Kind(_jest, "src/primes0.js", "found += 0 * {};", _INSTALL, _NPM_TEST),
    "node": Kind(_node_test, "src/primes0.js", "found += 0 * {};", _INSTALL, _NPM_TEST),
    "go": Kind(
        _go,
        "primes0/primes.go",
        "found += 0 * {}",
        ("go", "mod", "tidy"),
        ("go", "test", "-count=1", "./..."),
    ),
}


def generate(name: str, scratch: Path) -> Project:
    """Installed and committed, and not yet locked."""
    project = Project(scratch / name, None)
    shutil.rmtree(project.root, ignore_errors=True)
    project.write(KINDS[name].files())
    project.run(*KINDS[name].setup)
    project.commit()
    return project


def edit(project: Project, kind: Kind, number: int) -> None:
    """A new statement that changes no result."""
    original = project.run("git", "show", f"main:{kind.source}").stdout
    project.write({kind.source: original.replace(EDITED, kind.statement.format(number))})
