# make run     build, and start Rouse on this machine with a demo app
# make build   put every program in bin/
# make test    unit tests with the race detector, then black-box tests on real sandboxes and a cluster
# make bench   compare the warm path and the wakes with their baselines
# make lint    golangci-lint, eslint and shellcheck
# make fuzz    run each fuzzer for FUZZTIME

DIR      ?= $(CURDIR)/.rouse
LISTEN   ?= 127.0.0.1:8080
FUZZTIME ?= 20s

# Every program is static, because some of them run inside guests. One setting
# for builds and linters also lets them share the compiled packages.
export CGO_ENABLED := 0
export PATH := $(PATH):/usr/sbin:/sbin

# gVisor needs a newer Go than the rest. The go command downloads it.
GVISOR_GO := GOTOOLCHAIN=go1.27.3
LINTER    := .tools/golangci-lint-v2.15.0
NODE_TOOLS   := node_modules/.package-lock.json
PYTHON_TOOLS := .tools/python/bin/schemathesis
INTERPRETER  := .tools/code-interpreter.tar
SEAWEED      := .tools/seaweedfs/bin/weed

PASSED  := ROUSE_API_KEY,ROUSE_TEST_SLOWDOWN,ROUSE_TEST_SEED,ROUSE_TEST_FAULT,ROUSE_TEST_EXAMPLES,ROUSE_TEST_APPS,ROUSE_TEST_SCREENSHOTS,ROUSE_TEST_FIRECRACKER,ROUSE_TEST_KERNEL
SUDO    := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=$(PASSED))
GO_TEST := go test -count=1 $(if $(SUDO),-exec '$(SUDO)')

.PHONY: run build test test-unit test-e2e test-cluster test-cluster-short test-apps test-firecracker test-firecracker-guest bench lint openapi fuzz clean packages

run: packages build
	$(SUDO) bin/rouse up --demo --dir '$(DIR)' --listen '$(LISTEN)'

packages:
	@scripts/install-packages redis-server busybox mkfs.ext4 iptables ip curl tar

build:
	@command -v go >/dev/null || { echo 'Rouse is built with Go 1.26 or later; install it from https://go.dev/dl/' >&2; exit 1; }
	@test -e bin/rouse || echo 'The first build compiles Caddy and gVisor, which takes a few minutes.'
	go build -o bin/ ./cmd/...
	cd cmd/rouse-runsc && $(GVISOR_GO) go build -o ../../bin/ .

test: test-unit test-e2e test-cluster-short
	@echo 'NOT RUN: the Firecracker tests. They need KVM; see `make test-firecracker`.'
	@echo 'NOT RUN: the tests of Next.js and Jupyter. They are large; see `make test-apps`.'

# The packages with tests, apart from e2e. Naming only those spares a second, race-enabled build of Caddy.
UNIT = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v /e2e)

test-unit: packages build
	@scripts/install-packages gcc
	CGO_ENABLED=1 $(GO_TEST) -race $(UNIT)

test-e2e: packages build guest-app $(NODE_TOOLS) $(PYTHON_TOOLS) $(INTERPRETER) e2e/apps/vite/$(NODE_TOOLS)
	@scripts/install-packages jq openssl chromium
	go build -ldflags=-s -o .tools/ ./e2e/guestgrpc
	scripts/build-caddy .tools/caddy
	$(GO_TEST) -timeout 15m -parallel 6 -run '$(RUN)' ./e2e

# The short run has every fault too, with a shorter lease and outage.
test-cluster-short: SHORT = -short
test-cluster test-cluster-short: packages build guest-app $(SEAWEED)
	go build -tags nofence -o .tools/rouse-hostd-nofence ./cmd/rouse-hostd
	$(GO_TEST) $(or $(SHORT),-v) -timeout 1h -run '$(RUN)' ./e2e/cluster

