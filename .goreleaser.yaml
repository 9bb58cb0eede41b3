version: 2
project_name: joiner
builds:
  - main: ./cmd/joiner
    binary: joiner
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    # make dist-local sets these two.
    skip: '{{ and (isEnvSet "ONLY_OS") (or (ne .Os (envOrDefault "ONLY_OS" "")) (ne .Arch (envOrDefault "ONLY_ARCH" ""))) }}'
archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [README.md, CHANGELOG.md, LICENSE, docs/*, examples/*]
checksum:
  name_template: checksums.txt
changelog:
  disable: true
release:
  disable: true
