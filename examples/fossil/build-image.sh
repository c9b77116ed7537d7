#!/usr/bin/env bash
# build-image.sh FILE.tar
#
# Builds an image of Fossil, a version control server with a wiki and tickets, from Debian's package. It needs mmdebstrap.
set -euo pipefail

# shellcheck disable=SC2016 # The hook's own shell expands it.
mmdebstrap --variant=essential --include=fossil,passwd --customize-hook='chroot "$1" useradd --create-home fossil' trixie "$1"
