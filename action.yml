name: stakeout
description: >-
  Audit what a pull request changes, and fail it on a finding whose reproducer fails. In a public
  repository it publishes no finding unless it is told to.
branding:
  icon: crosshair
  color: blue

inputs:
  path:
    description: The target's folder in the repository.
    default: .
  diff:
    description: Audit only what has changed since this commit. Empty audits the whole target.
    default: ${{ github.event.pull_request.base.sha }}
  fail-on:
    description: Fail on a finding of this severity (low, medium or high) or an unrated one. Empty never fails on a finding.
    default: low
  time:
    description: How long the audit may take.
    default: 10m
  arguments:
    description: More flags of `stakeout run`, split at white space, such as `--agent claude --max-cost 5`.
    default: ''
  upload-sarif:
    description: Send the findings to code scanning, which needs the permission `security-events` to write. With auto, only in a private repository.
    default: auto
  show-findings:
    description: Print the findings in the log and the job's summary.
    default: 'false'

outputs:
  findings:
    description: How many findings count.
    value: ${{ steps.audit.outputs.findings }}
  sarif:
    description: The SARIF file. Empty if the audit could not be done.
    value: ${{ steps.audit.outputs.sarif }}
  hub:
    description: The audit's hub, on the runner.
    value: ${{ steps.audit.outputs.hub }}

runs:
  using: composite
  steps:
    - name: Install stakeout
      shell: bash
      run: '"$GITHUB_ACTION_PATH/deploy/action/install"'

    - name: Audit
      id: audit
      shell: bash
      env:
        TARGET: ${{ inputs.path }}
        DIFF: ${{ inputs.diff }}
        FAIL_ON: ${{ inputs.fail-on }}
        TIME: ${{ inputs.time }}
        ARGUMENTS: ${{ inputs.arguments }}
        UPLOAD_SARIF: ${{ inputs.upload-sarif }}
        SHOW_FINDINGS: ${{ inputs.show-findings }}
      run: '"$GITHUB_ACTION_PATH/deploy/action/audit"'

    - name: Send the findings to code scanning
      if: ${{ !cancelled() && steps.audit.outputs.upload == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.audit.outputs.sarif }}
        category: stakeout/${{ inputs.path }}
