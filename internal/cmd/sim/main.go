// Command sim runs a stand-in platform on loopback until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth/terraform-provider-berth/internal/cmd/internal/command"
	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
)

func main() { command.Main(run) }

func run(ctx context.Context) error {
	platform := flag.String("platform", "vsphere", "the platform to stand in for")
	flag.Parse()
	if *platform != "vsphere" {
		return fmt.Errorf("there is no stand-in for %q: choose vsphere", *platform)
	}

	sim, err := vcenter.Start(ctx, vcenter.Options{TaskDuration: 200 * time.Millisecond, GuestBoot: time.Second})
	if err != nil {
		return err
	}
	defer sim.Close()

	fmt.Print("# A vCenter stand-in is running. It forgets everything when you stop it with Ctrl-C.\n" +
		"# In another shell, run `make install`, export these, and apply examples/main-job.\n\n")
	env := sim.Env()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Printf("export %s='%s'\n", name, env[name])
	}
	fmt.Print(`
# Templates:  ubuntu-24.04, ubuntu-26.04
# Clusters:   prod, test
# Datastores: fast, slow
# Networks:   VM Network, Backend, dv-app
`)
	<-ctx.Done()
	return nil
}
