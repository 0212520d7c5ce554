package main

import (
	"context"
	"strings"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/iaas"
)

func startSTACKIT(ctx context.Context) (standIn, error) {
	sim, err := iaas.Start(ctx, iaas.Options{OperationDuration: 200 * time.Millisecond})
	if err != nil {
		return standIn{}, err
	}
	list := func(names ...string) string { return strings.Join(names, ", ") }
	return standIn{title: "STACKIT", example: "examples/stackit", env: sim.Env(), close: sim.Close, stock: []string{
		"Images:          " + list(iaas.UbuntuImage, iaas.NextUbuntuImage),
		"Machine types:   " + list(iaas.Type1, iaas.Type2, iaas.Type4, iaas.Type8),
		"Networks:        " + list(iaas.AppNetwork, iaas.BackendNetwork),
		"Security groups: " + list(iaas.DefaultGroup, iaas.SSHGroup, iaas.WebGroup),
		"Key pair:        " + iaas.KeyPair,
		"Classes:         " + list(iaas.ClassPerf0, iaas.ClassPerf1, iaas.ClassPerf2, iaas.ClassPerf4, iaas.ClassPerf6),
		"Zones:           " + list(iaas.Zone1, iaas.Zone2, iaas.Zone3, iaas.MetroZone),
	}}, nil
}
