package reconcile

import (
	"context"
	"errors"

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

// CheckAttachment fails if the volume does not exist, or if the platform's rules forbid
// the attachment, as far as they can be told now. Server is as for platform.AttachChecker.
func (e *Engine) CheckAttachment(ctx context.Context, want Attachment, server platform.Native) error {
	if _, hasRules := e.driver.(platform.AttachChecker); !hasRules && e.MadeVolume(want.VolumeID) {
		return nil
	}
	var volume *platform.Volume
	if want.VolumeID != "" {
		var err error
		volume, err = look(ctx, e, func(ctx context.Context) (*platform.Volume, error) {
			return e.driver.Volume(ctx, platform.Ref{ID: want.VolumeID}, platform.Locate)
		})
		switch {
		case err == nil, platform.Is(err, platform.Unreachable): // The write waits for it.
		case !platform.Is(err, platform.NotFound):
			return err
		case e.MadeVolume(want.VolumeID): // A new volume may not show yet.
		case e.driver.Capabilities().IDsFollowNames && !errors.Is(err, platform.ErrNoID): // This run may yet make it.
		default:
			return platform.AsError(err).Advise("Give the `id` of a `berth_volume`, not its name. The data source `berth_volume` finds one by name.")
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
