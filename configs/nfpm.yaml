# The .deb that scripts/dist makes. It starts no service.
name: rouse
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: The Rouse authors
license: Apache-2.0
description: |
  Reverse proxy for Linux sandboxes that sleep
  Rouse lets sandboxes sleep when idle and wakes them inside the next request.
depends: [busybox-static, e2fsprogs, iptables, tar]
# Only `rouse up` needs it, so a cluster's machines can leave it out.
recommends: ["redis-server (>= 5:7)"]
contents:
  - src: ${TREE}
    dst: /usr
    type: tree
    expand: true
scripts:
  preinstall: configs/deb-hooks
  postinstall: configs/deb-hooks
  preremove: configs/deb-hooks
  postremove: configs/deb-hooks
