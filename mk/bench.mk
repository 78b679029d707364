.PHONY: bench
bench: build servers ## Compare with the built-in controller, and check every promised time. BENCH_FLAGS narrows it.
ifndef BENCH_FLAGS
	go test ./dispatcher/placement -run NONE -bench . -benchtime 1x
	HOLD_TO_TIMES=1 go test -count 1 -timeout 30m ./test/integration -v -ginkgo.label-filter timed
	$(MAKE) bench-cli
endif
	go run ./test/bench $(BENCH_FLAGS)

.PHONY: bench-cli
bench-cli: build servers ## Time each command of the CLI, on a small set-up and on a large one.
	E2E_CLI="$(CURDIR)/bin/kubectl-multikueue" go test -count 1 -v ./test/clibench
