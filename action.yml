name: ohx
description: Judge a pull request's merge against the tests of its base, in a sandbox.

inputs:
  folder:
    description: The project's folder, in a checkout of the base with its whole history.
    default: .
  mode:
    description: >-
      "gate" judges the change. "baseline", on a push, saves what later gates reuse. "merge" judges by the shards.
      "rerun", after a review or a comment, starts the pull request's gate again.
    default: gate
  shard:
    description: As in 2/4. Runs that part of the tests, and leaves the verdict to a later job's "merge".
    default: ""
  base-commit:
    description: The commit of the target branch that all jobs of a matrix judge against. By default, its tip.
    default: ""
  report-only:
    description: If "true", the job gives the true verdict but does not fail, and every report says so.
    default: "false"
  python-version:
    description: The Python that runs ohx, 3.11 or later. The base's .python-version still chooses that of the tests.
    default: ">=3.11"
  toolchains:
    description: If "false", the action does not set up the Node, pnpm and Go that the base asks for.
    default: "true"
  hidden:
    description: A folder outside the workspace with the hidden tests of the tasks in .ohx/tasks. It need not exist.
    default: ""
  token:
    description: A read-only token, to fetch the change and to read reviews and saved baselines. Only "rerun" writes.
    default: ${{ github.token }}
  artifact:
    description: The name of the artifact that holds the reports and the evidence.
    default: ohx-evidence

outputs:
  verdict:
    description: READY, BLOCKED or INVALID. Empty if there is none.
    value: ${{ steps.gate.outputs.verdict }}
  report-only:
    description: '"true" if the verdict was not enforced.'
    value: ${{ steps.gate.outputs.report-only }}

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        # Otherwise the workspace's files choose the version.
        version: "0.13.15"
        working-directory: ${{ runner.temp }}
        enable-cache: false

    - name: Install ohx
      id: install
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ inputs.python-version }}
      run: |
        source=$(cd "$GITHUB_ACTION_PATH" && pwd -P)
        case "$source/" in "$(cd "$GITHUB_WORKSPACE" && pwd -P)"/*)
          echo "::error::ohx must not come from the checkout. Use the action from its own repository, pinned by commit."
          exit 2
        esac
        uv venv -q --clear --no-config --no-project --python "$PYTHON" "$RUNNER_TEMP/ohx-tool"
        uv pip install -q --no-config --python "$RUNNER_TEMP/ohx-tool" --constraint "$source/requirements.txt" "$source"

    - name: Prepare the sandbox
      id: sandbox
      if: inputs.mode != 'rerun'
      shell: bash
      run: |
        # Only a hosted runner is thrown away afterwards, so no other is changed.
        if [ "$RUNNER_OS" = Linux ] && [ "$RUNNER_ENVIRONMENT" = github-hosted ]; then
          if ! command -v bwrap >/dev/null; then
            sudo apt-get update -qq
            sudo apt-get install -y -qq --no-install-recommends bubblewrap
          fi
          sudo sysctl -q -e -w kernel.apparmor_restrict_unprivileged_userns=0
        fi

    - name: Install the servers that the settings name
      id: services
      if: inputs.mode != 'rerun'
      shell: bash
      working-directory: ${{ inputs.folder }}
      run: |
        if [ "$RUNNER_OS" = Linux ] && [ "$RUNNER_ENVIRONMENT" = github-hosted ]; then
          read -ra packages <<<"$("$RUNNER_TEMP/ohx-tool/bin/python" -I -m ohx.doctor.services)"
          if [ "${#packages[@]}" -gt 0 ]; then
            sudo apt-get update -qq
            sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
          fi
        fi

    - name: Find the toolchains that the base needs
      id: toolchains
      if: inputs.mode != 'rerun' && inputs.toolchains != 'false'
      shell: bash
      working-directory: ${{ inputs.folder }}
      run: |
        "$RUNNER_TEMP/ohx-tool/bin/python" -I -m ohx.doctor.toolchains >>"$GITHUB_OUTPUT"

    - uses: actions/setup-node@49933ea5288caeca8642d1e84afbd3f7d6820020 # v4.4.0
      if: steps.toolchains.outputs.node
      with:
        node-version: ${{ steps.toolchains.outputs.node }}

    - uses: actions/setup-go@d35c59abb061a4a6fb18e82ac0862c26744d6ab5 # v5.5.0
      if: steps.toolchains.outputs.go
      with:
        go-version: ${{ steps.toolchains.outputs.go }}
        cache: false

    - name: Install pnpm
      if: steps.toolchains.outputs.pnpm
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        VERSION: ${{ steps.toolchains.outputs.pnpm }}
      # The base chooses the version, so the action can have no lock file for it. pnpm has no dependencies.
      run: | # zizmor: ignore[adhoc-packages]
        npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$RUNNER_TEMP/ohx-pnpm" "pnpm@$VERSION"

    - name: Run ohx
      id: gate
      shell: bash
      working-directory: ${{ inputs.folder }}
      env:
        MODE: ${{ inputs.mode }}
        SHARD: ${{ inputs.shard }}
        REPORT_ONLY: ${{ inputs.report-only }}
        BASE: ${{ inputs.base-commit }}
        OHX_HIDDEN: ${{ inputs.hidden }}
        GITHUB_TOKEN: ${{ inputs.token }}
        UV_PYTHON_DOWNLOADS: automatic # of the Python that the base pins, if the runner lacks it
        OHX_HOME: ${{ runner.temp }}/ohx-store
      run: |
        ohx="$RUNNER_TEMP/ohx-tool/bin/ohx"
        PATH="$RUNNER_TEMP/ohx-pnpm/node_modules/.bin:$PATH"
        case "$REPORT_ONLY" in
          true) lenient=yes ;;
          false | "") lenient= ;;
          *) echo '::error::report-only is "true" or "false".'; exit 2 ;;
        esac
        case "$MODE:$GITHUB_EVENT_NAME" in
          gate:*) "$ohx" gate --github ${BASE:+--base-commit "$BASE"} --out "$RUNNER_TEMP/ohx-out" ${SHARD:+--shard "$SHARD"} ${lenient:+--report-only} ;;
          merge:*) "$ohx" gate --github ${BASE:+--base-commit "$BASE"} --out "$RUNNER_TEMP/ohx-out" --merge "$RUNNER_TEMP/ohx-shards" ${lenient:+--report-only} ;;
          baseline:push) "$ohx" gate --base "$GITHUB_SHA" --save-baseline "$RUNNER_TEMP/ohx-out/baseline.json" ;;
          rerun:workflow_run | rerun:issue_comment) "$RUNNER_TEMP/ohx-tool/bin/python" -I -m ohx.forge.rerun ;;
          *) echo '::error::The mode is "gate", "merge", on a push "baseline", or on workflow_run and issue_comment "rerun".'; exit 2 ;;
        esac

    # Enterprise Server does not support this action, whose failure would fail a READY job.
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      if: ${{ !cancelled() && (github.server_url == 'https://github.com' || endsWith(github.server_url, '.ghe.com')) }}
      with:
        name: ${{ inputs.mode == 'baseline' && format('ohx-baseline-{0}', github.sha) || inputs.artifact }}
        path: ${{ runner.temp }}/ohx-out
        if-no-files-found: ignore
        overwrite: true
