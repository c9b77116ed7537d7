#!/usr/bin/env bash
# Does slow set-up once, takes a snapshot, and tries several inputs at once, each in a copy of it.
#
# It needs curl, jq and ROUSE_API_KEY.
set -euo pipefail

api() { curl --silent --show-error --fail-with-body -H "X-API-Key: $ROUSE_API_KEY" "${ROUSE_URL:-http://127.0.0.1:8080}/v1$1" "${@:2}"; }

# The set-up is kept in memory, which a snapshot has as well as the disk.
setup=$(api /sandboxes/run -d '{"memory_mb": 128, "ttl_seconds": 300, "cmd": "seq 100000 > /dev/shm/numbers"}') || { echo "$setup" >&2; exit 1; }
box=/sandboxes/$(jq -r .sandbox.id <<<"$setup")
snapshot=$(api "$box/snapshots" -d '{"name": "numbers"}' | jq -r .id)
trap 'api "/snapshots/$snapshot" -X DELETE' EXIT
api "$box" -X DELETE

try() {
  local answer
  answer=$(jq -n --arg from "$snapshot" --arg pattern "$1" \
    '{from_snapshot: $from, ttl_seconds: 300, command: "grep", args: ["-c", $pattern, "/dev/shm/numbers"]}' | api /sandboxes/run -d @-)
  echo "$1 matches $(jq -j .result.stdout <<<"$answer")"
  api "/sandboxes/$(jq -r .sandbox.id <<<"$answer")" -X DELETE
}

tries=()
for pattern in '^7' '00$' '^1.*1$'; do
  try "$pattern" &
  tries+=($!)
done
for job in "${tries[@]}"; do wait "$job"; done
