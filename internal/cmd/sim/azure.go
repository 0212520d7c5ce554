package main

import (
	"context"
	"strings"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/arm"
)

func startAzure(ctx context.Context) (standIn, error) {
	sim, err := arm.Start(ctx, arm.Options{OperationDuration: 200 * time.Millisecond})
	if err != nil {
		return standIn{}, err
	}
	return standIn{title: "Azure", example: "examples/azure", env: sim.Env(), close: sim.Close, stock: []string{
		"Linux images:  " + arm.UbuntuImage + ", " + arm.NextUbuntuImage,
		"Windows image: " + arm.WindowsImage,
		"Machine types: " + strings.Join([]string{arm.SizeB2s, arm.SizeD2sV5, arm.SizeD4sV5, arm.SizeD8sV5, arm.SizeM8ms}, ", "),
		"Networks:      main/app, main/backend, other/app",
		"Zones:         1, 2, 3",
	}}, nil
}
