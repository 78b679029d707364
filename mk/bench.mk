.PHONY: bench
bench: build servers ## Compare with the built-in controller, and check every promised time. BENCH_FLAGS narrows it.
	go run ./test/bench $(BENCH_FLAGS)
ifndef BENCH_FLAGS
	go test ./dispatcher/placement -run NONE -bench . -benchtime 1x
	HOLD_TO_TIMES=1 go test -count 1 -timeout 30m ./test/integration -v -ginkgo.label-filter timed
endif
