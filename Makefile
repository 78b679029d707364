# Go and make are all that these targets need. Other programs are pinned in test/tools, and are
# built on first use into the user's cache folder.

export CGO_ENABLED := 0
# The fleets run this dispatcher, so that it is built once.
export SANDBOX_DISPATCHER := $(CURDIR)/bin/multikueue-dispatcher

# Two fleets at once would starve each other.
.NOTPARALLEL:
.DEFAULT_GOAL := help

# $(call tool,NAME) is the path of a pinned program, in a recipe.
TOOL := go run ./test/sandbox/cmd/tool
tool = "$$($(TOOL) $(1))"

# The packages whose tests start a fleet. Files in mk/ add theirs.
SUITES := ./test/sandbox/... ./test/integration

include $(wildcard mk/*.mk)

.PHONY: help
help: ## List the targets.
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{printf "  %-12s %s\n", $$1, $$2}'

.PHONY: build
build: ## Build the commands into bin/.
	go build -o bin/ ./cmd/...

.PHONY: sandbox
sandbox: build ## Start a local fleet, run the samples on it, and stay up until Ctrl-C.
	go build -o bin/ ./test/sandbox/cmd/sandbox
	@exec bin/sandbox

.PHONY: servers
servers: ## Build the pinned servers, unless the cache has them.
	@$(TOOL) kube-apiserver kube-controller-manager kube-scheduler kubectl etcd kueue kwok mpi-operator kuberay jobset lws helm >/dev/null

.PHONY: test
test: unit suites ## Run the unit tests, then the suites on real API servers.

.PHONY: unit
unit: ## Run the tests that need no servers.
	@$(TOOL) helm >/dev/null
	go test $$(go list ./... | grep -v /test/)

.PHONY: suites
suites: build servers ## Run the suites, one fleet at a time.
	go test -p 1 -count 1 -timeout 60m $(SUITES)

.PHONY: focus
focus: build servers ## Run the integration specs whose names match FOCUS=regexp.
	go test -count 1 -timeout 60m ./test/integration -v -ginkgo.v -ginkgo.focus "$$FOCUS"

.PHONY: lint
lint: ## Run go vet, golangci-lint and helm lint.
	go vet ./...
	$(call tool,golangci-lint) run
	$(call tool,helm) lint --strict config/chart
	$(call tool,helm) lint --strict config/chart --set role=worker
