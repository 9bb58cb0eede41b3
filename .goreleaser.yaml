version: 2
project_name: joiner
# One build for each platform, so that make dist-local can skip the others by setting ONLY.
builds:
  - &joiner
    id: linux_amd64
    targets: [linux_amd64]
    skip: '{{ ne (envOrDefault "ONLY" "linux_amd64") "linux_amd64" }}'
    main: ./cmd/joiner
    binary: joiner
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
  - {<<: *joiner, id: linux_arm64, targets: [linux_arm64], skip: '{{ ne (envOrDefault "ONLY" "linux_arm64") "linux_arm64" }}'}
  - {<<: *joiner, id: darwin_amd64, targets: [darwin_amd64], skip: '{{ ne (envOrDefault "ONLY" "darwin_amd64") "darwin_amd64" }}'}
  - {<<: *joiner, id: darwin_arm64, targets: [darwin_arm64], skip: '{{ ne (envOrDefault "ONLY" "darwin_arm64") "darwin_arm64" }}'}
  - {<<: *joiner, id: windows_amd64, targets: [windows_amd64], skip: '{{ ne (envOrDefault "ONLY" "windows_amd64") "windows_amd64" }}'}
  - {<<: *joiner, id: windows_arm64, targets: [windows_arm64], skip: '{{ ne (envOrDefault "ONLY" "windows_arm64") "windows_arm64" }}'}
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
