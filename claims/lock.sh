#!/bin/sh
# Claims or releases one task with nothing but git and jq, as claims/README.md describes.
#
#   lock.sh claim HUB WORKER SECONDS < task.json    prints the nonce
#   lock.sh release HUB WORKER NONCE < task.json
#
# task.json is one element of `stakeout tasks --json`. The status is 1 if the task is not yours.
set -eu

action=$1 hub=$2 worker=$3
task=$(cat)
id=$(printf %s "$task" | jq -r .task)
role=$(printf %s "$task" | jq -r .role)
shard=$(printf %.2s "$id")
lock=claims/$shard/$id.lock

clone=$(mktemp -d)
trap 'rm -rf "$clone"' EXIT
git clone --quiet --single-branch --branch stakeout -- "$hub" "$clone"
cd "$clone"

is_finished() {
    find "results/$shard/$id" -maxdepth 1 -name '*.json' -exec cat {} + 2>/dev/null |
        jq -se 'any(.outcome == "done" and .late != true)' >/dev/null
}

for _ in $(seq 50); do
    case $action in
    claim)
        if [ -e "$lock" ] || is_finished; then exit 1; fi
        nonce=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        mkdir -p "claims/$shard"
        printf %s "$task" | jq --arg worker "$worker" --arg host "$(uname -n)" \
            --arg nonce "$nonce" --argjson seconds "$4" '
            del(.state) + {$worker, $host, $nonce, reserved: {$seconds},
                claimed_at: (now | todate), expires_at: (now + $seconds | todate)}' >"$lock"
        ;;
    release)
        nonce=$4
        if [ "$(jq -r .nonce "$lock" 2>/dev/null)" != "$nonce" ]; then exit 1; fi
        rm "$lock"
        ;;
    *) exit 2 ;;
    esac

    git add --all
    git -c user.name="$worker" -c user.email=worker@stakeout.invalid commit --quiet \
        -m "$worker: $action $role $(printf %.12s "$id")" -m "Stakeout-Event: $action $role $id"
    if git push --quiet origin stakeout 2>/dev/null; then
        echo "$nonce"
        exit 0
    fi
    # The race is lost: drop the commit and decide again from the new tip.
    git fetch --quiet
    git reset --quiet --hard origin/stakeout
done
echo "lock.sh: the hub refused 50 pushes" >&2
exit 3
