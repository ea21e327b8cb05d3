# `make` builds everything into build/. The README and docs/payloads.md describe the rest.

HOST_ARCH := $(shell go env GOHOSTARCH 2>/dev/null)
ifeq ($(HOST_ARCH),)
$(error Go is not on PATH: install Go 1.26 or later, then run make again)
endif

# What the charms and payloads are for: amd64 or arm64.
ARCH ?= $(HOST_ARCH)
# The demo and the scenarios take conda-forge's last build, which saves compiling one and runs on cgroup v1.
LAB_KUBERNETES := $(or $(KUBERNETES_VERSION),1.34.3)
# A series in pins/ is compiled and an older version comes from conda-forge, unless KUBERNETES_DIR names a folder of its programs.
SERIES := $(sort $(patsubst pins/kubernetes-%,%,$(wildcard pins/kubernetes-*)))
NEWEST := $(lastword $(SERIES))
KUBERNETES_VERSION ?= $(NEWEST)
KUBERNETES_DIR ?=
PAYLOAD_DIR ?= build/payloads
# The demo passes -lean.
PAYLOAD_FLAGS :=
# What `juju status --format=yaml` shows as charm-version.
VERSION ?= $(shell git describe --always --tags 2>/dev/null || echo unknown)$(if $(shell git --no-optional-locks status --porcelain 2>/dev/null),-dirty)

ifeq ($(filter $(ARCH),amd64 arm64),)
$(error ARCH is "$(ARCH)": choose amd64 or arm64)
endif

# One set of flags for building, vetting, linting and testing, so that Go's cache serves them all.
# No program keeps its debug information, and the compiler takes a fifth less time without.
export GOFLAGS := -buildvcs=false -trimpath -gcflags=all=-dwarf=false
# It takes a sixth less again with more memory. What needs much more of that, or is measured, has Go's defaults.
export GOGC := 400
export GOMEMLIMIT := 3GiB
audit bench lint: GOGC := 100
audit bench lint: GOMEMLIMIT := off
export CGO_ENABLED := 0
# Go fetches the patched release that go.mod names, unless the caller names another, and a newer one for a pin that needs it.
export GOTOOLCHAIN := $(or $(filter go1%,$(GOTOOLCHAIN:+auto=)),$(shell sed -n 's/^toolchain //p' go.mod))+auto
export KUBERNETES_DIR
GO_BUILD := .ci/quiet go build -ldflags '-s -w'
# The detector would sleep for a second at the end of each package.
RACE_TEST := CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -vet=off -timeout 30m
FIRST_RELEASE := 3786e60
TEST_TAGS := scenario,soak
# Each of these takes a cluster of its own through several minutes.
LONG_SCENARIOS := ^Test(Etcd|HA|Releases|Long)
# These play hooks in turn, which the race detector makes several times slower. `make soak-race` has them with it.
SIMULATIONS := ./tests/property/ ./charms/etcd/ ./lib/charm/upgrade/
# These start no goroutine, and a second build of the clouds' SDKs for the detector would take minutes.
SERIAL := ./lib/cloud/ec2/ ./lib/cloud/gce/ ./charms/cloud-integrator/ ./hooks/cloud-integrator/ ./tests/tree/
# qemu's user emulation passes on neither a list of sockets nor TCP_INFO.
BEYOND_EMULATION := TestClosingConnectionsSparesTheListener|TestSilentServerStalls

