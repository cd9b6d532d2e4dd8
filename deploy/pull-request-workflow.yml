# An example: copy it to .github/workflows/ in the target's repository. See docs/diff.md.
name: stakeout

on: pull_request

permissions:
  contents: read
  security-events: write
  # Uploading SARIF needs it in a private repository.
  actions: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The base of the change must be there.
          fetch-depth: 0
          persist-credentials: false
      # Put stakeout's repository and a commit of it here.
      - uses: OWNER/stakeout@COMMIT
        with:
          fail-on: low
          time: 10m
