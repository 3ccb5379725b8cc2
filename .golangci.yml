version: "2"
run:
  allow-parallel-runners: true
  build-tags: [e2e]
linters:
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        messages:
          files: ["**/messages/**"]
          deny:
            - {pkg: github.com/crewlatch/crewlatch, desc: messages imports nothing of ours}
        persistence:
          files: ["**/persistence/**"]
          list-mode: lax
          allow: [github.com/crewlatch/crewlatch/messages, github.com/crewlatch/crewlatch/internal, github.com/crewlatch/crewlatch/persistence]
          deny:
            - {pkg: github.com/crewlatch/crewlatch, desc: persistence imports only messages}
        actors:
          files: ["**/actors/**"]
          list-mode: lax
          allow:
            - github.com/crewlatch/crewlatch/actors
            - github.com/crewlatch/crewlatch/internal
            - github.com/crewlatch/crewlatch/messages
            - github.com/crewlatch/crewlatch/persistence
          deny:
            - {pkg: github.com/crewlatch/crewlatch, desc: actors import only messages and persistence}
        session-actors:
          files: ["**/actors/session/**", "!$test"]
          deny:
            - {pkg: github.com/crewlatch/crewlatch/actors/hub, desc: a session reaches the hub only by messages}
            - {pkg: github.com/crewlatch/crewlatch/persistence, desc: a session stores nothing}
        internal:
          files: ["**/internal/**", "!**/internal/apitest/**"]
          list-mode: lax
          allow: [github.com/crewlatch/crewlatch/messages, github.com/crewlatch/crewlatch/internal]
          deny:
            - {pkg: github.com/crewlatch/crewlatch, desc: internal packages import only messages and each other}
        transport:
          files: ["**/transport/**"]
          list-mode: lax
          allow:
            - github.com/crewlatch/crewlatch/actors
            - github.com/crewlatch/crewlatch/internal
            - github.com/crewlatch/crewlatch/messages
            - github.com/crewlatch/crewlatch/transport
          deny:
            - {pkg: github.com/crewlatch/crewlatch, desc: transport imports only messages and actors}
        bench:
          files: ["**/bench/**"]
          deny:
            - {pkg: github.com/crewlatch/crewlatch/actors, desc: bench uses the public API and the binary}
            - {pkg: github.com/crewlatch/crewlatch/persistence, desc: bench uses the public API and the binary}
            - {pkg: github.com/crewlatch/crewlatch/transport, desc: bench uses the public API and the binary}
        badger:
          files: ["!**/persistence/**", "!**/bench/**"]
          deny:
            - {pkg: github.com/dgraph-io/badger, desc: only persistence imports Badger}
            - {pkg: go.etcd.io/raft, desc: only persistence imports raft}
        protoactor:
          deny:
            - {pkg: github.com/asynkron/protoactor-go/remote, desc: the link carries what crosses processes}
            - {pkg: github.com/asynkron/protoactor-go/cluster, desc: the link carries what crosses processes}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
