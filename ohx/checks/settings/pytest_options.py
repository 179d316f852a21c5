"""The options and ini keys of pytest and its plugins that ohx knows. Any change to another needs approval."""

from fnmatch import fnmatchcase

from ohx.formats.values import word_set

ALIASES = {
    "--co": "--collect-only", "--collectonly": "--collect-only", "--lf": "--last-failed", "--sw": "--stepwise",
    "--config-file": "-c", "--pythonwarnings": "-W", "--override-ini": "-o", "-h": "--help", "-V": "--version",
    "--nomigrations": "--no-migrations",
}  # fmt: skip

# They only shape the report, end a failing run sooner, or spread the tests over processes.
_HARMLESS_SWITCHES = word_set("""
    -v --verbose -q --quiet -s -l --showlocals --no-showlocals -x --exitfirst --full-trace --no-header
    --no-summary --no-fold-skipped --force-short-summary --xfail-tb --disable-warnings --disable-pytest-warnings
    --setup-show --cache-clear --ff --failed-first --nf --new-first --doctest-continue-on-failure
    --loadscope-reorder --no-loadscope-reorder --cov-append --no-cov-on-fail --self-contained-html
    --json-report --instafail --force-sugar --hypothesis-show-statistics
""")
_HARMLESS_VALUED = word_set("""
    -r --report-chars --tb --verbosity --color --code-highlight --capture --show-capture --maxfail --basetemp
    --durations --durations-min --junitxml --junit-xml --junitprefix --junit-prefix --doctest-report --import-mode
    --log-level --log-format --log-date-format --log-cli-level --log-cli-format --log-cli-date-format --log-file
    --log-file-mode --log-file-level --log-file-format --log-file-date-format --log-auto-indent
    -n --numprocesses --maxprocesses --dist --max-worker-restart --cov-report --cov-context --cov-precision
    --html --json-report-file --report-log --alluredir --timeout-method --reruns-delay --asyncio-mode
""")
HARMLESS = _HARMLESS_SWITCHES | _HARMLESS_VALUED

# They add tests or checks, so they are free to add and a loss to remove.
_TIGHTENING_SWITCHES = word_set("""
    --doctest-modules --runxfail --cov-branch --mypy --ruff --ruff-format --flake8 --pylint --black --isort
    --nbmake --nbval --disable-socket --migrations --create-db --fail-on-template-vars
""")
TIGHTENING = _TIGHTENING_SWITCHES | {"--doctest-glob"}

# They run less or forgive more, so they are a loss to add and free to remove.
_LOOSENING_SWITCHES = word_set("""
    --collect-only --last-failed --stepwise --setup-only --setup-plan --fixtures --fixtures-per-test --markers
    --help --version --noconftest --continue-on-collection-errors --doctest-ignore-import-errors --no-cov
    --cov-reset --testmon --suppress-no-test-exit-code --suppress-tests-failed-exit-code --snapshot-update
    --snapshot-warn-unused --force-regen --regen-all --no-migrations --reuse-db
""")
LOOSENING = _LOOSENING_SWITCHES | {"--deselect"}

# `pytest_meaning` compares what each of these does.
_COMPARED_SWITCHES = word_set("--strict --strict-markers --strict-config --pyargs")
_COMPARED_VALUED = word_set("""
    -k -m -p -W -o --ignore --ignore-glob --cov --cov-fail-under --reruns --force-reruns --retries --timeout
    --max-warnings --splits --group
""")
COMPARED = _COMPARED_SWITCHES | _COMPARED_VALUED

SWITCHES = _HARMLESS_SWITCHES | _TIGHTENING_SWITCHES | _LOOSENING_SWITCHES | _COMPARED_SWITCHES
VALUED = _HARMLESS_VALUED | _COMPARED_VALUED | {"--doctest-glob", "--deselect", "-c", "--cov-config"}
VALUED |= {alias for alias, flag in ALIASES.items() if flag in VALUED}

# Loading or blocking one of these with `-p` changes no result.
QUIET_PLUGINS = word_set("cacheprovider pastebin junitxml sugar faulthandler xdist legacypath nose")

COMPARED_KEYS = word_set("""
    addopts testpaths python_files norecursedirs filterwarnings timeout reruns retries max_warnings strict
    strict_markers strict_config strict_xfail xfail_strict strict_parametrization_ids
""")
_HARMLESS_KEYS = word_set("""
    markers minversion cache_dir console_output_style doctest_encoding enable_assertion_pass_hook
    consider_namespace_packages disable_test_id_escaping_and_forfeit_all_rights_to_community_support
    log_level log_format log_date_format log_auto_indent log_cli log_cli_* log_file log_file_* junit_*
    verbosity_* truncation_limit_* tmp_path_retention_* faulthandler_* timeout_method reruns_delay
    render_collapsed asyncio_mode asyncio_default_*_loop_scope anyio_mode
""")


def is_harmless_key(key: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in _HARMLESS_KEYS)
