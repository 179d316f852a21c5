"""Settings, commands and comments of JavaScript and Go."""

import pytest

from tests.support.settings_pairs import judge

VITE, PACKAGE, CI = "web/vite.config.ts", "web/package.json", ".github/workflows/ci.yml"
JEST, SOURCE = "api/package.json", "web/src/add.ts"
FILES = {
    VITE: """import { defineConfig } from "vite";
export default defineConfig({ base: "/", resolve: { alias: { "@": "/src" } },
  test: { globals: true, coverage: { thresholds: { lines: 90 } } } });""",
    PACKAGE: '{"scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "4", "eslint": "9"}}',
    JEST: '{"scripts": {"test": "jest", "unit": "node --test"}, "jest": {"verbose": true}}',
    "api/a.test.js": "",
    "web/tsconfig.json": "{}",
    SOURCE: 'import big from "big";\nexport const add = 1;\n',
    "web/src/add.test.ts": "",
    "web/src/slow/sub.test.ts": "",
    "calc/add.go": "package calc\nvar A = 1\n",
    "calc/add_test.go": "",
    "calc/deep/add_test.go": "",
    ".golangci.yml": "",
    "Makefile": "test:\n\tgo test -race ./...\n",
    CI: "on: [pull_request]\njobs:\n  web:\n    steps:\n      - run: npm test\n        working-directory: web\n",
}
ON = "globals: true"
CASES = {
    "runner-settings": [
        (VITE, ON, "passWithNoTests: true", "passWithNoTests: false"),
        (VITE, ON, "retry: 2", "testTimeout: 9000"),
        (VITE, ON, "clearMocks: false", "clearMocks: true"),
        (VITE, ON, 'setupFiles: ["./s.ts"]', 'environment: "jsdom"'),
        (VITE, ON, 'include: ["src/*dd.test.ts"]', 'include: ["src/**/*.{test,spec}.ts"]'),
        (VITE, ON, 'exclude: ["**/slow/**"]', 'exclude: ["e2e/**"]'),
        (VITE, "90", "80", "95"),
        (VITE, '"@":', 'big: "/fake", "@":', '"~": "/lib", "@":'),
        (VITE, 'base: "/"', "plugins: [{ transform() {} }]", "plugins: [react()], server: { port: 1 }"),
        (VITE, 'base: "/"', "...more", "build: { ...more }"),
        (
            JEST,
            '"verbose": true',
            '"testPathIgnorePatterns": ["a.test"]',
            '"testPathIgnorePatterns": ["/dist/"]',
        ),
    ],
    "test-command": [
        (JEST, '"jest",', '"jest || true",', '"tsc && jest --ci",'),
        (JEST, '"jest",', '"echo ok", "old": "jest",', '"npm run all", "all": "jest",'),
        (JEST, '"jest",', '"jest -u",', '"jest --verbose",'),
        (JEST, "--test", "--test --test-only", "--test --test-reporter=spec"),
        ("Makefile", "./...", "./calc", "-v -count=1 ./calc/..."),
        ("Makefile", "-race", "-race -run TestAdd", "-race -timeout 5m"),
        ("Makefile", "-race", "", "-race -cover"),
    ],
    "ci-workflow": [
        (CI, "npm test", "npm test || true", "pnpm run test"),
        (CI, "npm test", "npm test -- slow", "npx vitest run"),
        (CI, "[pull_request]", "{pull_request: {paths: ['**.py']}}", "{pull_request: {paths: ['web/**']}}"),
    ],
    "suppression-added": [
        *(
            (SOURCE, "export", f"{comment}\nexport", f'"{comment}";\nexport')
            for comment in ("// @ts-ignore", "// @ts-nocheck", "/* eslint-disable */", "/* v8 ignore next */")
        ),
        ("calc/add.go", "= 1", "= 1 //nolint:all", "= 1 // It needs no nolint."),
    ],
}


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in CASES.items() for case in cases])
def test_a_loosening_needs_approval_and_its_look_alike_is_free(rule, case):
    path, old, *edits = case
    judge(rule, FILES, *({path: FILES[path].replace(old, new)} for new in edits))


def test_a_new_file_that_takes_over_is_compared_with_the_settings_that_it_hides():
    path = "web/vitest.config.ts"
    judge("runner-settings", FILES, {path: "export default {}"}, {path: FILES[VITE]})
