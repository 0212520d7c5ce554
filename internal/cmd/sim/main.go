// Command sim runs a stand-in platform on loopback until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/terraform-provider-berth/internal/cmd/internal/command"
)

// standIn is a running stand-in, with what its user must know about it.
type standIn struct {
	title, example string
	env            map[string]string
	// stock lists the objects that a configuration can name, one kind to a line.
	stock []string
	close func()
}

var standIns = map[string]func(context.Context) (standIn, error){
	"vsphere": startVSphere,
	"azure":   startAzure,
	"stackit": startSTACKIT,
}

func main() { command.Main(run) }

func run(ctx context.Context) error {
	platform := flag.String("platform", "vsphere", "the platform to stand in for")
	flag.Parse()
	start, ok := standIns[*platform]
	if !ok {
		return fmt.Errorf("there is no stand-in for %q: choose %s", *platform, strings.Join(slices.Sorted(maps.Keys(standIns)), " or "))
	}
	sim, err := start(ctx)
	if err != nil {
		return err
	}
	defer sim.close()

	fmt.Printf("# The %s stand-in is running. It forgets everything when you stop it with Ctrl-C.\n"+
		"# In another shell, run `make install`, export these, and apply %s.\n\n", sim.title, sim.example)
	for _, name := range slices.Sorted(maps.Keys(sim.env)) {
		fmt.Printf("export %s='%s'\n", name, sim.env[name])
	}
	fmt.Println("\n# " + strings.Join(sim.stock, "\n# "))
	<-ctx.Done()
	return nil
}
