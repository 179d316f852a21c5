# Save as .github/workflows/ohx-review.yml. It only starts ohx-rerun.yml,
# since the token for a review of a fork's pull request cannot re-run anything.
name: ohx review

on:
  pull_request_review:
    types: [submitted, edited, dismissed]

permissions: {}

jobs:
  review:
    name: ohx review
    # Other reviews neither give an approval nor take one back.
    if: >-
      github.event.pull_request.state == 'open' &&
      (github.event.action != 'submitted' ||
      github.event.review.state == 'changes_requested' ||
      contains(github.event.review.body, 'ohx approve') ||
      contains(github.event.review.body, github.event.pull_request.head.sha))
    runs-on: ubuntu-24.04
    steps:
      - run: echo 'The workflow "ohx rerun" follows.'
