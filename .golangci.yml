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
            - github.com/mcpquake/mcpquake/internal/marker
            - github.com/mcpquake/mcpquake/internal/mcpwire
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
        # The floors of internal: base, config, engine, verbs, cli. Tests and tools stand apart.
        base:
          list-mode: lax
          files: ["**/internal/base/**", "!$test"]
          allow: [github.com/mcpquake/mcpquake/internal/base, github.com/mcpquake/mcpquake/internal/mcpwire]
          deny:
            - { pkg: github.com/mcpquake/mcpquake, desc: base is the lowest floor }
        config:
          files: ["**/internal/config/**", "!$test"]
          deny:
            - { pkg: github.com/mcpquake/mcpquake/internal/engine, desc: config is below it }
            - { pkg: github.com/mcpquake/mcpquake/internal/verbs, desc: config is below it }
            - { pkg: github.com/mcpquake/mcpquake/internal/cli, desc: config is below it }
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - { pkg: github.com/mcpquake/mcpquake/internal/verbs, desc: the engine does not know its callers }
            - { pkg: github.com/mcpquake/mcpquake/internal/cli, desc: the engine does not know its callers }
        verbs:
          files: ["**/internal/verbs/**", "!**/internal/verbs/fleet/**", "!$test"]
          deny:
            - { pkg: github.com/mcpquake/mcpquake/internal/cli, desc: verbs are below it }
        engine-parts:
          files: ["**/internal/engine/driver/**", "**/internal/engine/upstream/**", "**/internal/engine/load/**", "**/internal/engine/subject/**", "**/internal/engine/observe/**", "!$test"]
          deny:
            - { pkg: github.com/mcpquake/mcpquake/internal/engine/timed, desc: a part does not know the arm that it serves }
            - { pkg: github.com/mcpquake/mcpquake/internal/engine/tapped, desc: a part does not know the arm that it serves }
            - { pkg: github.com/mcpquake/mcpquake/internal/engine/run, desc: a part does not know the arm that it serves }
        apart:
          files: ["$all", "!**/internal/tests/**", "!**/internal/tools/**", "!$test"]
          deny:
            - { pkg: github.com/mcpquake/mcpquake/internal/tests, desc: the product does not link its tests }
            - { pkg: github.com/mcpquake/mcpquake/internal/tools, desc: the product does not link its tools }
        small-binary:
          files: ["$all", "!**/internal/verbs/fleet/**", "!**/cmd/mcpquake-fleet/**"]
          deny:
            - { pkg: go.temporal.io, desc: only mcpquake-fleet links Temporal }
  exclusions:
    presets: [std-error-handling]
    # These are not directives in the code, which would be lost: a cached finding keeps the path of the checkout that made it.
    rules:
      - { path: internal/engine/load/halt\.go, linters: [errorlint], text: type switch on error }
      - { path: targets/lookout_linux\.go, linters: [staticcheck], text: "SA1019: proc.NetTCP" }
      - { path: targets/os_unix\.go, linters: [unconvert] }

formatters:
  enable: [gofmt]
