#!/usr/bin/env bash
# Builds the template code-interpreter, Debian with bash, Python and Node, and
# adds it to the Rouse at ROUSE_URL for all workspaces. It needs mmdebstrap and
# an operator's ROUSE_API_KEY. Arguments go to mmdebstrap after the output file, so the first can be a mirror.
set -euo pipefail

rouse=$(dirname "$0")/../bin/rouse
"$rouse" template list >/dev/null # Fails now, and not after the build.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mmdebstrap --variant=apt --include=bash,ca-certificates,curl,git,procps,python3,python3-pip,python3-venv,nodejs \
  "${SUITE:-bookworm}" "$work/rootfs.tar" "$@"
"$rouse" template add --shared code-interpreter "$work/rootfs.tar"
