#!/bin/bash
# What run.sh has a machine with systemd do: once at its first boot, and once after the reboot that this asks for.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager --lines 40 --unit "rouse*"' ERR
export ROUSE_API_KEY=key DEBIAN_FRONTEND=noninteractive
# `rouse up` listens on one port, and the edge of the two cluster units on the other.
up=8081 edge=8080
slowly='--runtime-timeout 10m'

step() { echo "== $*"; }
want() { [[ $2 == "$3" ]] || { echo "$1: got '$2', want '$3'" >&2; return 1; }; }
await() {
  for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 1; done
  "$@"
}
api() { curl --silent --show-error --fail-with-body --header "X-API-Key: $ROUSE_API_KEY" "http://127.0.0.1:$1$2" "${@:3}"; }
inside() { api "$1" /v1/sandboxes/box/exec --data "{\"cmd\": \"$2\"}" | jq --join-output .stdout; }
field() { api "$1" /v1/sandboxes/box | jq --raw-output ".$2"; }
make_box() {
  await api "$1" /healthz
  api "$1" /v1/sandboxes --data '{"name": "box", "persistent": true, "idle_timeout_seconds": 86400, "cpu": 0.9, "memory_mb": 128}' >/dev/null
  inside "$1" 'echo memory >/dev/shm/mark; echo disk >/mark'
}
want_whole() {
  await api "$1" /healthz
  want "the sandbox behind port $1" "$(inside "$1" 'cat /dev/shm/mark /mark | xargs')" 'memory disk'
}
limited() { cat /sys/fs/cgroup/rouse-*/cpu.max | grep --count '^90000 '; }
install_deb() { apt-get install --quiet=2 --yes "/srv/$1.deb" >/dev/null; }
leftovers() {
  grep rouse /proc/mounts || true
  pgrep --list-name 'rouse|gvisor' || true
  find /sys/fs/cgroup -maxdepth 1 -name 'rouse-*'
  iptables --list-rules | grep ROUSE || true
}

before_reboot() {
  step 'Install the .deb, which starts nothing'
  install_deb new
  want 'the services' "$(systemctl is-active rouse rouse-hostd rouse-edge | xargs || true)" 'inactive inactive inactive'

  step 'Run it as a user with sudo'
  # shellcheck disable=SC2016 # The user's shell expands them.
  runuser --login tester --command 'set -e
    sudo rouse up --demo --hold 5m --dir ~/data >~/out 2>&1 &
    for _ in $(seq 300); do grep -q Demo ~/out && break; sleep 1; done
    curl --silent --fail "$(rouse sandbox url demo)" | grep "count in memory: 1"
    sudo kill -INT $!
    wait'
  want 'what is left' "$(leftovers)" ''

  step 'Start the three units'
  mkdir /etc/rouse
  useradd --system rouse
  printf '%s\n' "ROUSE_UP_FLAGS=--listen $up --hold 5m $slowly" "ROUSE_API_KEY=$ROUSE_API_KEY" >/etc/rouse/up.env
  printf '%s\n' "ROUSE_HOSTD_FLAGS=$slowly" ROUSE_HOST_SECRET=the-secret-of-this-test >/etc/rouse/hostd.env
  printf '%s\n' "ROUSE_API_KEY=$ROUSE_API_KEY" ROUSE_HOST_SECRET=the-secret-of-this-test >/etc/rouse/edge.env
  printf '%s\n' '{' 'admin off' 'rouse {' 'api_key {env.ROUSE_API_KEY}' 'host_secret {env.ROUSE_HOST_SECRET}' 'hold 5m' 'host_lease 5m' '}' '}' \
    "http://:$edge {" rouse_api '}' >/etc/rouse/Caddyfile
  systemctl enable --quiet --now rouse rouse-edge rouse-hostd
  api $up /livez >/dev/null # The start has waited for it.
  make_box $up
  make_box $edge

  step 'Reload systemd and Rouse, and keep the limits on CPU'
  systemctl daemon-reload
  systemd-run --quiet --wait --property CPUQuota=50% true # systemd looks at the controllers again when such a unit ends.
  systemctl reload rouse
  want 'the limited sandboxes' "$(limited)" 2

  step 'Kill and restart the daemons, and keep the sandboxes running'
  systemctl kill --kill-who=main --signal=KILL rouse rouse-hostd rouse-edge
  await api $up /healthz
  await api $edge /healthz
  systemctl restart rouse-hostd
  for port in $up $edge; do
    want_whole "$port"
    want 'the epoch' "$(field "$port" epoch)" 1
  done
  want 'the limited sandboxes' "$(limited)" 2

  step 'Keep starting a daemon that fails, until it is mended'
  cp /etc/rouse/hostd.env /root/
  echo ROUSE_HOSTD_FLAGS=--mistake >>/etc/rouse/hostd.env
  systemctl restart rouse-hostd 2>/dev/null || true
  # shellcheck disable=SC2016 # The inner shell expands it.
  await sh -c 'test "$(systemctl show --value --property NRestarts rouse-hostd)" -gt 7'
  cp /root/hostd.env /etc/rouse/
  want_whole $edge

  step 'Reboot with the sandboxes running'
  touch /root/rebooted
  systemctl reboot
}

after_reboot() {
  for port in $up $edge; do want_whole "$port"; done

  step 'Remove the package, and keep the data'
  apt-get remove --quiet=2 --yes rouse >/dev/null
  want 'what is left' "$(leftovers)$(find /etc/systemd/system -name 'rouse*')" ''
  want 'the hibernated sandboxes' "$(cat /var/lib/rouse{/host,-hostd}/sandboxes/*/manifest.json | jq --raw-output .record.state | xargs)" 'hibernated hibernated'

  step 'Upgrade from the release, with sandboxes running'
  rm -r /var/lib/rouse /var/lib/rouse-hostd
  redis-cli flushall >/dev/null
  install_deb released
  systemctl daemon-reload
  systemctl enable --quiet --now rouse rouse-edge rouse-hostd
  make_box $up
  make_box $edge
  install_deb new
  for port in $up $edge; do
    want_whole "$port"
    api "$port" /metrics | grep --count rouse_sandboxes >/dev/null # The release has no such route.
  done
  want 'the epoch of the sandbox that ran on' "$(field $edge epoch)" 1

  echo 'EVERY STEP HAS PASSED'
  systemctl poweroff
}

if [[ -e /root/rebooted ]]; then after_reboot; else before_reboot; fi
