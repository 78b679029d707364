name: e2e-kind

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  e2e-kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - name: Allow the inotify instances of three clusters
        run: sudo sysctl fs.inotify.max_user_watches=524288 fs.inotify.max_user_instances=512
      - run: make e2e-kind
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: kind-logs
          path: bin/kind/logs
