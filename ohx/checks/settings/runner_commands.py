"""Compare commands that start Vitest, Jest, node:test or `go test`."""

from collections.abc import Iterable

from ohx.checks.settings.common import covered, shown
from ohx.checks.settings.follow import ToolCall
from ohx.core.paths import is_below, join, parent
from ohx.formats.syntax.reader import language_of
from ohx.formats.values import flags, word_set

_VALUED = word_set("""
    --config -c --root -r --dir --project --projects --selectProjects -t --testNamePattern --reporter --reporters
    --outputFile --maxWorkers -w --pool --environment --env --testTimeout --retry --shard --exclude --mode
    --testPathPattern --testPathPatterns --testPathIgnorePatterns --test-name-pattern --test-skip-pattern
    --test-reporter --test-reporter-destination --import --require --loader --run-pattern --skip --tags --timeout
    --count --coverprofile --covermode --coverpkg --p --parallel --cpu --bench --shuffle --exec --list --ldflags
    --gcflags --vet --o --mod --overlay --benchtime --fuzz --fuzztime
""")
_HARMLESS = word_set("""
    --run --reporter --reporters --outputFile --maxWorkers -w --pool --testTimeout --silent --verbose --color
    --colors --no-color --ci --runInBand -i --bail --watch --no-watch --watchAll --no-cache --json --globals
    --coverage --typecheck --logHeapUsage --detectOpenHandles --no-file-parallelism --environment --env
    --coverageReporters --coverageDirectory --coverage.reporter --coverage.enabled --coverage.provider
    --test --test-reporter --test-reporter-destination --test-concurrency --test-timeout --no-warnings
    --enable-source-maps --experimental-test-coverage --experimental-strip-types --experimental-vm-modules
    --v --race --cover --coverprofile --covermode --coverpkg --timeout --count --p --parallel --cpu --bench
    --benchmem --benchtime --shuffle --failfast --mod --trimpath --fullpath
""")
# Without one of these, the command checks less.
_STRICT = word_set("--race --typecheck --ci --tags --config -c")
_FLOORS = word_set("--test-coverage-lines --test-coverage-branches --test-coverage-functions")
_VERBS = word_set("run watch dev")


def _parsed(call: ToolCall) -> tuple[set[tuple[str, str]], list[str]]:
    words = [word for word in call.arguments if word != "--"]
    if call.tool == "go test":  # Go spells its flags with one dash or two.
        words = ["--" + w.lstrip("-").removeprefix("test.") if w.startswith("-") else w for w in words]
        words = [w.replace("--run", "--run-pattern", 1) if w.startswith("--run") else w for w in words]
    pairs, operands = flags(words, _VALUED)
    return set(pairs), [word for word in operands if call.tool != "vitest" or word not in _VERBS]


def argument_fault(old: ToolCall, new: ToolCall, has_floor: bool) -> str:
    """Why the new flags may check less. One that is not known to be harmless counts."""
    was, now = _parsed(old)[0], _parsed(new)[0]
    floors = {flag: value for flag, value in was if flag in _FLOORS or "thresholds" in flag}

    def is_harmless(flag: str, value: str) -> bool:
        if flag in _FLOORS or "thresholds" in flag:
            return (
                value.isdigit()
                and floors.get(flag, "0").isdigit()
                and int(value) >= int(floors.get(flag, "0"))
            )
        is_off = (flag, value) == ("--count", "0") or (value == "false" and not flag.startswith("--watch"))
        return (flag in _HARMLESS or flag == "--tags") and not is_off

    if added := sorted(pair for pair in now - was if not is_harmless(*pair)):
        return f"{shown('='.join(filter(None, added[0])).replace('--run-pattern', '-run'))} may run or check less"
    strict = _STRICT | floors.keys() | ({"--coverage"} if has_floor else set())
    lost = {flag for flag, _ in was if flag in strict} - {flag for flag, _ in now}
    lost |= {flag for flag, _ in was - now if flag == "--tags"}
    return f"{shown(min(lost))} is gone" if lost else ""


def language_of_tool(tool: str) -> str:
    return "go" if tool.startswith("go") else "javascript"


def chosen_tests(call: ToolCall, paths: Iterable[str]) -> set[str]:
    """The test files that the command's operands select."""
    language = language_of_tool(call.tool)
    tests = {path for path in paths if language_of(path) == language and is_below(path, call.folder)}
    tests = {
        path
        for path in tests
        if path.endswith("_test.go") or (language != "go" and ("test" in path or "spec" in path))
    }
    operands = _parsed(call)[1]
    if any("$" in word for word in operands) or (not operands and language != "go"):
        return tests
    if language == "go":
        folders = [join(call.folder, word) for word in operands or ["."]]
        trees = [parent(folder) for folder in folders if folder.endswith("...")]
        return {
            path for path in tests if parent(path) in folders or any(is_below(path, tree) for tree in trees)
        }
    if call.tool == "node --test":
        return covered(tests, (join(call.folder, word) for word in operands))
    return {path for path in tests if any(word.removeprefix("./") in path for word in operands)}
