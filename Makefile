GO       ?= go
DURATION ?= 10m
SEED     ?= 0
REPLICAS ?= 3
# For `make image`.
ARCHS    ?= amd64 arm64
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
COMMIT   ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)

arch    = $(shell $(GO) env GOHOSTARCH)
gobin   = $(or $(shell $(GO) env GOBIN),$(firstword $(subst :, ,$(shell $(GO) env GOPATH)))/bin)
# Go compiles every package again for another -trimpath or CGO_ENABLED. So all targets use its defaults,
# and share what they compile, unless STATIC=1 asks for the flags of a release.
compile = $(if $(STATIC),CGO_ENABLED=0) $(GO) build $(if $(STATIC),-trimpath) -ldflags '-s -w'
stamps  = $(addprefix -X=github.com/kubewake/kubewake/internal/daemon/version.,version=$(VERSION) commit=$(COMMIT))
# The race detector needs a C compiler. `make test RACE=` turns it off.
RACE   ?= $(if $(and $(filter 1,$(shell $(GO) env CGO_ENABLED)),$(shell command -v $$($(GO) env CC))),-race)
# The module in tools/ only pins versions, and has no code.
modules = $(filter-out ./tools,$(patsubst %/go.mod,%,$(shell find . -name node_modules -prune -o -name go.mod -print)))
tested  = $(CURDIR)/bin/kubewake-test
# Most tests wait on servers, so more of them run at once than there are cores.
gotest  = KUBEWAKE_TEST_BINARY='$(tested)' $(GO) test $(RACE) -count=1 -timeout 20m -parallel 8

.PHONY: help build install image demo test compat tested lint test-matrix test-node test-release robustness robustness-broken bench servers clean

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/kubewake (STATIC=1 links it statically, as a release is)
	$(compile) -o bin/kubewake ./cmd/bridge

install: ## Install kubewake into GOBIN
	$(compile) -o '$(gobin)/kubewake' ./cmd/bridge

image: ## Build an OCI image in bin/image, with no container engine (VERSION=v0.1.0 PUSH=registry.example.com/kubewake)
	for arch in $(ARCHS); do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$$arch $(GO) build -trimpath -ldflags '-s -w $(stamps)' -o bin/linux-$$arch/kubewake ./cmd/bridge || exit; \
	done
	$(GO) run -C tools/image . -out '$(CURDIR)/bin/image' -push '$(PUSH)' -version '$(VERSION)' -commit '$(COMMIT)' \
		-created $$(git log -1 --format=%ct 2>/dev/null || echo 0) $(foreach arch,$(ARCHS),'linux/$(arch)=$(CURDIR)/bin/linux-$(arch)/kubewake')

demo: servers ## Show a real API server through a 410, and an incident with its restore (PAGE=1 leaves the page open)
	@echo 'compiling the demo' >&2
	@$(GO) run ./test/demo

test: lint servers tested compat ## Run the linter, go vet and every test
	@tools/install.sh $(if $(KUBEWAKE_TEST_HELM),,helm) $(if $(KUBEWAKE_TEST_KUSTOMIZE),,kustomize) nats weed duckdb \
		$(addprefix nats-server@,v2.10.27 v2.11.17 v2.12.15) >/dev/null
	for module in $(modules); do \
		(cd $$module && packages=$$($(GO) list ./...) && $(gotest) $$(echo "$$packages" | grep -v -e /test/compat -e '/test/robustness$$')) || exit; \
	done
	@# Alone, because its traffic does not slow down when other tests take the processors.
	$(gotest) ./test/robustness

compat: servers tested ## Hold this tree against the release, which is built from git history
	@tools/released.sh >/dev/null; case $$? in \
		0) tools/install.sh apidiff $(if $(KUBEWAKE_TEST_HELM),,helm) >/dev/null && $(gotest) ./test/compat ;; \
		3) echo 'SKIPPED: make compat has no release to compare with' ;; \
		*) exit 1 ;; \
	esac

tested:
	$(GO) build $(RACE) -o '$(tested)' ./cmd/bridge

lint: ## Run the linter and go vet
	linter=$$(tools/install.sh golangci-lint) && for module in $(modules); do \
		(cd $$module && "$$linter" run --allow-serial-runners ./... && $(GO) vet -tags release,node ./...) || exit; \
	done

test-matrix: ## Run the integration tests on older servers; needs micromamba (PAIRS=1.33/v2.11.17)
	tools/matrix.sh $(PAIRS)

# The image's program is also the one that runs outside pods, which saves a link.
test-node: ## Test the image and the chart on a real one-node cluster; needs root, containerd and micromamba (RUN=regexp)
	$(MAKE) image VERSION=test ARCHS=$(arch) PUSH=
	KUBEWAKE_TEST_IMAGE='$(CURDIR)/bin/image' KUBEWAKE_TEST_BINARY='$(CURDIR)/bin/linux-$(arch)/kubewake' \
		$(GO) test -tags node -count=1 -timeout 15m -parallel 16 -run '$(RUN)' ./test/node

test-release: servers ## Test `go install`, the release archive and the image, from the last commit
	$(GO) test -tags release -count=1 -timeout 30m -run '^TestRelease[A-Z]' ./test/deploy

robustness: servers ## Run random traffic and faults (DURATION=10m SEED=0 REPLICAS=3)
	$(GO) test -count=1 -timeout 0 -v -run '^TestRobustness$$' ./test/robustness -duration=$(DURATION) -seed=$(SEED) -replicas=$(REPLICAS)

robustness-broken: servers ## Show that the robustness suite catches bridges that are broken on purpose
	$(GO) test -count=1 -timeout 0 -v -run '^TestBrokenBridges$$' ./test/robustness -broken

bench: build servers ## Measure speed and memory beside a baseline (ARGS=-h)
	KUBEWAKE_TEST_BINARY='$(CURDIR)/bin/kubewake' $(GO) run ./test/bench $(ARGS)

servers: ## Find, download or build etcd, kube-apiserver and nats-server
	@tools/install.sh nats-server etcd kube-apiserver >/dev/null

clean: ## Remove what was built inside the checkout
	rm -rf bin dist