PACK := build/obj/pack
RUN_PACK := .ci/quiet $(PACK)
PROGRAMS := build/obj/$(ARCH)
SUFFIX := $(if $(filter $(ARCH),$(HOST_ARCH)),,-$(ARCH))
CHARMS := $(patsubst charms/%/metadata.yaml,build/charms/leadline-%$(SUFFIX).charm,$(wildcard charms/*/metadata.yaml))
INTEGRATOR := build/charms/leadline-cloud-integrator$(SUFFIX).charm
CORE_CHARMS := $(filter-out $(INTEGRATOR),$(CHARMS))
PAYLOAD_NAMES := master worker etcd
ARCH_PAYLOADS := $(PAYLOAD_NAMES:%=$(PAYLOAD_DIR)/%-$(ARCH).tar.zst)
HOST_PAYLOADS := $(if $(SUFFIX),,$(PAYLOAD_NAMES:%=$(PAYLOAD_DIR)/%.tar.zst))

RELEASE := leadline-$(VERSION)-$(ARCH).tar

MAKEFLAGS += --no-builtin-rules --no-print-directory
# Go uses every core, and two of its builds at once would each compile the packages that they have in common.
.NOTPARALLEL:
# Side by side, for FIRST and SECOND that have little in common.
BOTH := -j2 -f .ci/both.mk KUBERNETES_VERSION='$(LAB_KUBERNETES)'
.PHONY: all core charms payloads examples bundles dist release audit reference tools check lint vet unit unit-simulations unit-packages emulated props test acceptance conformance \
	soak sabotage bench demo demo-full demo-firewall controller first-release registry prometheus caller s3-store kube-router qemu aws clean compiler lab-packages FORCE
# Go and the packer each know what is up to date, so make always asks them, and keeps what they made.
.PRECIOUS: $(PROGRAMS)/%

all: core charms build/leadline-catalog $(if $(SUFFIX),,$(if $(wildcard bundles),bundles))

# The lab, and what a cluster there needs unless it has a cloud.
core: tools build/lab build/juju-leadline $(CORE_CHARMS) payloads examples

charms: $(CHARMS)

payloads: $(ARCH_PAYLOADS) $(HOST_PAYLOADS)

examples: $(PROGRAMS)/cmd/smoke $(PACK)
	@$(RUN_PACK) example -arch $(ARCH) -out build/examples/images.tar $<

bundles: charms payloads $(PACK)
	@$(RUN_PACK) bundles bundles

dist: dist-amd64 dist-arm64

dist-%: FORCE
	@$(MAKE) audit ARCH=$*
	@$(MAKE) release ARCH=$*

audit: $(PACK) compiler
	@$(RUN_PACK) audit -arch $(ARCH) -kubernetes-version '$(KUBERNETES_VERSION)' -kubernetes-dir "$$KUBERNETES_DIR" pins/advisories.yaml

release: charms payloads $(PROGRAMS)/cmd/juju-leadline $(PROGRAMS)/cmd/leadline-catalog
	@$(RUN_PACK) dist -arch $(ARCH) -version '$(VERSION)' -programs $(PROGRAMS) -payloads $(PAYLOAD_DIR) -out dist/$(RELEASE) build/charms
	@cd dist && sha256sum $(RELEASE) >$(RELEASE).sha256

reference: $(PACK)
	@$(RUN_PACK) reference docs/reference.md

tools: $(PACK) compiler lab-packages
	@$(RUN_PACK) tools -kubernetes-version '$(KUBERNETES_VERSION)' build/tools

$(CHARMS): build/charms/leadline-%$(SUFFIX).charm: $(PROGRAMS)/hooks/% $(PROGRAMS)/cmd/dispatch $(PACK)
	@$(RUN_PACK) charm -arch $(ARCH) -programs $(PROGRAMS) -version '$(VERSION)' -out $@ $*

$(ARCH_PAYLOADS): $(PAYLOAD_DIR)/%-$(ARCH).tar.zst: $(PROGRAMS)/cmd/pause $(PROGRAMS)/cmd/smoke $(PROGRAMS)/cmd/volume $(PACK) compiler
	@$(RUN_PACK) payload $(PAYLOAD_FLAGS) -arch $(ARCH) -programs $(PROGRAMS) -out $@ \
		-kubernetes-version '$(KUBERNETES_VERSION)' -kubernetes-dir "$$KUBERNETES_DIR" $*

# The bundles name no architecture.
$(HOST_PAYLOADS): %.tar.zst: %-$(ARCH).tar.zst
	@ln -sf $(<F) $@

$(PROGRAMS)/%: FORCE
	@GOOS=linux GOARCH=$(ARCH) $(GO_BUILD) -o $@ ./$*

$(PACK) build/juju-leadline build/leadline-catalog build/lab: FORCE
	@$(GO_BUILD) -o $@ ./cmd/$(@F)

# The linter runs vet's checks too.
check: lint unit

# The linter's cache holds absolute paths. Shared, it would look for nolint comments in another checkout's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/build/lint-cache
lint: $(PACK)
	@$(RUN_PACK) linter build/tools
	build/tools/bin/golangci-lint run --allow-serial-runners --build-tags $(TEST_TAGS) ./...

vet:
	go vet -tags $(TEST_TAGS) ./...

unit: compiler
	@$(MAKE) $(BOTH) FIRST=unit-packages SECOND=unit-simulations

# These have no deadlines, and take the time in which the others wait.
unit-simulations:
	nice go test -vet=off -timeout 30m $(SIMULATIONS)

unit-packages: compiler
	$(RACE_TEST) $$(go list ./... | grep -Fvx $(patsubst ./%/,-e leadline/%,$(SIMULATIONS) $(SERIAL)))
	go test -vet=off $(SERIAL)

# arm64 under qemu's user emulation. That runs one program, and not those that it starts.
emulated: compiler
	@.ci/need qemu-user-static:qemu-aarch64-static
	@$(MAKE) charms payloads ARCH=arm64 KUBERNETES_VERSION=$(NEWEST)
	GOARCH=arm64 go test -vet=off -exec qemu-aarch64-static -timeout 60m -skip '$(BEYOND_EMULATION)' ./actions/... ./charms/... ./lib/... ./tests/property/
	go test -tags soak -vet=off -count=1 -v ./tests/emulated/

controller props conformance sabotage bench: KUBERNETES_VERSION = $(LAB_KUBERNETES)

# What the quick scenarios need.
props: all registry prometheus

registry: build/leadline-catalog
	@.ci/borrow build/tools/bin docker-registry docker-registry
	@.ci/borrow build/tools/bin nginx nginx

prometheus:
	@.ci/borrow build/tools/bin prometheus prometheus promtool

# A pod's program that keeps calling the API.
caller:
	@$(GO_BUILD) -o build/tools/caller ./tests/caller

s3-store kube-router: $(PACK)
	@$(RUN_PACK) $@ build/tools

qemu:
	@.ci/need qemu-system-x86:qemu-system-x86_64 e2fsprogs:mkfs.ext4

aws: $(PACK)
	@.ci/need awscli:aws
	@$(RUN_PACK) image -out build/tools/controllers/ec2.tar aws-cloud-controller-manager

test: props
	@$(MAKE) $(BOTH) FIRST=controller SECOND=lint
	@$(MAKE) unit
	go test -tags scenario -vet=off -count=1 -v -timeout 75m -skip '$(LONG_SCENARIOS)' ./tests/scenarios/

# A confined Juju reads no file in /tmp, and so the scenarios' files go under build.
acceptance: charms payloads build/juju-leadline
	@test -n '$(MODEL)' || { echo 'Name an empty model, as in: make acceptance MODEL=CONTROLLER:MODEL' >&2; exit 1; }
	@$(RUN_PACK) kubectl -kubernetes-version '$(KUBERNETES_VERSION)' build/tools && mkdir -p build/tmp
	TMPDIR='$(CURDIR)/build/tmp' go test -tags scenario -vet=off -count=1 -v -timeout 120m -run '^TestCore' ./tests/scenarios/ -model '$(MODEL)'

# The charms and payloads from which every later release must refresh.
first-release: compiler
	@test -d build/first-release || { mkdir -p build/first-release.part && git archive $(FIRST_RELEASE) | tar -x -C build/first-release.part && mv build/first-release.part build/first-release; }
	@$(MAKE) -C build/first-release charms payloads VERSION=$(FIRST_RELEASE)

# The payloads of another Kubernetes, beside those that the scenarios mostly use.
series-%: FORCE
	@$(MAKE) payloads KUBERNETES_VERSION=$* KUBERNETES_DIR= PAYLOAD_DIR=build/payloads/$*

conformance: all series-$(NEWEST)
	@$(RUN_PACK) conformance -kubernetes-version $(NEWEST) build/tools/conformance
	go test -tags 'scenario soak' -vet=off -count=1 -v -timeout 0 -run '^TestConformance' ./tests/scenarios/ $(if $(FOCUS),-focus '$(FOCUS)')

# Each part takes under an hour on 2 cores. TESTS holds the beginnings of its tests' names, less "Test",
# and tests/tree holds that every long test is in one part.
SOAK_PARTS := etcd ha door faults network keys data releases upgrades vm cloud saboteur seeds more-seeds rotations
SOAKS := $(SOAK_PARTS:%=soak-%)
.PHONY: $(SOAKS) soak-race

soak:
	@for part in $(SOAKS) soak-race; do echo "== make $$part"; $(MAKE) $$part || failed="$$failed $$part"; done; \
		test -z "$$failed" || { echo "These parts failed:$$failed" >&2; exit 1; }

$(SOAKS): KUBERNETES_VERSION = $(LAB_KUBERNETES)
$(SOAKS):
	go test -tags $(TEST_TAGS) -vet=off -count=1 -v -timeout 2h -p 1 -run '^Test($(TESTS))' $(or $(PACKAGES),./tests/scenarios/)

soak-etcd: TESTS = Etcd
soak-etcd: core s3-store

soak-ha: TESTS = HA
soak-ha: core caller

soak-door: TESTS = LongDoor
soak-door: core

soak-faults: TESTS = LongNodeFaults|LongClusterFaults|LongUsersMistakes|LongRepairs|LongBrokenNode|LongProbes|LongCondition|LongFleet|LongAlerts
soak-faults: core prometheus

soak-network: TESTS = LongDualStack|LongWireGuard|LongOwnCNI|LongMachines|LongOneMachine|LongFollowsAnotherCNI|LongLabDoes
soak-network: core kube-router

soak-keys: TESTS = LongReturnsWithExpired|LongWhoIsOut|LongSnapshotsOutlive|LongLaterMasters|LongACANear|LongTheAPIChains|LongSecrets
soak-keys: core $(INTEGRATOR) caller

soak-data: TESTS = LongClusterKeeps|LongARelation|LongVolumes|LongUnknown|LongReservation|LongShutdown|SoakKills
soak-data: core $(INTEGRATOR)

soak-releases: TESTS = Releases|LongRefresh|LongOlderProxy|LongDist|SoakDemo
soak-releases: all registry s3-store caller series-1.33.4 first-release

soak-upgrades: TESTS = LongUpgrade
soak-upgrades: core $(SERIES:%=series-%)

soak-vm: TESTS = LongVirtual|LongEtcdOutlivesAPowerCut|LongLabOnCgroupV2
soak-vm: core qemu series-$(NEWEST)

soak-cloud: TESTS = LongCloud|SoakTheAudits
soak-cloud: PACKAGES = ./lib/cloud/ec2/ ./tests/scenarios/
soak-cloud: core $(INTEGRATOR) aws

soak-saboteur: TESTS = SoakSaboteur
soak-saboteur: core

soak-seeds: TESTS = SoakSeeds
soak-seeds: PACKAGES = ./tests/property/

soak-more-seeds: TESTS = SoakMoreSeeds
soak-more-seeds: PACKAGES = ./tests/property/

soak-rotations: TESTS = SoakRotationSeeds|SoakAnyOrder
soak-rotations: PACKAGES = ./tests/property/ ./charms/etcd/

soak-race: compiler
	$(RACE_TEST) -count=1 $(SIMULATIONS)

sabotage: core
	go test -tags 'scenario soak' -vet=off -count=1 -v -timeout 0 -run '^TestSoakSaboteur' ./tests/scenarios/ $(if $(SEEDS),-seeds '$(SEEDS)') $(if $(WORKERS),-workers '$(WORKERS)')

# BENCH is a pattern, as for go test -bench. Linking the packages that have no benchmark would take minutes.
BENCH ?= .
BENCHMARKED = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func Benchmark' ./lib ./tests/property)))
bench: all series-1.33.4
	go test -vet=off -timeout 120m -run '^$$' -bench '$(BENCH)' $(BENCHMARKED)
	go test -tags scenario -vet=off -timeout 240m -run '^$$' -bench '$(BENCH)' -benchtime 1x ./tests/scenarios/

# $(call step,NUMBER,WHAT,MINUTES)
step = @printf '\n[%s/4] %s (about %s min on 2 cores, the first time)\n' '$1' '$2' '$3'

demo demo-firewall demo-full:
	$(call step,1,Installing packages and compiling the packer,1)
	@$(MAKE) lab-packages $(PACK)
	$(call step,2,Compiling Juju and the charms,5)
	@$(MAKE) $(BOTH) FIRST=tools SECOND='build/lab build/juju-leadline $(CORE_CHARMS) $(if $(filter demo-firewall,$@),$(INTEGRATOR))'
	$(call step,3,Compiling what the nodes run while the controller starts,$(if $(filter demo-full,$@),9,4))
	@$(MAKE) $(BOTH) FIRST=controller SECOND='payloads $(if $(filter demo-full,$@),examples,PAYLOAD_FLAGS=-lean)'
	$(call step,4,Deploying the cluster,2)
	build/lab $(@:-full=)

controller: tools build/lab
	@build/lab up --machines 0

clean:
	rm -rf build dist

compiler:
	@.ci/need gcc:gcc pkg-config:pkg-config libc6-dev:/usr/include/stdio.h libseccomp-dev:/usr/include/seccomp.h

# Only root can start the lab, so anyone else may build without these.
lab-packages: | compiler
	@.ci/need debootstrap:debootstrap debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg \
		systemd-container:systemd-nspawn iproute2:ip iptables:iptables-legacy nftables:nft openssh-client:ssh util-linux:nsenter procps:watch \
		|| [ "$$(id -u)" != 0 ]
