#!/usr/bin/env bash
# run.sh FILE.tar
#
# Turns the image from build-image.sh into a Fossil site that sleeps after a minute, and prints its URL.
# It uses the Rouse in ROUSE_URL and ROUSE_API_KEY, or else the one on this machine.
set -euo pipefail
PATH=$(dirname "$0")/../../bin:$PATH # In a clone, that is where rouse is.

rouse template add fossil "$1" >&2
rouse sandbox create fossil --template fossil --persistent --idle 1m --memory-mb 128 --public 8080 --user fossil \
  --service 'web=fossil server --create --port 8080 /home/fossil/site.fossil' >&2
echo "Fossil prints its administrator's password at its first start: rouse sandbox logs fossil" >&2
rouse sandbox url fossil 8080
