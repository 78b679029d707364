# The platforms of the archives, as in PLATFORMS="linux/amd64 linux/arm64 darwin/arm64".
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)
# A values file for the plain manifests, which at least names the image.
VALUES ?= config/chart/values.yaml

render = $(call tool,helm) template multikueue-dispatcher config/chart --namespace kueue-system --values "$(VALUES)"

.PHONY: dist
dist: ## Build static binaries, the packaged chart and plain manifests into dist/.
	rm -rf dist && mkdir dist
	$(call tool,helm) package config/chart --destination dist
	$(render) > dist/install.yaml
	$(render) --set role=worker > dist/install-worker.yaml
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=multikueue-dispatcher-$$os-$$arch; \
		GOOS=$$os GOARCH=$$arch go build -trimpath -buildvcs=auto -ldflags '-s -w' -o dist/$$name/ ./cmd/...; \
		tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
