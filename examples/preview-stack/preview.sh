#!/usr/bin/env bash
# preview.sh up|down NUMBER
#
# Gives a pull request its own stack, with the image in WEB_IMAGE, and prints its URL. Or deletes that stack, with its data.
# It uses the Rouse in ROUSE_URL and ROUSE_API_KEY, or else the one on this machine.
set -euo pipefail
cd "$(dirname "$0")"
PATH=$PWD/../../bin:$PATH # In a clone, that is where rouse is.

if [[ ! "$*" =~ ^(up|down)\ [0-9]+$ ]]; then
  echo 'usage: preview.sh up|down NUMBER' >&2
  exit 2
fi
project=pr-$2

if [[ $1 == down ]]; then
  exec rouse compose -p "$project" down --volumes
fi
rouse compose -p "$project" up --subdomain "$project" --idle "${IDLE:-5m}" --delete-after 14d --metadata "pull-request=$2" >&2
rouse sandbox exec --service entrypoint "$project-web" ./migrate.sh >&2
rouse sandbox url "$project-web" 8000
