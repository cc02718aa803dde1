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
          files: ["**/internal/wire/**", "**/internal/session/**", "**/internal/names/**", "**/internal/mailbox/**", "**/internal/blocks/**", "**/internal/transfer/**", "**/internal/address/**", "**/internal/backup/**", "**/internal/lazy/**", "**/internal/owndir/**", "**/internal/textfile/**", "**/internal/version/**", "**/internal/wallclock/**", "!$test"]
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
          files: ["**/client/**", "**/internal/cli/*.go", "**/internal/cli/gf/**", "**/internal/cli/gfarm/**", "**/internal/cli/sge/**", "**/internal/gridengine/**", "**/internal/cli/gfrun/**", "**/internal/cluster/**", "**/cmd/gf/**", "**/internal/cli/jobflags/**", "**/internal/cli/show/**", "**/internal/cli/acct/**", "**/internal/console/**", "**/internal/mount/**", "**/cmd/gfrun/**", "**/internal/cli/rsh/**", "**/internal/drmaa/**", "**/cmd/libdrmaa/**", "**/internal/daemondir/**", "**/internal/remote/**", "**/internal/slurm/**", "!$test"]
          list-mode: lax
          allow: [gridfield/launch/rsl, gridfield/launch/workflow/]
          deny:
            - {pkg: gridfield/meta, desc: clients link no server code}
            - {pkg: gridfield/launch, desc: clients link no server code}
            - {pkg: gridfield/fsnode, desc: clients link no server code}
            - {pkg: gridfield/gossip, desc: clients link no server code}
            - {pkg: gridfield/internal/daemon$, desc: clients link no server code}
        views:
          files: ["**/internal/mount/**", "**/internal/console/**", "**/internal/cli/*.go", "**/internal/cli/show/**", "**/internal/cli/acct/**", "**/internal/cli/jobflags/**", "**/internal/gridengine/**", "!$test"]
          deny:
            - {pkg: gridfield/internal/cli/gf, desc: a view imports no command}
            - {pkg: gridfield/internal/cli/sge, desc: a view imports no command}
            - {pkg: gridfield/internal/cli/rsh, desc: a view imports no command}
            - {pkg: gridfield/internal/cluster, desc: a view knows the cluster through the client}
        library and services:
          files: ["**/client/**", "**/meta/**", "**/launch/**", "**/fsnode/**", "**/gossip/**", "**/internal/survey/**", "!$test"]
          deny:
            - {pkg: gridfield/client$, desc: services do not call the client}
            - {pkg: gridfield/internal/cli, desc: it is in a higher layer}
            - {pkg: gridfield/internal/cluster, desc: it is in a higher layer}
            - {pkg: gridfield/internal/console, desc: it is in a higher layer}
            - {pkg: gridfield/internal/daemon, desc: it is in a higher layer}
            - {pkg: gridfield/internal/gridengine, desc: it is in a higher layer}
            - {pkg: gridfield/internal/mount, desc: it is in a higher layer}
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