test-apps: export ROUSE_TEST_APPS = 1
test-apps: packages build guest-app $(NODE_TOOLS) $(INTERPRETER) e2e/apps/next/$(NODE_TOOLS) .tools/jupyter
	@scripts/install-packages chromium
	$(GO_TEST) -timeout 20m -v -run DevServer ./e2e

# The tests that depend on the runtime and need no injected fault.
WAKE_TESTS    := WakeFromEach|LateListener|LargePost|AnyLocalAddress|PassThrough|OutlivesSleep|DeletedSandboxNever|DamagedImage
RUNTIME_TESTS := FiftySleeps|ClockIsRight|ShareNoRandomness|DiskGrows|EachKindOfImage
GUEST_TESTS   := StreamedExec|WholeTree|ExhaustsMemory|Terminal|Folders|Watch|ForksKeep|SnapshotOfEach|UsageAccrues|GuestsReach|FillsItsDisk

test-firecracker test-firecracker-guest bench: export ROUSE_TEST_FIRECRACKER = $(abspath $(FIRECRACKER))
test-firecracker test-firecracker-guest bench: export ROUSE_TEST_KERNEL = $(abspath $(KERNEL))
CHECK_FIRECRACKER = test -x '$(FIRECRACKER)' -a -f '$(KERNEL)' || { echo 'Usage: make $@ FIRECRACKER=/path/to/firecracker KERNEL=/path/to/vmlinux' >&2; exit 1; }

test-firecracker: packages build guest-app
	@$(CHECK_FIRECRACKER)
	$(GO_TEST) -timeout 4h -v ./hostd/internal/firecracker
	$(GO_TEST) -timeout 4h -v -parallel 1 -run '$(or $(RUN),$(WAKE_TESTS)|$(RUNTIME_TESTS))' ./e2e

test-firecracker-guest: packages build guest-app
	@$(CHECK_FIRECRACKER)
	$(GO_TEST) -timeout 4h -v -parallel 1 -run '$(or $(RUN),$(GUEST_TESTS))' ./e2e

bench: packages build guest-app
	@scripts/install-packages mkfs.xfs
	go build -o .tools/ ./e2e/bench
	$(SUDO) .tools/bench $(ARGS)

.PHONY: guest-app
guest-app:
	go build -ldflags=-s -o .tools/ ./e2e/guestapp

$(NODE_TOOLS) e2e/apps/vite/$(NODE_TOOLS) e2e/apps/next/$(NODE_TOOLS): %node_modules/.package-lock.json: %package-lock.json
	@scripts/install-packages npm
	cd ./$* && npm ci --no-audit --no-fund --loglevel=error

# For the Python of the code-interpreter template.
.tools/jupyter: $(PYTHON_TOOLS)
	.tools/python/bin/pip install --quiet --disable-pip-version-check --no-compile --target $@ --python-version 3.13 --only-binary :all: jupyterlab

$(PYTHON_TOOLS):
	@scripts/install-packages python3
	python3 -m venv .tools/python
	.tools/python/bin/pip install --quiet --disable-pip-version-check schemathesis==4.32.5

$(SEAWEED):
	scripts/install-seaweedfs .tools/seaweedfs

$(INTERPRETER): configs/code-interpreter.sh
	@scripts/install-packages mmdebstrap
	@mkdir -p .tools
	$(SUDO) env OUT=$@ $< --quiet

lint: $(LINTER) $(NODE_TOOLS)
	@scripts/install-packages shellcheck
	$(LINTER) run
	cd cmd/rouse-runsc && $(GVISOR_GO) ../../$(LINTER) run
	node_modules/.bin/eslint
	shellcheck scripts/* configs/*.sh examples/*.sh .ci/run

$(LINTER):
	$(GVISOR_GO) GOBIN='$(CURDIR)/.tools' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv .tools/golangci-lint $@

openapi:
	go test ./control/api -run Document -update

fuzz:
	scripts/fuzz $(FUZZTIME) $(UNIT)

clean:
	rm -rf bin .tools node_modules
