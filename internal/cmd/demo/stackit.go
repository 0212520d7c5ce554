package main

import (
	"context"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/iaas"
)

func startSTACKIT(ctx context.Context) (stage, error) {
	sim, err := iaas.Start(ctx, iaas.Options{OperationDuration: 100 * time.Millisecond})
	if err != nil {
		return stage{}, err
	}
	return stage{
		example: "examples/stackit/main.tf",
		env:     sim.Env(),
		image:   iaas.UbuntuImage, nextImage: iaas.NextUbuntuImage,
		detach: func(_ context.Context, serverID, volumeID string) error { return sim.DetachVolume(serverID, volumeID) },
		count:  func(context.Context) (int, int, error) { return len(sim.Servers()), len(sim.Volumes()), nil },
		close:  sim.Close,
	}, nil
}
