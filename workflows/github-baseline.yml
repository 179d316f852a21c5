# Optional. Save as .github/workflows/ohx-baseline.yml: pull requests then reuse their base's baseline.
name: ohx baseline

on:
  push:
    branches: [main]

permissions: {}

jobs:
  baseline:
    name: ohx baseline
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      # Make the same environment here as in ohx.yml.
      - uses: OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit
        with:
          mode: baseline
