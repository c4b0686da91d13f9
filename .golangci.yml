version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    # The layers of docs/architecture.md, from the top.
    depguard:
      rules:
        product:
          files: ["**/cmd/**", "**/internal/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/test}, {pkg: drey/bench}, {pkg: testing}, {pkg: log$, desc: use log/slog}]
        serve:
          files: ["**/internal/{server,supervisor,alert}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal/cli}, {pkg: drey/internal/demo}]
        commands:
          files: ["**/internal/{reconcile,query,gc}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal/cli}, {pkg: drey/internal/demo}, {pkg: drey/internal/server}, {pkg: drey/internal/supervisor},
            {pkg: drey/internal/alert}, {pkg: drey/internal/reconcile}, {pkg: drey/internal/query}, {pkg: drey/internal/gc}]
        shared:
          files: ["**/internal/{launch,observe,project}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal/cli}, {pkg: drey/internal/demo}, {pkg: drey/internal/server}, {pkg: drey/internal/supervisor},
            {pkg: drey/internal/alert}, {pkg: drey/internal/reconcile}, {pkg: drey/internal/query}, {pkg: drey/internal/gc}]
        decisions:
          files: ["**/internal/{autoscale,plan,compat}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal}, {pkg: os, desc: decisions do no I/O}, {pkg: net/http, desc: decisions do no I/O}]
          allow: [drey/internal/compat, drey/internal/journal, drey/internal/release, drey/internal/snapshot, drey/internal/cluster,
            drey/internal/flink, drey/internal/load, drey/internal/storage, drey/internal/access, drey/internal/lazyregexp]
        data:
          files: ["**/internal/{spec,fetch,journal,release,snapshot}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal}]
          allow: [drey/internal/fetch, drey/internal/release, drey/internal/cluster, drey/internal/flink, drey/internal/storage, drey/internal/kerberos,
            drey/internal/access, drey/internal/yamltree, drey/internal/redact, drey/internal/concurrent, drey/internal/lazyregexp]
        clusters:
          files: ["**/internal/{cluster,flink}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal}]
          allow: [drey/internal/cluster, drey/internal/flink, drey/internal/storage, drey/internal/hadoop, drey/internal/zookeeper,
            drey/internal/load, drey/internal/access, drey/internal/yamltree, drey/internal/concurrent, drey/internal/lazyregexp]
        metrics:
          files: ["**/internal/load/**", "!$test"]
          list-mode: lax
          deny: [{pkg: drey/internal}, {pkg: os, desc: load does no I/O}, {pkg: net/http, desc: load does no I/O}]
        infrastructure:
          files: ["**/internal/{storage,hadoop,kerberos,zookeeper,access,yamltree,redact,concurrent,lazyregexp}/**", "!$test", "!**/internal/**/*test/*"]
          list-mode: lax
          deny: [{pkg: drey/internal}]
          allow: [drey/internal/storage, drey/internal/hadoop, drey/internal/kerberos, drey/internal/access, drey/internal/concurrent, drey/internal/lazyregexp]
    exhaustive:
      default-signifies-exhaustive: true
    staticcheck:
      # Messages start with names such as Flink, YARN and Java.
      checks: [all, -ST1005]
    revive:
      enable-default-rules: true
      rules:
        - {name: error-strings, disabled: true}
  exclusions:
    presets: [std-error-handling, comments]
formatters:
  enable: [gofmt]
