package tfcli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/berth/terraform-provider-berth/internal/tools/programs"
)

// ProviderSource is the address under which configurations require the provider.
const ProviderSource = "registry.terraform.io/berth/berth"

// RequiredProviders is the block that every configuration needs.
const RequiredProviders = `terraform {
  required_providers {
    berth = { source = "` + ProviderSource + `" }
  }
}
`

const mirroredVersion = "0.0.1"

// BuildMirror builds the provider from the checkout at root into the filesystem mirror at mirror.
func BuildMirror(ctx context.Context, root, mirror string) error {
	binary := filepath.Join(mirror, ProviderSource, mirroredVersion, runtime.GOOS+"_"+runtime.GOARCH,
		programs.Executable("terraform-provider-berth_v"+mirroredVersion))
	// Stripped, because the CLI hashes the whole file each time it runs.
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w -X main.version="+mirroredVersion, "-o", binary, ".")
	build.Dir = root
	// An interrupted build leaves its work folder behind; here it goes with the mirror.
	build.Env = append(os.Environ(), "GOTMPDIR="+mirror)
	if err := os.MkdirAll(mirror, 0o755); err != nil {
		return err
	}
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the provider: %w\n%s", err, out)
	}
	return nil
}
