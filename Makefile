LINT_VERSION := v2.12.2
GORELEASER_VERSION := v2.17.0

# A tool on PATH is used as it is; otherwise Go builds the pinned version once.
LINT = $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION))
GORELEASER = $(or $(shell command -v goreleaser),go run github.com/goreleaser/goreleaser/v2@$(GORELEASER_VERSION))
RELEASE = $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS = -ldflags '-s -w -X main.release=$(RELEASE)'
SEEDS ?= 50

.DEFAULT_GOAL := help
.PHONY: help build install demo test race lint vet e2e lab soak bench bench-console bench-consolidation bench-commands picture generate dist dist-local

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-20s %s\n", $$1, $$2}' Makefile

build: ## Write bin/joiner
	go build $(LDFLAGS) -o bin/joiner ./cmd/joiner

install: ## Install joiner into GOBIN
	go install $(LDFLAGS) ./cmd/joiner

demo: build ## Open the console on a simulated cluster (ARGS=--tour)
	bin/joiner demo $(or $(ARGS),--inflate 6)

test: ## Run the tests; they need only Go
	go test ./...

race: ## Run the tests under the race detector
	go test -race -timeout 30m ./...

lint: ## Run golangci-lint on both modules, tests included
	$(LINT) run ./...
	cd cmd/lab && $(LINT) run ./...

vet: ## Run go vet on both modules
	go vet ./...
	go vet -C cmd/lab -tags e2e ./...

e2e: ## Test against a real control plane on loopback (RUN=pattern)
	go test -C cmd/lab -tags e2e -count=1 -timeout 40m -p 1 -parallel 3 -v -run '$(or $(value RUN),.)' ./...

lab: ## Start a real control plane with an emulated Azure, until ctrl+c
	@go build -C cmd/lab -o ../../bin/lab ./up
	@cd cmd/lab && exec ../../bin/lab

soak: ## Run the whole engine through days of simulated faults (SEEDS=n, or SEED=n to repeat one)
	SEEDS=$(SEEDS) go test $(if $(SEED),-count=20 -failfast,-count=1) -timeout 0 -run TestSoak ./cmd/joiner/internal/soak

bench: ## Compare plans with Karpenter's scheduler (ARGS=-help)
	go run -C cmd/lab ./bench $(ARGS)

bench-console: ## Compare the console with k9s on a real API server
	go run -C cmd/lab ./consolebench $(ARGS)

bench-consolidation: ## Compare consolidation with the real Karpenter
	go run -C cmd/lab ./consolidationbench $(ARGS)

bench-commands: ## Time each command, and a pod's wait for its NodeClaim beside Karpenter's
	go run -C cmd/lab ./commandbench $(ARGS)

picture: ## Draw the real console into docs/console.svg
	go run -C cmd/lab ./picture

generate: ## Regenerate deep copies and CRDs
	go tool -modfile=cmd/tools/go.mod controller-gen object crd:allowDangerousTypes=true paths=./engine/apis/... output:crd:dir=engine/apis/crds

dist: ## Write archives and checksums for every platform to dist/
	$(GORELEASER) release --snapshot --clean --parallelism 1

dist-local: ## The same for this machine alone
	ONLY=$$(go env GOOS)_$$(go env GOARCH) $(GORELEASER) release --snapshot --clean
