#!/usr/bin/env bash
# add-template.sh FILE.tar
#
# Adds the template preview-stack, which stands in for both images. FILE.tar is a Debian 13 root filesystem with postgresql and gunicorn.
set -euo pipefail
example=$(dirname "$0")/..
PATH=$example/../../bin:$PATH # In a clone, that is where rouse is.

# Without the two empty blocks that end it, one archive runs on into the next.
{
  tar --create --blocking-factor 1 --owner 0 --group 0 --mode a+rX --directory "$example" app | head --bytes -1024
  cat "$1"
} | rouse template add preview-stack -
