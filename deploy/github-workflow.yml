# An example: copy it to .github/workflows/ in a PRIVATE repository other than the hub.
# Anyone can read a public repository's logs, and even with --quiet an error can name the target
# or quote its code. README.md lists the variables and secrets.
name: stakeout

on: workflow_dispatch

permissions: {}

env:
  # rust-version in stakeout's Cargo.toml.
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  build:
    # A public repository's logs are public, and an error may quote the target.
    if: github.event.repository.private
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - name: Build stakeout
        env:
          SOURCE: ${{ vars.STAKEOUT_SOURCE }}
          REVISION: ${{ vars.STAKEOUT_REVISION }}
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo install --locked --git "${SOURCE:?}" --rev "${REVISION:?}" --root built stakeout
      - uses: actions/upload-artifact@v4
        with:
          name: stakeout
          path: built/bin/stakeout
          retention-days: 1

  work:
    needs: build
    runs-on: ubuntu-24.04
    # Above --time, so that workers release their claims before the runner ends them.
    timeout-minutes: 330
    strategy:
      # The others take over a failed worker's claims.
      fail-fast: false
      matrix:
        worker: [1, 2, 3, 4]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: stakeout

      - name: Install the tools
        run: |
          # An artifact loses its file mode.
          sudo install stakeout /usr/local/bin/
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap

      # Ubuntu 24.04 gives a user namespace no capabilities unless an AppArmor profile says so.
      - name: Let bubblewrap use user namespaces
        run: |
          sudo apparmor_parser --replace <<'END'
          abi <abi/4.0>,
          profile stakeout-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }
          END
          bwrap --unshare-all --ro-bind / / --proc /proc true

      - name: Store the hub's credentials
        env:
          KEY: ${{ secrets.STAKEOUT_HUB_KEY }}
          KNOWN_HOSTS: ${{ vars.STAKEOUT_KNOWN_HOSTS }}
        run: |
          umask 077
          printf '%s\n' "${KEY:?}" >"$RUNNER_TEMP/key"
          printf '%s\n' "${KNOWN_HOSTS:?}" >"$RUNNER_TEMP/known_hosts"

      - name: Work
        env:
          HUB: ${{ secrets.STAKEOUT_HUB }}
          GIT_SSH_COMMAND: >-
            ssh -i ${{ runner.temp }}/key -o IdentitiesOnly=yes -o BatchMode=yes
            -o UserKnownHostsFile=${{ runner.temp }}/known_hosts -o StrictHostKeyChecking=yes
        # With exec, the signal that cancels the run reaches the worker.
        run: >-
          exec stakeout work --hub "${HUB:?}" --until-idle --jobs "$(nproc)"
          --time 5h --pushes-per-minute 6 --quiet
