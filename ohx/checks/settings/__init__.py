"""Rules on configuration. Each compares what the settings mean, before and after, wherever they live."""

from ohx.checks.settings import (
    checker_settings,
    ci_workflow,
    code_owners,
    coverage_settings,
    ohx_settings,
    pytest_settings,
    suppression_added,
    test_command,
)

RULES = (
    pytest_settings.RULE,
    coverage_settings.RULE,
    checker_settings.RULE,
    test_command.RULE,
    ci_workflow.RULE,
    code_owners.RULE,
    ohx_settings.RULE,
    suppression_added.RULE,
)
