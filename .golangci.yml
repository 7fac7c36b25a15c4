version: "2"

run:
  build-tags: [release, node]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # The tree's import rules. docs/architecture.md gives their reasons.
    depguard:
      rules:
        wire:
          list-mode: strict
          files: ["**/internal/wire/**", "!$test"]
          allow: [$gostd, github.com/kubewake/kubewake/event, github.com/nats-io/nats.go$, github.com/tidwall/gjson]
        reader:
          list-mode: strict
          files: ["**/internal/log/**", "**/internal/state/**", "**/internal/wait/**", "**/internal/words/**", "**/consumer/**", "!$test"]
          allow:
            - $gostd
            - github.com/kubewake/kubewake/event
            - github.com/kubewake/kubewake/internal/log
            - github.com/kubewake/kubewake/internal/state
            - github.com/kubewake/kubewake/internal/wait
            - github.com/kubewake/kubewake/internal/wire
            - github.com/kubewake/kubewake/internal/words
            - github.com/cenkalti/backoff/v4
            - github.com/klauspost/compress/s2
            - github.com/nats-io/nats.go
            - github.com/tidwall/gjson
            - golang.org/x/sync
        log:
          list-mode: lax
          files: ["**/internal/log/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/state, desc: a layer uses only those below it}
        any-log:
          list-mode: lax
          files: ["**/internal/log/*.go", "**/internal/state/**", "**/internal/history/**", "**/internal/export/**", "**/internal/restore/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/log/jetstream, desc: these layers work on any log}
            - {pkg: github.com/nats-io/nats.go/jetstream, desc: these layers work on any log}
        uses:
          list-mode: lax
          files: ["**/internal/cli/**", "**/internal/route/**", "**/internal/serve/**", "**/internal/web/**", "**/internal/history/**", "**/internal/export/**", "**/internal/restore/**", "**/internal/fleet/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/pipeline, desc: a use of the stream keeps away from the write path}
            - {pkg: github.com/kubewake/kubewake/sources, desc: a use of the stream keeps away from the write path}
            - {pkg: github.com/kubewake/kubewake/sinks, desc: a use of the stream keeps away from the write path}
        bridge-plan:
          list-mode: lax
          files: ["**/internal/cli/verify/**", "**/internal/cli/preflight/**", "!$test"]
          allow: [github.com/kubewake/kubewake/internal/bridge/plan]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/bridge, desc: of the bridge only its plan may be used}
        no-bridge:
          list-mode: lax
          files: ["**/internal/cli/**", "**/internal/route/**", "**/internal/serve/**", "**/internal/web/**", "**/internal/history/**", "**/internal/export/**", "**/internal/restore/**", "**/internal/fleet/**", "!**/verify/**", "!**/preflight/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/bridge, desc: a use of the stream keeps away from the write path}
        no-cli:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/cli, desc: only cmd/bridge joins the uses of the stream}
        no-route:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/route/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/route, desc: only cmd/bridge joins the uses of the stream}
        no-serve:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/serve/**", "!$test"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/serve, desc: only cmd/bridge joins the uses of the stream}
        checker:
          list-mode: lax
          files: ["**/test/robustness/internal/check/**"]
          deny:
            - {pkg: github.com/kubewake/kubewake/internal/wire, desc: the checker must not share the reader's mistakes}
            - {pkg: github.com/kubewake/kubewake/internal/log, desc: the checker must not share the reader's mistakes}
            - {pkg: github.com/kubewake/kubewake/internal/state, desc: the checker must not share the reader's mistakes}
            - {pkg: github.com/kubewake/kubewake/internal/history, desc: the checker must not share the reader's mistakes}
            - {pkg: github.com/kubewake/kubewake/consumer, desc: the checker must not share the reader's mistakes}
    forbidigo:
      forbid:
        - pattern: \.(Create|CreateOrUpdate|Ordered)(Push)?Consumer$
          msg: only internal/log/jetstream makes consumers
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,testenv.TB"}]
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
  exclusions:
    presets: [std-error-handling] # Close, Flush and printing
    rules:
      - {linters: [forbidigo], path: '^(internal/(log/jetstream|testenv)|test)/|_test\.go$'}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
