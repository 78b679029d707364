.PHONY: bench
bench: build servers ## Compare with the built-in controller, and check every promised time. BENCH_FLAGS narrows it.
	$(MAKE) --keep-going bench-fleet $(if $(BENCH_FLAGS),,bench-planner bench-specs bench-cli)

.PHONY: bench-fleet bench-planner bench-specs
bench-fleet: build servers
	go run ./test/bench $(BENCH_FLAGS)

bench-planner:
	go test ./dispatcher/placement -run NONE -bench . -benchtime 1x

bench-specs: build servers
	HOLD_TO_TIMES=1 go test -count 1 -timeout 30m ./test/integration -v -ginkgo.v -ginkgo.label-filter timed

.PHONY: bench-cli
bench-cli: build servers ## Time each command of the CLI, on a small set-up and on a large one.
	E2E_CLI="$(CURDIR)/bin/kubectl-multikueue" go test -count 1 -v ./test/clibench
