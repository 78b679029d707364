SUITES += ./test/chaos

JOBS ?= 500

.PHONY: chaos
chaos: build servers ## Run the chaos suite with JOBS=500 jobs. SEED=n repeats a run.
	go test -count 1 -timeout 60m ./test/chaos -v -ginkgo.v -jobs $(JOBS) $(if $(SEED),-ginkgo.seed $(SEED))
