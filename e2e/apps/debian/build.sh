#!/usr/bin/env bash
# build.sh FILE.tar PACKAGE,...
#
# Builds a root filesystem for the tests of real software: Debian's own packages, a user who may use sudo, and a mirror with one package.
set -euo pipefail

# shellcheck disable=SC2016 # The hooks' own shell expands them.
mmdebstrap --variant=apt --include="sudo,curl,busybox-static,$2" \
  --dpkgopt='path-exclude=/usr/share/doc/*' \
  --customize-hook='chroot "$1" useradd --create-home --password "*" app' \
  --customize-hook='echo "app ALL=(ALL) NOPASSWD: ALL" >"$1/etc/sudoers.d/app"' \
  --customize-hook='chroot "$1" sh -ec "mkdir /srv/mirror; cd /srv/mirror; apt-get download hello; mv *.deb hello.deb"' \
  --customize-hook='cd "$1/srv/mirror" && { dpkg-deb --field hello.deb; echo "Filename: ./hello.deb"; echo "Size: $(stat -c %s hello.deb)"
    echo "SHA256: $(sha256sum <hello.deb | cut -d " " -f 1)"; } >Packages' \
  trixie "$1"
