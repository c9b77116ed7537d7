#!/usr/bin/env bash
# Runs Python for an agent: uploads data, streams a script's output, and downloads what it made.
#
# It needs curl, jq, ROUSE_API_KEY, and the template that configs/code-interpreter.sh adds.
set -euo pipefail

api() { curl --silent --show-error --fail-with-body -H "X-API-Key: $ROUSE_API_KEY" "${ROUSE_URL:-http://127.0.0.1:8080}/v1$1" "${@:2}"; }

# If this script dies, the TTL deletes the sandbox.
created=$(api /sandboxes -d '{"template": "code-interpreter", "ttl_seconds": 300}') || { echo "$created" >&2; exit 1; }
box=/sandboxes/$(jq -r .id <<<"$created")
trap 'api "$box" -X DELETE' EXIT

printf 'city,sales\nLisbon,120\nOslo,80\nLisbon,30\n' | api "$box/fs?path=/work/sales.csv" -T - >/dev/null

program='
import collections, csv, json
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["city"]] += int(row["sales"])
    print("read", row["city"], flush=True)
json.dump(totals, open("totals.json", "w"))
'
# The program goes in as input, so nothing in it needs quoting for a shell.
jq -n --arg code "$program" '{command: "python3", cwd: "/work", stdin: $code, timeout_seconds: 60}' |
  api "$box/exec/stream" --no-buffer -d @- |
  sed -un 's/^data: //p' |
  jq --unbuffered -j '.chunk // if .exit_code == 0 then empty else error(tojson) end'

echo "totals: $(api "$box/fs?path=/work/totals.json")"
