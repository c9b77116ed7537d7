#!/usr/bin/env bash
# Builds the template code-interpreter, Debian with bash, Python and Node, and
# adds it to the Rouse at ROUSE_URL for all workspaces. It needs mmdebstrap and
# an operator's ROUSE_API_KEY. Arguments go to mmdebstrap after the output file, so the first can be a mirror.
# With OUT=FILE.tar it only writes that archive.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
build() {
  mmdebstrap --variant=apt --include=bash,ca-certificates,curl,git,procps,python3,python3-pip,python3-venv,nodejs \
    "${SUITE:-trixie}" "$work/rootfs.tar" "$@"
}

if [[ -n ${OUT:-} ]]; then
  build "$@"
  mv "$work/rootfs.tar" "$OUT"
else
  rouse=$(dirname "$0")/../bin/rouse
  "$rouse" template list >/dev/null # Fails now, and not after the build.
  build "$@"
  "$rouse" template add --shared code-interpreter "$work/rootfs.tar"
fi
