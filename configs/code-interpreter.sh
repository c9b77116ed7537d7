#!/usr/bin/env bash
# Builds the template code-interpreter, Debian with bash, Python and Node, and
# adds it for all workspaces with `rouse template`. It needs mmdebstrap and
# an operator's key. Arguments go to mmdebstrap after the output file, so the first can be a mirror.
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
  PATH=$(dirname "$0")/../bin:$PATH # In a clone, that is where rouse is.
  rouse template list >/dev/null # Fails now, and not after the build.
  build "$@"
  rouse template add --shared code-interpreter "$work/rootfs.tar"
fi
