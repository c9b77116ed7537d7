#!/usr/bin/env bash
# run.sh ROOT.tar RELEASED.deb NEW.deb
#
# Boots a Debian machine with no network in QEMU, and has it go through steps.sh. ACCEL=tcg emulates its CPU, for a machine without KVM.
set -euo pipefail
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
root=$work/root

mkdir "$root"
tar --extract --directory "$root" --file "$1"
install -D -m 644 "$2" "$root/srv/released.deb"
install -m 644 "$3" "$root/srv/new.deb"
install "$(dirname "$0")/steps.sh" "$root/srv/"
cat >"$root/etc/systemd/system/steps.service" <<'UNIT'
[Unit]
After=multi-user.target
[Service]
ExecStart=/srv/steps.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
FailureAction=poweroff
UNIT
mkdir -p "$root/etc/systemd/system/graphical.target.wants"
ln -s ../steps.service "$root/etc/systemd/system/graphical.target.wants/"
mkfs.ext4 -q -d "$root" "$work/disk" 30G

timeout 3600 qemu-system-x86_64 -accel "${ACCEL:-kvm}" -cpu max,la57=off -m 3072 -nodefaults -display none -serial stdio \
  -kernel "$root/vmlinuz" -initrd "$root/initrd.img" -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
  -append 'root=/dev/vda rw console=ttyS0 quiet loglevel=2 mitigations=off systemd.getty_auto=0' </dev/null | tee "$work/log"
grep -q 'EVERY STEP HAS PASSED' "$work/log"
