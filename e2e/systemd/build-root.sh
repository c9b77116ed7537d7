#!/usr/bin/env bash
# build-root.sh FILE.tar
#
# Builds the root filesystem for run.sh: Debian with systemd, a kernel, what the .deb needs, and a user who may use sudo.
set -euo pipefail

# shellcheck disable=SC2016 # The hooks' own shell expands them.
mmdebstrap --variant=apt --include=systemd-sysv,udev,dbus,kmod,linux-image-cloud-amd64,sudo,procps,curl,jq,busybox-static,e2fsprogs,iptables,redis-server \
  --dpkgopt='path-exclude=/usr/share/doc/*' \
  --customize-hook='chroot "$1" useradd --create-home --shell /bin/bash --password "*" tester' \
  --customize-hook='echo "tester ALL=(ALL) NOPASSWD: ALL" >"$1/etc/sudoers.d/tester"' \
  --customize-hook='echo test >"$1/etc/hostname"; echo "127.0.0.1 localhost test" >"$1/etc/hosts"' \
  trixie "$1"
