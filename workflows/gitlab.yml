# Add to .gitlab-ci.yml. Turn on "Pipelines must succeed", and leave "Skipped pipelines are considered successful" off.
# A merge request can edit this file: require code owners' approval of it, or keep it in another project.
ohx:
  image: python:3.13-bookworm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  # No default `before_script` or cache, which could run or restore the change's files.
  inherit:
    default: false
  allow_failure: false
  variables:
    GIT_DEPTH: "0"
    GIT_STRATEGY: clone
    OHX_SOURCE: git+https://example.invalid/OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit
  script:
    - work=$(mktemp -d)
    # Away from the checkout, where `python -m` would find the change's modules.
    - (cd "$work" && python3 -I -m venv tool && tool/bin/python -I -m pip install -q "$OHX_SOURCE")
    # In a fork's own pipeline, `origin` and its branches are the contributor's.
    - test "$CI_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" || { echo "Run this pipeline in the target project."; exit 2; }
    # By name, since the target's commit is known only in merged-results pipelines.
    - git fetch -q origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git checkout -q --detach FETCH_HEAD
    - git fetch -q origin '+refs/notes/ohx-*:refs/notes/ohx-*'
    # The base is checked out now. Without a uv.lock, make .venv here.
    - OHX_HOME="$work/store" "$work/tool/bin/ohx" gate --base HEAD --head "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}" --out ohx-out
  artifacts:
    when: always
    paths: [ohx-out]
