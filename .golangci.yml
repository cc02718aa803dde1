version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, gocognit, gocritic, misspell, nolintlint, revive, unconvert, unparam, usetesting, wastedassign]
  settings:
    gocognit:
      min-complexity: 30
    # Imports run one way: cmd, assembly, services, planners and stores, wire and session.
    depguard:
      rules:
        foundation:
          files: ["**/internal/wire/**", "**/internal/session/**", "**/internal/names/**", "**/internal/mailbox/**", "**/internal/blocks/**", "**/internal/transfer/**", "**/internal/address/**", "!$test"]
          list-mode: lax
          allow: [gridfield/internal/address, gridfield/internal/lazy, gridfield/internal/version, gridfield/internal/wallclock, gridfield/internal/wire, gridfield/internal/session, gridfield/internal/blocks]
          deny:
            - {pkg: gridfield/, desc: the foundation imports nothing above it}
        planners:
          files: ["**/replica/**", "**/launch/sched/**", "**/launch/layout/**", "**/launch/pmi/**", "**/launch/rsl/**", "**/launch/workflow/**", "**/meta/state/**", "**/client/record/**", "!$test"]
          list-mode: lax
          allow: [gridfield/internal/wire, gridfield/internal/names, gridfield/internal/lazy, gridfield/client/record, gridfield/launch/workflow/]
          deny:
            - {pkg: gridfield/, desc: a planner takes a view and returns a plan}
            - {pkg: net, desc: a planner has no socket}
            - {pkg: sync, desc: a planner has no goroutine}
            - {pkg: math/rand, desc: a planner is deterministic}
        clients:
          files: ["**/client/**", "**/internal/cli/*.go", "**/internal/cli/gf/**", "**/internal/cli/gfarm/**", "**/internal/cli/sge/**", "**/internal/gridengine/**", "**/internal/cli/gfrun/**", "**/internal/cluster/**", "**/cmd/gf/**", "**/internal/cli/jobflags/**", "**/internal/cli/show/**", "**/internal/cli/acct/**", "**/internal/console/**", "**/internal/mount/**", "**/cmd/gfrun/**", "!$test"]
          list-mode: lax
          allow: [gridfield/launch/rsl, gridfield/launch/workflow/]
          deny:
            - {pkg: gridfield/meta, desc: clients link no server code}
            - {pkg: gridfield/launch, desc: clients link no server code}
            - {pkg: gridfield/fsnode, desc: clients link no server code}
            - {pkg: gridfield/gossip, desc: clients link no server code}
            - {pkg: gridfield/internal/daemon$, desc: clients link no server code}
        services:
          files: ["**/meta/**", "**/launch/**", "**/fsnode/**", "**/gossip/**", "!$test"]
          deny:
            - {pkg: gridfield/client$, desc: services do not call the client}
            - {pkg: gridfield/internal/cli, desc: services do not import what assembles them}
            - {pkg: gridfield/internal/cluster, desc: services do not import what assembles them}
            - {pkg: gridfield/internal/daemon, desc: services do not import what assembles them}
        node:
          files: ["**/fsnode/**", "**/gossip/**", "**/launch/agent/**", "**/launch/limit/**", "**/launch/proc/**", "**/launch/spool/**", "**/launch/tree/**", "!$test"]
          deny:
            - {pkg: gridfield/meta, desc: a node knows the metadata only through messages}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
