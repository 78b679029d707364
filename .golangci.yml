version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - ginkgolinter
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      # Imports run one way: cmd, dispatcher, adapters and clusters, config, api.
      rules:
        everything:
          deny:
            - pkg: sigs.k8s.io/kueue/pkg/controller/admissionchecks/multikueue
              desc: it is the controller that this project replaces
        product:
          files: ["!$test", "!${base-path}/test/**"]
          deny:
            - pkg: github.com/multikueue-dev/dispatcher/test
              desc: the product does not depend on its tests
        dispatcher:
          files: ["${base-path}/dispatcher/**"]
          deny:
            - &cmd {pkg: github.com/multikueue-dev/dispatcher/cmd, desc: imports run one way}
        adapters:
          files: ["${base-path}/adapters/**"]
          deny:
            - *cmd
            - &dispatcher {pkg: github.com/multikueue-dev/dispatcher/dispatcher, desc: imports run one way}
            - &clusters {pkg: github.com/multikueue-dev/dispatcher/clusters, desc: imports run one way}
        clusters:
          files: ["${base-path}/clusters/**"]
          deny:
            - *cmd
            - *dispatcher
            - &adapters {pkg: github.com/multikueue-dev/dispatcher/adapters, desc: imports run one way}
        config:
          # The chart's tests compare it with the adapters.
          files: ["${base-path}/config/**", "!$test"]
          deny: [*cmd, *dispatcher, *clusters, *adapters]
        api:
          files: ["${base-path}/api/**"]
          list-mode: lax
          allow: [github.com/multikueue-dev/dispatcher/api]
          deny:
            - pkg: github.com/multikueue-dev/dispatcher
              desc: imports run one way
    ginkgolinter:
      # HaveLen prints every element, which for Pods and Workloads buries the failure.
      suppress-len-assertion: true
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowedPackages: &vocabulary
                - github.com/onsi/ginkgo/v2
                - github.com/onsi/gomega
                - github.com/multikueue-dev/dispatcher/test/harness
    staticcheck:
      dot-import-whitelist: *vocabulary
  exclusions:
    presets: [std-error-handling]
    rules:
      # A table reads better when its builders name their values, even if these are all alike.
      - {path: _test\.go, linters: [unparam], text: always receives}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
