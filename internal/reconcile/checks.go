package reconcile

import (
	"context"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// Scope identifies the vCenter, subscription or project that the Engine works in.
func (e *Engine) Scope(ctx context.Context) (string, error) { return look(ctx, e, e.driver.Scope) }

// CheckDetachable fails if something would stop a volume from leaving a server.
func (e *Engine) CheckDetachable(server *platform.Server, volumeID string) error {
	if err := e.CheckServerWritable(server); err != nil {
		return err
	}
	if disk := server.Disk(volumeID); disk != nil && disk.Snapshot != "" {
		return heldBySnapshot(server, disk)
	}
	return nil
}
