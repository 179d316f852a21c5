# Save as .github/workflows/ohx.yml, and make "ohx" a required check.
# Add ohx-review.yml and ohx-rerun.yml, which re-run this when an approval is given or taken back.
# A pull request can edit this file: require code owners' review of .github/, or run it from a ruleset.
name: ohx

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # edited: the target branch may have changed
  merge_group:

permissions: {}

jobs:
  gate:
    name: ohx gate
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: read # reviews and comments that approve test changes
      actions: read # the base's saved baseline
    outputs:
      verdict: ${{ steps.ohx.outputs.verdict }}
      report-only: ${{ steps.ohx.outputs.report-only }}
    steps:
      # The base, never the change: ohx fetches that, and runs it only in the sandbox.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.base.ref || github.event.merge_group.base_sha }}
          fetch-depth: 0
          persist-credentials: false
      # ohx builds the environment from the project's own files. To use another, make .venv here.
      - id: ohx
        uses: OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit

  # GitHub counts a skipped job as a pass, so the required check always runs, and wants the verdict.
  ohx:
    name: ohx
    needs: gate
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - env:
          RESULT: ${{ needs.gate.result }}
          VERDICT: ${{ needs.gate.outputs.verdict }}
          REPORT_ONLY: ${{ needs.gate.outputs.report-only }}
        run: |
          echo "The gate's job: $RESULT. Its verdict: ${VERDICT:-none}."
          if [ "$RESULT:$REPORT_ONLY" = success:true ]; then
            echo "Report only: this check enforces nothing."
            exit 0
          fi
          test "$RESULT:$VERDICT" = success:READY

  # Checks nothing out, and runs none of the change. A fork's pull request is given no signing identity.
  # A private repository can attest only on Enterprise Cloud. There, set the variable OHX_ATTEST to true.
  attest:
    name: ohx attest
    needs: gate
    if: >-
      needs.gate.outputs.verdict == 'READY' && needs.gate.outputs.report-only != 'true' &&
      ((github.server_url == 'https://github.com' && !github.event.repository.private) || vars.OHX_ATTEST == 'true') &&
      (github.event_name == 'merge_group' ||
      (github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]'))
    runs-on: ubuntu-24.04
    permissions:
      id-token: write # the identity that signs
      attestations: write # to store the attestation
      artifact-metadata: write # its storage record
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ohx-evidence
          path: evidence
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-path: evidence/*
