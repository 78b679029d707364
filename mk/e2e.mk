.PHONY: e2e
e2e: build servers ## Run the end-to-end suite on a sandbox. FOCUS=regexp picks specs.
	go build -o bin/e2e-on-sandbox ./test/e2e/onsandbox
	go test -c -o bin/e2e.test ./test/e2e
	E2E_CLI="$(CURDIR)/bin/kubectl-multikueue" bin/e2e-on-sandbox bin/e2e.test -ginkgo.v -ginkgo.fail-on-empty -ginkgo.focus "$${FOCUS:-.}"
