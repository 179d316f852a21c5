# Save as .github/workflows/ohx-rerun.yml. It works once it is on the default branch.
# When an approval is given or taken back, it re-runs the pull request's own run of the workflow "ohx".
name: ohx rerun

on: # zizmor: ignore[dangerous-triggers] Nothing of the change is checked out, downloaded or run.
  workflow_run:
    workflows: [ohx review]
    types: [completed]
  issue_comment:
    types: [created, edited, deleted]

permissions: {}

jobs:
  rerun:
    name: ohx rerun
    if: >-
      (github.event.workflow_run && github.event.workflow_run.conclusion != 'skipped') ||
      (github.event.issue.pull_request && github.event.issue.state == 'open' &&
      (contains(github.event.comment.body, 'ohx approve') || contains(github.event.changes.body.from, 'ohx approve')))
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      actions: write # to cancel and re-run the gate
      pull-requests: read # the head of a pull request with a new comment
    steps:
      - uses: OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit
        with:
          mode: rerun
