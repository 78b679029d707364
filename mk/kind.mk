.PHONY: e2e-kind
e2e-kind: build ## Run the e2e suite on three kind clusters. Needs Docker. KEEP=1 leaves them up.
	test/kind/run.sh

lint: lint-workflows

.PHONY: lint-workflows
lint-workflows:
	$(call tool,actionlint) .github/workflows/*.yaml
