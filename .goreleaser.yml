# The names of the files are those that the Terraform and OpenTofu registries look for.
version: 2
project_name: terraform-provider-berth

builds:
  - binary: "{{ .ProjectName }}_v{{ .Version }}"
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    # Terraform Cloud's workers run only static binaries.
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

checksum:
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

# The registries want a binary signature, from an RSA or DSA key.
signs:
  - artifacts: checksum
    args: [--batch, --local-user, "{{ .Env.GPG_FINGERPRINT }}", --output, "${signature}", --detach-sign, "${artifact}"]

release:
  extra_files: *manifest

snapshot:
  # Without a suffix, since init passes over a pre-release unless it is pinned.
  version_template: "{{ incpatch .Version }}"

changelog:
  disable: true
