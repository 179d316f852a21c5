# Add to .gitlab-ci.yml. Turn on "Pipelines must succeed", and leave "Skipped pipelines are considered successful" off.
# A merge request can edit this file: require code owners' approval of it, or keep it in another project.

# These rules move your other jobs into the merge request's pipeline, which then replaces that of a push.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    - if: $CI_COMMIT_REF_PROTECTED == "true"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always

# GitLab can take a passing branch pipeline for a merge request's, though it has no gate.
# With this job, such a pipeline runs all your other jobs and then ends as blocked.
ohx-needs-merge-request:
  stage: .post
  rules:
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS
      when: manual
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH && $CI_COMMIT_REF_PROTECTED != "true"
      when: manual
  allow_failure: false
  inherit:
    default: false
  dependencies: []
  script:
    - echo "Only a merge request's own pipeline has the gate. Run that one."
    - exit 1

ohx:
  stage: test # If your `stages` has no `test`, name one of yours.
  image: python:3.13-bookworm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  # No default `before_script`, cache or artifact, which could run or restore the change's files.
  inherit:
    default: false
  cache: []
  dependencies: []
  allow_failure: false
  variables:
    GIT_DEPTH: "0"
    GIT_STRATEGY: clone
    UV_PYTHON_DOWNLOADS: automatic # of the Python that the base pins, if the image lacks it
    OHX_WAIT_MINUTES: "0" # for a signed approval, which spares a retry and holds the runner meanwhile
    OHX_SOURCE: git+https://example.invalid/OWNER/ohx@0000000000000000000000000000000000000000 # your copy of ohx, and its commit
  script:
    - work=$(mktemp -d)
    # Away from the checkout, where `python -m` would find the change's modules.
    - (cd "$work" && python3 -I -m venv tool && tool/bin/python -I -m pip install -q "$OHX_SOURCE")
    # In a fork's own pipeline, `origin` and its branches are the contributor's.
    - test "$CI_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" || { echo "Run this pipeline in the target project."; exit 2; }
    - |
      head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA} queued=
      if [ "$CI_MERGE_REQUEST_EVENT_TYPE" = merge_train ]; then
        # The base includes the requests ahead. After a squash or a rebase, the train lacks the head itself.
        base=$CI_MERGE_REQUEST_TARGET_BRANCH_SHA queued=$CI_COMMIT_SHA
        git fetch -q origin "refs/merge-requests/$CI_MERGE_REQUEST_IID/head"
      else
        git fetch -q origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
        base=$(git rev-parse FETCH_HEAD)
      fi
    - git checkout -q -f --detach "$base"
    - git clean -q -ffdx
    - git fetch -q origin '+refs/notes/ohx-*:refs/notes/ohx-*'
    # The base is checked out now. To use another environment than ohx would build, make .venv here.
    - |
      judge() {
        status=0
        OHX_HOME="$work/store" "$work/tool/bin/ohx" gate --base HEAD --head "$head" ${queued:+--queued "$queued"} --out ohx-out || status=$?
      }
      needs_only_approval() {
        [ "$status" = 10 ] && python3 -I -c 'import json, sys
      sys.exit(any(f["severity"] == "block" and not f["approvable"] for f in json.load(sys.stdin)["findings"]))' <ohx-out/report.json
      }
      notes() { git for-each-ref 'refs/notes/ohx-*'; }
      judge
      # A pushed approval starts no pipeline, so the job can wait for one.
      polls=$((OHX_WAIT_MINUTES * 4))
      while [ "$polls" -gt 0 ] && needs_only_approval; do
        echo "Waiting for a signed approval."
        sleep 15
        polls=$((polls - 1)) known=$(notes)
        git fetch -q origin '+refs/notes/ohx-*:refs/notes/ohx-*' || continue
        [ "$(notes)" = "$known" ] || judge
      done
      exit "$status"
  artifacts:
    when: always
    paths: [ohx-out]
