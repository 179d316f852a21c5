# In place of ohx.yml, for a long suite. Make "ohx" a required check, and add ohx-baseline.yml:
# without a saved baseline, every shard first runs all of the base's tests.
# Add ohx-review.yml and ohx-rerun.yml, which re-run this when an approval is given or taken back.
# A pull request can edit this file: require code owners' review of .github/, or run it from a ruleset.
name: ohx

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # edited: the target branch may have changed
  merge_group:

permissions: {}

jobs:
  # The target branch may move during the run, so every job takes its commit from this one.
  base:
    name: ohx base
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      commit: ${{ steps.tip.outputs.commit }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.base.ref || github.event.merge_group.base_sha }}
          persist-credentials: false
      - id: tip
        run: echo "commit=$(git rev-parse HEAD)" >>"$GITHUB_OUTPUT"

  shard:
    name: ohx shard ${{ matrix.shard }}
    needs: base
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    permissions:
      contents: read
      pull-requests: read # reviews and comments that approve test changes
      actions: read # the base's saved baseline
    steps:
      # The base, never the change: ohx fetches that, and runs it only in the sandbox.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.base.outputs.commit || github.event.pull_request.base.ref || github.event.merge_group.base_sha }}
          fetch-depth: 0
          persist-credentials: false
      # ohx builds the environment from the project's own files. To use another, make .venv here.
      - uses: OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit
        with:
          base-commit: ${{ needs.base.outputs.commit }}
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          artifact: ohx-shard-${{ matrix.shard }}

  # Runs none of the change. It always runs, and fails unless every shard is there and the whole is READY.
  ohx:
    name: ohx
    needs: [base, shard]
    if: always()
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: read # reviews and comments that approve test changes
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.base.outputs.commit || github.event.pull_request.base.ref || github.event.merge_group.base_sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ohx-shard-*
          path: ${{ runner.temp }}/ohx-shards
      - uses: OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit
        with:
          mode: merge
          base-commit: ${{ needs.base.outputs.commit }}
