#!/bin/sh
# Runs `gapless ARGUMENTS`. A role that finds /data empty creates the settings and fresh secrets there first.
set -eu
case "${1:-} ${2:-}" in
"up /data" | "engine /data" | "gateway /data" | "accounts /data" | "feed /data" | "view /data" | "web /data")
    # A redundant exchange has a /data for each role, so they all take their settings and secrets from /shared.
    [ ! -d /shared ] || install -m 600 /shared/gapless.toml /shared/secret /shared/admin.token /shared/read.token /data
    # Under a lock, because the containers of one exchange start together.
    flock /data sh -c '[ -e /data/gapless.toml ] || gapless init /data'
    ;;
esac
exec gapless "$@"
