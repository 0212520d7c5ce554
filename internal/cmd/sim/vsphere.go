package main

import (
	"context"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
)

func startVSphere(ctx context.Context) (standIn, error) {
	sim, err := vcenter.Start(ctx, vcenter.Options{TaskDuration: 200 * time.Millisecond, GuestBoot: time.Second})
	if err != nil {
		return standIn{}, err
	}
	return standIn{title: "vCenter", example: "examples/main-job", env: sim.Env(), close: sim.Close, stock: []string{
		"Templates:  ubuntu-24.04, ubuntu-26.04",
		"Clusters:   prod, test",
		"Datastores: fast, slow",
		"Networks:   VM Network, Backend, dv-app",
	}}, nil
}
