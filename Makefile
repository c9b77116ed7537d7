# make run     build, and start Rouse on this machine with a demo app
# make build   put every program in bin/
# make install copy the programs, units and shell completions to PREFIX
# make dist    put tarballs, .deb files and the SDKs' packages in dist/
# make images  put the container images of an edge and of a host in dist/
# make test    unit tests with the race detector, then black-box tests on real sandboxes and a cluster
# make bench   compare the warm path, the wakes and the costs at scale with their baselines
# make soak    sleep and wake real sandboxes for SOAK, with kills of the daemons
# make lint    the linters, the type checkers, and the check that nothing released has changed
# make fuzz    run each fuzzer for FUZZTIME

DIR      ?= $(CURDIR)/.rouse
LISTEN   ?= 127.0.0.1:8080
FUZZTIME ?= 20s
SOAK     ?= 10m
PREFIX   ?= /usr/local
VERSION  ?= 0.2.0
ARCHES   ?= amd64 arm64

# Every program is static, because some of them run inside guests. One setting
# for builds and linters also lets them share the compiled packages.
export CGO_ENABLED := 0
export PATH := $(PATH):/usr/sbin:/sbin

# gVisor needs a newer Go than the rest. The go command downloads it.
GVISOR_GO := GOTOOLCHAIN=go1.27.3
LINTER    := .tools/golangci-lint-v2.15.0
export GENERATOR := .tools/oapi-codegen-v2.9.0
export NFPM      := .tools/nfpm-v2.48.0
export APIDIFF   := .tools/apidiff-v0.0.0-20261121134650-e1094eeca1b5
export OASDIFF   := .tools/oasdiff-v1.39.0
TERMINAL     := control/internal/dashboard/files/third-party
NODE_TOOLS   := node_modules/.package-lock.json
PYTHON_TOOLS := .tools/python/installed
INTERPRETER  := .tools/code-interpreter.tar
SEAWEED      := .tools/seaweedfs/bin/weed
KUBERNETES   := .tools/kubernetes/debian
PROMTOOL     := .tools/promtool
E2B_CLIENTS  := .tools/e2b-python/installed e2e/clients/e2b/$(NODE_TOOLS)
SDK_PROJECTS := .tools/python-project/installed .tools/node-project/installed

# The latest release. Its programs, stored data and clients must work with today's code.
RELEASED := f9cb633
RELEASE  := .tools/release/$(RELEASED)

PASSED  := ROUSE_API_KEY,ROUSE_TEST_SLOWDOWN,ROUSE_TEST_SEED,ROUSE_TEST_FAULT,ROUSE_TEST_EXAMPLES,ROUSE_TEST_APPS,ROUSE_TEST_PACKAGES,ROUSE_TEST_IMAGES,ROUSE_TEST_SCREENSHOTS,ROUSE_TEST_FIRECRACKER,ROUSE_TEST_KERNEL
SUDO    := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=$(PASSED))
# sudo has a PATH of its own, which may lack Node and the other programs that tests run.
GO_TEST := go test -count=1 $(if $(SUDO),-exec '$(SUDO) env "PATH=$(PATH)"')

.PHONY: run build install uninstall dist images python-package node-package test-packages test-systemd test-chart test-kubernetes
.PHONY: test-firecracker-docker test test-unit test-e2e test-long test-cluster test-cluster-short test-apps test-firecracker test-firecracker-guest soak bench lint openapi fuzz clean packages

run: packages build
	$(SUDO) bin/rouse up --demo --dir '$(DIR)' --listen '$(LISTEN)'

packages:
	@scripts/install-packages redis-server busybox mkfs.ext4 iptables ip curl tar
	@scripts/install-packages npm || true

build:
	@command -v go >/dev/null || { echo 'Rouse is built with Go 1.26 or later; install it from https://go.dev/dl/' >&2; exit 1; }
	@test -e bin/rouse || echo 'The first build compiles Caddy and gVisor, which takes a few minutes.'
	@command -v npm >/dev/null && $(MAKE) --silent $(TERMINAL) || test -d $(TERMINAL) || echo 'npm could not fetch xterm.js, so the terminal in the dashboard will be plain text.' >&2
	$(call BUILD,bin)

# The edge embeds the dashboard's terminal emulator, if it is there.
$(TERMINAL): control/internal/dashboard/package-lock.json scripts/fetch-terminal
	@scripts/install-packages npm
	scripts/fetch-terminal $(<D) $@

