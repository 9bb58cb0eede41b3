version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, misspell, nilerr, unconvert, usestdlibvars, wastedassign]
  settings:
    depguard:
      rules:
        engine:
          files: ["**/engine/**"]
          deny:
            - {pkg: github.com/joiner-aks/joiner/azure, desc: the engine reaches a cloud through engine/cloud}
            - {pkg: github.com/joiner-aks/joiner/tui, desc: the engine publishes a View and knows no console}
        tui:
          files: ["**/tui/**"]
          list-mode: lax
          allow: [github.com/joiner-aks/joiner/engine/view, github.com/joiner-aks/joiner/tui]
          deny:
            - {pkg: github.com/joiner-aks/joiner, desc: the console sees only engine/view}
        drawing:
          files: ["!**/tui/**"]
          deny:
            - {pkg: github.com/charmbracelet/bubbletea, desc: only tui draws}
            - {pkg: github.com/charmbracelet/lipgloss, desc: only tui draws}
        karpenter:
          files: ["!**/cmd/lab/**"]
          list-mode: lax
          allow: [sigs.k8s.io/karpenter/pkg/apis]
          deny:
            - {pkg: sigs.k8s.io/karpenter, desc: only the types and CRDs come from Karpenter}
    forbidigo:
      forbid:
        - {pattern: '^(sync\.WaitGroup|errgroup\.Group)$', msg: "use engine/crash, so that a panic gives the terminal back"}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path: '_test\.go$|(^|/)(cmd/lab|engine/crash|tui)/'}
formatters:
  enable: [gofmt]
