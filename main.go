// Command terraform-provider-berth is a provider for Terraform and OpenTofu
// that manages servers and the volumes that outlive them.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	runtimedebug "runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"github.com/berth/terraform-provider-berth/internal/provider"
)

// version is set by the linker.
var version = "dev"

// logoutTime stays under the two seconds after which the CLI kills its plugin.
const logoutTime = 1500 * time.Millisecond

func main() {
	debug := flag.Bool("debug", false, "run on its own for a debugger, and print how to attach the CLI")
	flag.Parse()
	tune()

	berth := provider.New(provider.Settings{Version: version})
	var options []tf6server.ServeOpt
	if *debug {
		options = append(options, tf6server.WithManagedDebug())
	}
	err := tf6server.Serve("registry.terraform.io/berth/berth", berth.Server, options...)

	ctx, cancel := context.WithTimeout(context.Background(), logoutTime)
	if err := berth.Close(ctx); err != nil {
		log.Printf("[WARN] logging out: %v", err)
	}
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

const (
	gcPercent   = 400
	memoryLimit = 192 << 20
)

// tune cuts the two costs that outweigh the provider's own work in a large plan.
// The framework logs every attribute for the CLI to throw away, and makes much
// short-lived garbage. Settings of the user's win.
func tune() {
	if !slices.ContainsFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TF_LOG") && !strings.HasSuffix(v, "=") }) {
		// Only a subsystem's own level spares it from preparing its lines.
		for _, variable := range []string{"TF_LOG_SDK", "TF_LOG_SDK_FRAMEWORK", "TF_LOG_SDK_PROTO"} {
			_ = os.Setenv(variable, "error")
		}
	}
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		runtimedebug.SetGCPercent(gcPercent)
		runtimedebug.SetMemoryLimit(memoryLimit)
	}
}
