"""Rules on configuration. Each compares what the settings mean, before and after, wherever they live."""

from ohx.checks.settings import (
    checker_settings,
    ci_workflow,
    code_owners,
    coverage_settings,
    ohx_settings,
    pytest_settings,
    runner_lenient,
    runner_settings,
    suppression_added,
    test_command,
)

CHECKS = (
    pytest_settings.CHECK,
    runner_settings.CHECK,
    coverage_settings.CHECK,
    checker_settings.CHECK,
    test_command.CHECK,
    runner_lenient.CHECK,
    ci_workflow.CHECK,
    code_owners.CHECK,
    ohx_settings.CHECK,
    suppression_added.CHECK,
)
