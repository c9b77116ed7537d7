#!/usr/bin/env bash
# Builds the template code-interpreter, and adds it for all workspaces with `rouse template`. It is Debian with
# Python, Node, pandas, matplotlib, Jupyter kernels for Python and JavaScript, and a user who may use sudo.
# It needs mmdebstrap and an operator's key. Arguments go to mmdebstrap after the output file, so the first can be a mirror.
# With OUT=FILE.tar it only writes that archive, in the format of `docker save`.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# This runs inside the new root. Python's libraries come from PyPI and npm from its own registry, because Debian's
# packages of them would bring a compiler and hundreds of other packages.
cat >"$work/setup" <<'SETUP'
set -eu
export HOME=/tmp/build LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin
export {PIP_CERT,REQUESTS_CA_BUNDLE,CURL_CA_BUNDLE,SSL_CERT_FILE,NODE_EXTRA_CA_CERTS}="$HOME/certificates"

dpkg-divert --quiet --local --no-rename --divert /usr/bin/sh.distrib --add /usr/bin/sh
ln -sf bash /usr/bin/sh
echo LANG=C.UTF-8 >/etc/default/locale
useradd --create-home --uid 1000 --shell /bin/bash user
printf 'Defaults !fqdn\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
git config --system user.name User
git config --system user.email user@sandbox.invalid
git config --system init.defaultBranch main
git config --system safe.directory '*'
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\ndisable-pip-version-check = true\n' >/etc/pip.conf

# pip and wheel are installed again because pip cannot upgrade Debian's copies.
python3 -m pip install --quiet --no-cache-dir --no-compile --only-binary :all: --ignore-installed \
  pip wheel 'ipykernel==7.*' 'jupyter-client==8.*' 'pandas==3.*' 'matplotlib==3.*' 'deno==2.9.*' &
python=$!
corepack npm@10.9.2 install --global --prefix /usr/local --loglevel=error --no-audit --no-fund npm@10.9.2
echo prefix=/usr/local >/usr/local/lib/node_modules/npm/npmrc
wait "$python"

# Deno has a Jupyter kernel built in, which takes both JavaScript and TypeScript.
mkdir -p /usr/local/share/jupyter/kernels/javascript
cat >/usr/local/share/jupyter/kernels/javascript/kernel.json <<'JSON'
{"argv": ["/usr/local/bin/deno", "jupyter", "--kernel", "--conn", "{connection_file}"], "display_name": "Deno",
 "language": "typescript", "interrupt_mode": "message", "env": {"NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"}}
JSON

# The libraries' own tests are large, and of no use here.
cd /usr/local/lib/python3*/dist-packages
find pandas matplotlib mpl_toolkits -name tests -prune -exec rm -r {} +
python3 -m compileall -qq . || true # Some of the files are examples of bad syntax.

# So that `pip install` and `npm install --global` need no sudo, and install for root and user alike.
chown -R user:user /usr/local
runuser -u user -- env HOME=/home/user python3 -c 'import matplotlib.font_manager' # It makes the font cache.
SETUP

build() {
  # pip and npm trust what this machine trusts, such as a proxy's certificate. The template keeps none of that.
  # shellcheck disable=SC2016 # The hooks' own shell expands them.
  mmdebstrap --variant=apt --include=bash,ca-certificates,curl,git,passwd,procps,sudo,python3,python3-pip,python3-venv,python-is-python3,nodejs \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/man/man*/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='mkdir "$1/tmp/build"' \
    --customize-hook="upload ${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt} /tmp/build/certificates" \
    --customize-hook="upload $work/setup /tmp/build/setup" \
    --customize-hook='chroot "$1" bash /tmp/build/setup' \
    "${SUITE:-trixie}" "$work/rootfs.tar" "$@"

  # A bare root filesystem could not set the environment, so it becomes the one layer of an image.
  cat >"$work/config.json" <<JSON
{"os": "linux", "architecture": "$(dpkg --print-architecture)", "config": {"Env": ["LANG=C.UTF-8", "SHELL=/bin/bash"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/rootfs.tar" | cut -d ' ' -f 1)"]}}
JSON
  echo '[{"Config": "config.json", "RepoTags": ["code-interpreter:latest"], "Layers": ["rootfs.tar"]}]' >"$work/manifest.json"
  tar -c -f "$work/image.tar" -C "$work" manifest.json config.json rootfs.tar
}

if [[ -n ${OUT:-} ]]; then
  build "$@"
  mv "$work/image.tar" "$OUT"
else
  PATH=$(dirname "$0")/../bin:$PATH # In a clone, that is where rouse is.
  rouse template list >/dev/null # Fails now, and not after the build.
  build "$@"
  rouse template add --shared code-interpreter "$work/image.tar"
fi
