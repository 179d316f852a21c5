# -I keeps the current folder, which is the candidate's, off the import path.
- id: ohx
  name: ohx (commit)
  description: Refuse a commit or a merge unless its tree is READY.
  entry: python -I -m ohx hook run pre-commit
  language: python
  stages: [pre-commit, pre-merge-commit]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: "3.2.0"
- id: ohx-push
  name: ohx (push)
  description: Refuse a push unless the tip of its first ref is READY.
  entry: python -I -m ohx hook run pre-push
  language: python
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: "3.2.0"
