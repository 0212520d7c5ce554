package stackit

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// CheckAttach implements platform.AttachChecker.
func (*Driver) CheckAttach(attach platform.Attach, server platform.Native) *platform.Error {
	m, _ := server.(*machine)
	if m == nil || attach.Volume == nil {
		return nil
	}
	if zone, v := cmp.Or(m.AvailabilityZone, m.boot().AvailabilityZone), volumeOf(attach.Volume); zone != "" && zone != v.AvailabilityZone {
		return invalid("", "the volume %q is in the zone %s, and the server in %s", v.Name, v.AvailabilityZone, zone).Advise("Give both the same `stackit.zone`.")
	}
	return nil
}

// ChangeDisks takes one disk. The marks are a write of their own, placed so
// that the server lists a volume for all the time that it has it.
func (d *Driver) ChangeDisks(ctx context.Context, server *platform.Server, change platform.DiskChange) error {
	m := machineOf(server)
	defer d.readings.Forget(m.ID)
	mark := func() error {
		if m.Status == stateDeallocated {
			return nil
		}
		return d.tag(ctx, m, platform.Metadata{}, new(driverkit.WithoutAbsent(change.Marks)))
	}
	for _, detach := range change.Detach {
		if err := request(ctx, d, http.MethodDelete, m.attachmentPath(detach.Disk.ID), none{}); err != nil {
			return err
		}
	}
	if err := mark(); err != nil {
		return err
	}
	for _, attach := range change.Attach {
		if err := request(ctx, d, http.MethodPut, m.attachmentPath(attach.Volume.Ref.ID), map[string]bool{"deleteOnTermination": false}); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) attachmentPath(volumeID string) string {
	return m.path() + "/volume-attachments/" + volumeID
}

type requestStatus string

const (
	requestCreating requestStatus = "CREATING"
	requestUpdating requestStatus = "UPDATING"
	requestDeleting requestStatus = "DELETING"
	requestFailed   requestStatus = "FAILED"

	firstPoll, slowestPoll = 10 * time.Millisecond, 2 * time.Second
)

// request sends a write and watches it to its end. Only that tells of an attach
// or a detach that has failed: the volume just goes back to how it was.
func request[In any](ctx context.Context, d *Driver, method, path string, in In) error {
	_, id, err := call[none](ctx, d, method, d.inProject(path), in)
	if err != nil || id == "" {
		return err
	}
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		progress, err := get[struct {
			Status  requestStatus
			Details string
		}](ctx, d, "/requests/"+url.PathEscape(id))
		switch {
		case err != nil && !platform.AsError(err).Kind.Passes():
			// A failure to watch it is not its own, and the caller observes the volume in any case.
			return nil
		case err != nil:
			pause = max(pause, platform.AsError(err).RetryAfter)
		case progress.Status == requestFailed:
			return platform.Errorf(platform.Failed, "STACKIT accepted it, and then failed: %s", cmp.Or(driverkit.Sentence(progress.Details), "it gives no reason"))
		case progress.Status != requestCreating && progress.Status != requestUpdating && progress.Status != requestDeleting:
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return driverkit.StillRunning("STACKIT's request, in the state " + string(cmp.Or(progress.Status, "unknown")) + ",")
		}
	}
}