# BUILD takes a folder, the linker's flags and the go command's environment.
define BUILD
$(strip $3 go build -ldflags='$(strip $2 -X main.version=$(VERSION))' -o $1/ ./cmd/...)
$(strip cd cmd/rouse-runsc && $3 $(GVISOR_GO) go build $(2:%=-ldflags=%) -o ../../$1/ .)
endef

INSTALLER = $(shell mkdir -p '$(DESTDIR)$(PREFIX)' 2>/dev/null && test -w '$(DESTDIR)$(PREFIX)' || echo sudo)

install: $(if $(DESTDIR),,packages) build
	$(INSTALLER) scripts/stage bin '$(PREFIX)' '$(DESTDIR)$(PREFIX)'
	@echo 'Installed. Start it with: sudo $(PREFIX)/bin/rouse up --demo'

uninstall:
	cd '$(DESTDIR)$(PREFIX)' && $(INSTALLER) rm -rf $(addprefix bin/rouse,'' -hostd -agent -runsc -pager -demo) share/rouse share/doc/rouse \
		$(patsubst configs/%,lib/systemd/system/%,$(wildcard configs/*.service)) \
		share/bash-completion/completions/rouse share/fish/vendor_completions.d/rouse.fish share/zsh/*/_rouse

dist: $(addprefix dist-,$(ARCHES)) python-package node-package

dist-%: $(TERMINAL) build $(NFPM)
	@mkdir -p dist
	$(call BUILD,.tools/linux-$*,-s,GOARCH=$* GOFLAGS=-trimpath)
	scripts/dist $(VERSION) $* .tools/linux-$*

images: $(TERMINAL) build .tools/host-base.tar
	@scripts/install-packages jq
	scripts/images $(VERSION) bin .tools/host-base.tar

.tools/host-base.tar:
	@scripts/install-packages mmdebstrap
	@mkdir -p .tools
	$(SUDO) mmdebstrap --quiet --variant=essential --include=busybox-static,ca-certificates,e2fsprogs,iptables \
		--dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' trixie $(@D)/partial-$(@F)
	mv $(@D)/partial-$(@F) $@

python-package: $(PYTHON_TOOLS)
	rm -f dist/*.whl
	.tools/python/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist ./sdk/python

node-package: $(NODE_TOOLS)
	rm -rf sdk/typescript/dist dist/*.tgz && mkdir -p dist
	node_modules/.bin/tsc -p sdk/typescript
	npm pack --loglevel=error --pack-destination dist ./sdk/typescript

# The SDKs are tested as users get them: each package is installed into an empty project.
.tools/python-project/installed: $(shell find sdk/python -name '*.py' -o -name '*.toml') | $(PYTHON_TOOLS)
	$(MAKE) --no-print-directory python-package
	python3 -m venv --clear --without-pip $(@D)
	.tools/python/bin/pip --python $(@D) install --quiet --disable-pip-version-check --constraint requirements.txt dist/*.whl pytest
	touch $@

.tools/node-project/installed: $(wildcard sdk/typescript/*.json sdk/typescript/src/* sdk/typescript/test/* examples/*.ts) | $(NODE_TOOLS)
	$(MAKE) --no-print-directory node-package
	rm -rf $(@D) && mkdir $(@D) && cp sdk/typescript/test/* examples/*.ts $(@D) && echo '{"type": "module"}' >$(@D)/package.json
	cd $(@D) && npm install --no-audit --no-fund --loglevel=error ../../dist/*.tgz && ../../node_modules/.bin/tsc --strict --target es2022 --module nodenext *.ts
	touch $@

test: test-unit test-e2e test-cluster-short
	@echo 'NOT RUN: the fuzzing of the API, the random tests and the test of 200 sandboxes. They are slow; see `make test-long`.'
	@echo 'NOT RUN: the Firecracker tests. They need KVM; see `make test-firecracker`.'
	@echo 'NOT RUN: the tests of databases, Next.js and other real software. They are large; see `make test-apps`.'
	@echo 'NOT RUN: the tests of systemd and Kubernetes. They need machines of their own; see `make test-systemd test-chart test-kubernetes`.'
	@echo 'NOT RUN: the tests of installed packages. They need a second build; see `make test-packages`.'

# The packages with tests, apart from e2e, and from the layout's, which run the go command and so must not be root's.
# Naming only those spares a race-enabled build of the programs.
UNIT = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v -e /e2e -e /internal/layout)

test-unit: packages build $(PROMTOOL)
	@scripts/install-packages gcc openssl
	$(PROMTOOL) test rules e2e/alerts.test.yaml
	go test -count=1 ./internal/layout
	CGO_ENABLED=1 $(GO_TEST) -race $(UNIT)

# The black-box tests that take longest. test-e2e leaves them out, unless RUN picks its tests.
LONG_TESTS := Schemathesis|RandomFileOperations|AfterRandomCalls|TwoHundredSandboxes

test-e2e: packages build guest-app $(NODE_TOOLS) $(PYTHON_TOOLS) $(SDK_PROJECTS) $(E2B_CLIENTS) $(RELEASE) $(INTERPRETER) e2e/apps/vite/$(NODE_TOOLS) e2e/apps/socketio/$(NODE_TOOLS)
	@scripts/install-packages jq openssl chromium
	go build -ldflags=-s -o .tools/ ./e2e/guestgrpc
	scripts/build-caddy .tools/caddy
	$(GO_TEST) -timeout 1h -parallel 6 $(if $(RUN),-run '$(RUN)',-skip '$(LONG_TESTS)') ./e2e

test-long: packages build guest-app $(PYTHON_TOOLS)
	$(GO_TEST) -timeout 1h -run '$(or $(RUN),$(LONG_TESTS))' ./e2e

# The short run has every fault too, with a shorter lease and outage.
test-cluster-short: SHORT = -short
test-cluster test-cluster-short: packages build guest-app $(NODE_TOOLS) $(SEAWEED) $(RELEASE)
	@scripts/install-packages chromium
	go build -tags nofence -o .tools/rouse-hostd-nofence ./cmd/rouse-hostd
	$(GO_TEST) $(or $(SHORT),-v) -timeout 1h -parallel 3 -run '$(RUN)' ./e2e/cluster

test-apps: export ROUSE_TEST_APPS = 1
test-apps: packages build guest-app $(NODE_TOOLS) $(INTERPRETER) e2e/apps/next/$(NODE_TOOLS) .tools/jupyter .tools/debian-apps.tar .tools/debian-docker.tar .tools/fossil.tar $(SEAWEED) $(RELEASE)
	@scripts/install-packages chromium
	go build -tags nofence -o .tools/rouse-hostd-nofence ./cmd/rouse-hostd
	$(GO_TEST) -timeout 30m -v -run '$(or $(RUN),DevServer|RealSoftware|FossilExample|DockerImage)' ./e2e
	$(GO_TEST) -timeout 30m -short -v -run '$(or $(RUN),RealSoftware)' ./e2e/cluster

.tools/debian-apps.tar: DEBS = postgresql,mariadb-server,redis-server,nginx,gunicorn,supervisor,sqlite3,default-jre-headless,chromium,openssh-server,git
.tools/debian-docker.tar: DEBS = docker.io,docker-cli
.tools/debian-bench.tar: DEBS = python3,python3-psycopg2,nodejs,default-jdk-headless,postgresql
.tools/debian-apps.tar .tools/debian-docker.tar .tools/debian-bench.tar: e2e/apps/debian/build.sh
.tools/fossil.tar: examples/fossil/build-image.sh
.tools/systemd-root.tar: e2e/systemd/build-root.sh
.tools/debian-apps.tar .tools/debian-docker.tar .tools/debian-bench.tar .tools/fossil.tar .tools/systemd-root.tar:
	@scripts/install-packages mmdebstrap
	$(SUDO) $< $(@D)/partial-$(@F) $(DEBS)
	mv $(@D)/partial-$(@F) $@

test-packages: export ROUSE_TEST_PACKAGES = $(VERSION)
test-packages: packages guest-app dist-$(shell go env GOARCH 2>/dev/null)
	@scripts/install-packages git
	$(GO_TEST) -timeout 20m -v -run Installed ./e2e

test-systemd: build $(NFPM) .tools/systemd-root.tar $(RELEASE)/dist
	@scripts/install-packages mkfs.ext4 qemu-system-x86_64
	@mkdir -p dist
	scripts/dist $(VERSION) amd64 bin
	$(SUDO) env ACCEL=$(ACCEL) e2e/systemd/run.sh .tools/systemd-root.tar $(RELEASE)/dist/*.deb dist/rouse_$(VERSION)_amd64.deb

$(RELEASE)/dist: | $(RELEASE) $(NFPM)
	cd $(RELEASE) && mkdir -p dist && NFPM='$(abspath $(NFPM))' scripts/dist 0.1.0 amd64 bin

test-chart: $(KUBERNETES)
	$(GO_TEST) -v -run Chart ./e2e/kubernetes

# A kubelet changes the whole machine's sysctls and cgroups.
test-kubernetes: export ROUSE_TEST_IMAGES = $(VERSION)
test-kubernetes: packages guest-app images $(KUBERNETES) $(SEAWEED)
	@test '$(THROWAWAY)' = 1 || { echo 'This runs a kubelet. On a machine that you can throw away, run: make $@ THROWAWAY=1' >&2; exit 1; }
	$(GO_TEST) -timeout 4h -v -run Kubelet ./e2e/kubernetes

$(KUBERNETES):
	scripts/install-kubernetes .tools/kubernetes

# The tests that depend on the runtime and need no injected fault.
WAKE_TESTS    := WakeFromEach|LateListener|LargePost|AnyLocalAddress|PassThrough|OutlivesSleep|DeletedSandboxNever|DamagedImage
RUNTIME_TESTS := FiftySleeps|ClockIsRight|TimersAcross|ShareNoRandomness|DiskGrows|EachKindOfImage|ImageRunsAs|NoShell|ReadyPath|BecomesATemplate|ProcessOne|DifferLittle|LargeImage|DamagedPage|PagesAreLoading|FreeMemoryGoes|KernelReseeds|MicroVMMoves
GUEST_TESTS   := StreamedExec|WholeTree|ExhaustsMemory|Terminal|Folders|Watch|ForksKeep|SnapshotOfEach|UsageAccrues|GuestsReach|FillsItsDisk|AsAUser|Setuid|RatesHold|DeletedFilesGive

test-firecracker test-firecracker-guest test-firecracker-docker bench: export ROUSE_TEST_FIRECRACKER = $(abspath $(FIRECRACKER))
test-firecracker test-firecracker-guest test-firecracker-docker bench: export ROUSE_TEST_KERNEL = $(abspath $(KERNEL))
CHECK_FIRECRACKER = test -x '$(FIRECRACKER)' -a -f '$(KERNEL)' || { echo 'Usage: make $@ FIRECRACKER=/path/to/firecracker KERNEL=/path/to/vmlinux' >&2; exit 1; }

test-firecracker: packages build guest-app $(SEAWEED)
	@$(CHECK_FIRECRACKER)
	scripts/build-caddy .tools/caddy
	$(GO_TEST) -timeout 4h -v ./hostd/internal/firecracker
	$(GO_TEST) -timeout 4h -v -parallel 1 -run '$(or $(RUN),$(WAKE_TESTS)|$(RUNTIME_TESTS))' ./e2e

test-firecracker-guest: packages build guest-app
	@$(CHECK_FIRECRACKER)
	$(GO_TEST) -timeout 4h -v -parallel 1 -run '$(or $(RUN),$(GUEST_TESTS))' ./e2e

test-firecracker-docker: export ROUSE_TEST_APPS = 1
test-firecracker-docker: packages build .tools/debian-docker.tar
	@$(CHECK_FIRECRACKER)
	$(GO_TEST) -timeout 4h -v -run DockerImage ./e2e

soak: packages build guest-app
	$(GO_TEST) -timeout 0 -v ./e2e/soak -for $(SOAK) $(ARGS)

bench: packages build guest-app $(INTERPRETER) .tools/nginx .tools/ngx_stream_module.so .tools/debian-bench.tar $(RELEASE) $(SEAWEED)
	@scripts/install-packages mkfs.xfs openssl
	go build -o .tools/ ./e2e/bench
	$(SUDO) .tools/bench $(ARGS)

# Installing the package would start a web server on this machine.
.tools/nginx:
	@mkdir -p .tools
	cd .tools && if command -v nginx; then ln -s "$$(command -v nginx)" .; else \
		apt-get download nginx && dpkg-deb --fsys-tarfile nginx_*.deb | tar -x --strip-components=3 ./usr/sbin/nginx && rm nginx_*.deb; fi

# Installing the package would start Prometheus on this machine.
$(PROMTOOL):
	@mkdir -p .tools
	cd .tools && if command -v promtool; then ln -s "$$(command -v promtool)" .; else \
		package=$$(apt-cache show promtool >/dev/null 2>&1 && echo promtool || echo prometheus) && apt-get download $$package && \
		dpkg-deb --fsys-tarfile $${package}_*.deb | tar -x --strip-components=3 ./usr/bin/promtool && rm $${package}_*.deb; fi

.tools/ngx_stream_module.so:
	@mkdir -p .tools
	cd .tools && apt-get download libnginx-mod-stream && dpkg-deb --fsys-tarfile libnginx-mod-stream_*.deb | tar -x --strip-components=5 ./usr/lib/nginx/modules/$(@F) && rm libnginx-mod-stream_*.deb

.PHONY: guest-app
guest-app:
	go build -ldflags=-s -o .tools/ ./e2e/guestapp

$(NODE_TOOLS) e2e/apps/vite/$(NODE_TOOLS) e2e/apps/socketio/$(NODE_TOOLS) e2e/apps/next/$(NODE_TOOLS) e2e/clients/e2b/$(NODE_TOOLS): %node_modules/.package-lock.json: %package-lock.json
	@scripts/install-packages npm
	cd ./$* && npm ci --no-audit --no-fund --loglevel=error

# For the Python of the code-interpreter template.
.tools/jupyter: $(PYTHON_TOOLS)
	.tools/python/bin/pip install --quiet --disable-pip-version-check --no-compile --target $@ --python-version 3.13 --only-binary :all: jupyterlab

$(PYTHON_TOOLS): requirements.txt
	@scripts/install-packages python3
	python3 -m venv .tools/python
	.tools/python/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

.tools/e2b-python/installed: e2e/clients/e2b/requirements.txt | $(PYTHON_TOOLS)
	python3 -m venv --clear --without-pip $(@D)
	.tools/python/bin/pip --python $(@D) install --quiet --disable-pip-version-check --requirement $<
	touch $@

# The tests find it through the link.
$(RELEASE):
	scripts/build-release $(RELEASED) $@
	ln -sfn $(RELEASED) $(@D)/latest

$(SEAWEED):
	scripts/install-seaweedfs .tools/seaweedfs

$(INTERPRETER): configs/code-interpreter.sh
	@scripts/install-packages mmdebstrap
	@mkdir -p .tools
	$(SUDO) env OUT=$@ $< --quiet

# What both the linters and the tests use. With this in place they can run at once.
.PHONY: shared-tools
shared-tools: $(TERMINAL) $(NODE_TOOLS) $(PYTHON_TOOLS) $(RELEASE)
	@scripts/install-packages shellcheck jq

lint: shared-tools $(LINTER) $(GENERATOR) $(APIDIFF) $(OASDIFF)
	$(LINTER) run
	cd cmd/rouse-runsc && $(GVISOR_GO) ../../$(LINTER) run
	node_modules/.bin/eslint
	node_modules/.bin/tsc -p sdk/typescript --noEmit
	node_modules/.bin/tsc -p control/internal/dashboard
	.tools/python/bin/ruff check --no-cache
	.tools/python/bin/ruff format --no-cache --check sdk examples internal/kernels
	.tools/python/bin/mypy --strict --cache-dir .tools/mypy sdk/python/src examples/*.py
	.tools/python/bin/mypy --strict --cache-dir .tools/mypy --ignore-missing-imports internal/kernels/*.py
	shellcheck scripts/* configs/*.sh configs/deb-hooks e2e/systemd/*.sh e2e/apps/*/*.sh examples/*.sh examples/*/*.sh .ci/run
	scripts/generate-sdk-types --check
	scripts/check-compatibility $(RELEASE)

$(LINTER): COMMAND = github.com/golangci/golangci-lint/v2/cmd/golangci-lint
$(GENERATOR): COMMAND = github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen
$(NFPM): COMMAND = github.com/goreleaser/nfpm/v2/cmd/nfpm
$(APIDIFF): COMMAND = golang.org/x/exp/cmd/apidiff
$(OASDIFF): COMMAND = github.com/oasdiff/oasdiff
$(LINTER) $(GENERATOR) $(NFPM) $(APIDIFF) $(OASDIFF):
	rm -f .tools/$(notdir $(COMMAND))-v*
	$(GVISOR_GO) GOBIN='$(CURDIR)/.tools' go install $(COMMAND)@$(@:.tools/$(notdir $(COMMAND))-%=%)
	mv .tools/$(notdir $(COMMAND)) $@

openapi: shared-tools $(GENERATOR)
	go test ./control/api -run Document -update
	scripts/generate-sdk-types

fuzz:
	scripts/fuzz $(FUZZTIME) $(UNIT)

clean:
	rm -rf bin dist .tools node_modules $(TERMINAL)
