version: 2
project_name: kubewake

builds:
  - main: ./cmd/bridge
    binary: kubewake
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags:
      - -s -w
      - -X github.com/kubewake/kubewake/internal/daemon/version.version=v{{ .Version }}
      - -X github.com/kubewake/kubewake/internal/daemon/version.commit={{ .FullCommit }}
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets:
      - linux_amd64
      - linux_arm64
      - darwin_amd64
      - darwin_arm64

archives:
  - formats: [tar.gz]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files:
      - README*
      - config.yaml
      - docs/*

checksum:
  name_template: checksums.txt
