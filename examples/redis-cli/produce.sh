#!/usr/bin/env bash
# Sends one search for each keyword, as one job:  produce.sh JOB KEYWORD...
set -euo pipefail

send() { redis-cli -e --no-auth-warning -u "${REDIS_URL:-redis://127.0.0.1}" XADD 'cf:{default}:inbox' '*' "$@"; }

job=$1
shift
number=0
for keyword; do
    escaped=$(printf %s "$keyword" | sed 's/["\\]/\\&/g')
    number=$((number + 1))
    send job "$job" id "$number" endpoint google/search payload "{\"q\":\"$escaped\"}"
done
send job "$job" start "$number"
