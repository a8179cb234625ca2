version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    # Imports run one way: vocabulary, actors, judges, wiring, fronts.
    depguard:
      rules:
        vocabulary:
          files: ["**/results/journal/**"]
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: the journal imports nothing of ours }
        pool:
          list-mode: lax
          files: ["**/pool/**", "!$test"]
          allow: [github.com/mcpquake/mcpquake/pool]
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: the pool knows nothing of the suite }
        loadgen:
          list-mode: lax
          files: ["**/loadgen/**", "!$test"]
          allow: [github.com/mcpquake/mcpquake/loadgen, github.com/mcpquake/mcpquake/internal/base/hist]
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: actors do not import each other }
        targets:
          list-mode: lax
          files: ["**/targets/**", "!$test"]
          allow:
            - github.com/mcpquake/mcpquake/targets
            - github.com/mcpquake/mcpquake/results/journal
            - github.com/mcpquake/mcpquake/internal/base/marker
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: actors do not import each other }
        chaos:
          list-mode: lax
          files: ["**/chaos/**", "!$test"]
          allow: [github.com/mcpquake/mcpquake/chaos, github.com/mcpquake/mcpquake/results/journal]
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: actors do not import each other }
        judges:
          list-mode: lax
          files: ["**/analysis/**", "**/results/**", "!$test"]
          allow:
            - github.com/mcpquake/mcpquake/analysis
            - github.com/mcpquake/mcpquake/results
            - github.com/mcpquake/mcpquake/internal/base/hist
            - github.com/mcpquake/mcpquake/internal/base/text
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: "judges read records, never actors or wiring" }
        pure-analysis:
          files: ["**/analysis/**", "!$test"]
          deny:
            - { pkg: os, desc: analysis does no I/O }
            - { pkg: net, desc: analysis does no I/O }
        small-binary:
          files: ["$all", "!**/internal/verbs/fleet/**", "!**/cmd/mcpquake-fleet/**"]
          deny:
            - { pkg: go.temporal.io, desc: only mcpquake-fleet links Temporal }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
