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

// CheckAttachment fails if the platform's rules forbid an attachment, as far as
// they can be told now. Server is as for platform.AttachChecker.
func (e *Engine) CheckAttachment(ctx context.Context, want Attachment, server platform.Native) error {
	if _, hasRules := e.driver.(platform.AttachChecker); !hasRules {
		return nil
	}
	var volume *platform.Volume
	if want.VolumeID != "" {
		var err error
		volume, err = look(ctx, e, func(ctx context.Context) (*platform.Volume, error) {
			return e.driver.Volume(ctx, platform.Ref{ID: want.VolumeID}, platform.Locate)
		})
		// This run may yet make a volume whose id follows from its name.
		if err != nil && !platform.Is(err, platform.NotFound) {
			return err
		}
	}
	return e.checkRules(want, volume, server)
}

func (e *Engine) checkRules(want Attachment, volume *platform.Volume, server platform.Native) error {
	if checker, ok := e.driver.(platform.AttachChecker); ok {
		if err := checker.CheckAttach(platform.Attach{Volume: volume, LUN: want.LUN, Options: want.Options}, server); err != nil {
			return err
		}
	}
	return nil
}
