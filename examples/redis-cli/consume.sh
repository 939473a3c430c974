#!/usr/bin/env bash
# Prints the next COUNT results as JSON, through a consumer group:  consume.sh COUNT
set -euo pipefail

ask() { redis-cli --no-auth-warning -u "${REDIS_URL:-redis://127.0.0.1}" "$@"; }

results='cf:{default}:results'
# This answers BUSYGROUP from the second time on.
ask XGROUP CREATE "$results" example 0 MKSTREAM >/dev/null
for _ in $(seq "$1"); do
    entry=$(ask -e -2 --json XREADGROUP GROUP example shell COUNT 1 BLOCK 0 STREAMS "$results" '>')
    echo "$entry"
    ask -e XACK "$results" example "$(echo "$entry" | cut -d '"' -f 4)" >/dev/null
done
