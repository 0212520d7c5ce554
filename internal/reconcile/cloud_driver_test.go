package reconcile_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// caching is a disk option that changes in place.
type caching string

func (caching) Shared() bool { return false }

func (c caching) Fit(have platform.DiskOptions) platform.Fit {
	if have == platform.DiskOptions(c) {
		return platform.Fits
	}
	return platform.NeedsAdjusting
}

var errNoSuchObject = platform.Errorf(platform.NotFound, "there is no such object")

func (c *cloud) Capabilities() platform.Capabilities   { return c.capabilities }
func (c *cloud) Scope(context.Context) (string, error) { return "project", nil }
func (c *cloud) Close(context.Context) error           { return nil }

func (c *cloud) slots() platform.Slots {
	return platform.Slots{Count: c.capabilities.LUNs, MaxDisks: 4}
}

func (c *cloud) PreviewServer(_ context.Context, spec platform.ServerSpec) (platform.ServerPreview, error) {
	if images := c.Images(); !slices.Contains(images[:], spec.Image) {
		return platform.ServerPreview{}, platform.Errorf(platform.Invalid, "there is no such image").At(platform.AttrImage)
	}
	return platform.ServerPreview{Place: "servers", ImageID: spec.Image, Slots: c.slots()}, nil
}

func (c *cloud) PreviewVolume(context.Context, platform.VolumeSpec) (platform.VolumePreview, error) {
	return platform.VolumePreview{Place: "volumes"}, nil
}

func (c *cloud) serversWhere(matches func(*platform.Server) bool) (found []*platform.Server) {
	for _, id := range slices.Sorted(maps.Keys(c.servers)) {
		r := c.servers[id]
		if r.tick(); c.servers[id] == nil || !matches(&r.value) {
			continue
		}
		server := r.value
		server.Disks, server.Native, server.Ref.Token = slices.Clone(server.Disks), r.version, server.Marks.Token
		server.Status, server.Reason = r.status()
		if server.Power == platform.Running {
			server.Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.1")}
		}
		found = append(found, &server)
	}
	return found
}

func (c *cloud) volumesWhere(matches func(*platform.Volume) bool) (found []*platform.Volume) {
	for _, id := range slices.Sorted(maps.Keys(c.volumes)) {
		r := c.volumes[id]
		if !matches(&r.value) {
			continue
		}
		if r.tick(); c.volumes[id] != nil {
			volume := r.value
			volume.Ref.Token = volume.Marks.Token
			volume.Status, volume.Reason = r.status()
			found = append(found, &volume)
		}
	}
	return found
}

// first reads the first match, and fails with absent if there is none.
func first[T any](ctx context.Context, c *cloud, where func(func(*T) bool) []*T, absent error, matches func(*T) bool) (*T, error) {
	return read(ctx, c, func() (*T, error) {
		if found := where(matches); len(found) > 0 {
			return found[0], nil
		}
		return nil, absent
	})
}

func (c *cloud) FindServer(ctx context.Context, spec platform.ServerSpec) (*platform.Server, error) {
	return first(ctx, c, c.serversWhere, nil, func(s *platform.Server) bool { return s.Name == spec.Name })
}

func (c *cloud) Server(ctx context.Context, ref platform.Ref) (*platform.Server, error) {
	return c.LookupServer(ctx, ref.ID)
}

func (c *cloud) LookupServer(ctx context.Context, text string) (*platform.Server, error) {
	return first(ctx, c, c.serversWhere, errNoSuchObject, func(s *platform.Server) bool { return s.Name == text || platform.SameID(s.Ref.ID, text) })
}

func (c *cloud) FindVolume(ctx context.Context, spec platform.VolumeSpec) (*platform.Volume, error) {
	return first(ctx, c, c.volumesWhere, nil, func(v *platform.Volume) bool { return v.Name == spec.Name })
}

func (c *cloud) Volume(ctx context.Context, ref platform.Ref, _ platform.Depth) (*platform.Volume, error) {
	return c.LookupVolume(ctx, ref.ID)
}

func (c *cloud) LookupVolume(ctx context.Context, text string) (*platform.Volume, error) {
	return first(ctx, c, c.volumesWhere, errNoSuchObject, func(v *platform.Volume) bool { return v.Name == text || platform.SameID(v.Ref.ID, text) })
}

func (c *cloud) Holders(ctx context.Context, volume *platform.Volume) ([]*platform.Server, error) {
	return read(ctx, c, func() ([]*platform.Server, error) { return c.holders(volume.Ref.ID), nil })
}

func (c *cloud) holders(volumeID string) []*platform.Server {
	return c.serversWhere(func(s *platform.Server) bool { return s.Disk(volumeID) != nil })
}

func (c *cloud) DevicePath(context.Context, *platform.Volume) (string, error) { return "", nil }

func renaming(have, want string) []platform.Difference {
	if want == "" || want == have {
		return nil
	}
	return []platform.Difference{{Attribute: platform.AttrName, Needs: platform.Rebuild, Reason: "a name is part of the id"}}
}

func (c *cloud) CompareServer(_ context.Context, have *platform.Server, want platform.ServerSpec) ([]platform.Difference, error) {
	return renaming(have.Name, want.Name), nil
}

func (c *cloud) CompareVolume(_ context.Context, have *platform.Volume, want platform.VolumeSpec) ([]platform.Difference, error) {
	return renaming(have.Name, want.Name), nil
}

func applyMetadata(labels *map[string]string, description *string, want platform.Metadata) {
	merged := map[string]string{}
	maps.Copy(merged, *labels)
	maps.Copy(merged, want.Labels)
	maps.DeleteFunc(merged, func(key, _ string) bool { return slices.Contains(want.DropLabels, key) })
	if *labels = merged; want.Description != nil {
		*description = *want.Description
	}
}

func (c *cloud) withDisks(disks []platform.Disk, attaches []platform.Attach) ([]platform.Disk, error) {
	for _, attach := range attaches {
		id, address := attach.Volume.Ref.ID, attach.Volume.Name
		if attach.LUN != platform.NoLUN {
			address = fmt.Sprint("lun", attach.LUN)
		}
		if (attach.LUN == platform.NoLUN) != (c.capabilities.LUNs == 0) || c.volumes[id] == nil ||
			slices.ContainsFunc(disks, func(d platform.Disk) bool { return d.Address == address || d.VolumeID == id }) {
			return nil, platform.Errorf(platform.Invalid, "%s cannot be attached at %s", id, address)
		}
		disks = append(disks, platform.Disk{ID: id, VolumeID: id, LUN: attach.LUN, Address: address, Options: attach.Options})
	}
	return disks, nil
}

func (c *cloud) CreateServer(ctx context.Context, birth platform.ServerBirth) (*platform.Server, error) {
	server := platform.Server{Name: birth.Spec.Name, Marks: birth.Marks, Power: platform.Stopped, Slots: c.slots(), Status: platform.StatusBusy}
	if c.capabilities.BootsAtCreation {
		server.Power = platform.Running
	}
	applyMetadata(&server.Labels, &server.Description, birth.Spec.Metadata)
	err := c.write(ctx, "create", func() (err error) {
		server.Ref = c.newRef("server")
		boot := platform.Disk{ID: server.Ref.ID + "-boot", LUN: platform.NoLUN, Boot: true, Inborn: true}
		if server.Disks, err = c.withDisks([]platform.Disk{boot}, birth.Attach); err != nil {
			return err
		}
		return create(c, c.servers, server.Ref.ID, server)
	})
	if err = c.awaitCreates(ctx, err); err != nil {
		return nil, err
	}
	return &server, nil
}

func (c *cloud) CreateVolume(ctx context.Context, spec platform.VolumeSpec, marks platform.Marks) (platform.Ref, error) {
	volume := platform.Volume{Name: spec.Name, SizeBytes: spec.SizeGiB * platform.GiB, Marks: marks}
	err := c.write(ctx, "create", func() error {
		volume.Ref = c.newRef("volume")
		return create(c, c.volumes, volume.Ref.ID, volume)
	})
	return volume.Ref, c.awaitCreates(ctx, err)
}

// change plans a write on a copy of the server, which takes its place later.
func (c *cloud) change(ctx context.Context, name string, from *platform.Server, edit func(*platform.Server) error) error {
	return c.write(ctx, name, func() error {
		r := c.servers[from.Ref.ID]
		if r == nil {
			return platform.Errorf(platform.WrongState, "the server is gone")
		}
		if c.versioned && from.Native != platform.Native(r.version) {
			return platform.Errorf(platform.Conflict, "the server has changed")
		}
		next := r.value
		next.Disks = slices.Clone(next.Disks)
		if err := edit(&next); err != nil {
			return err
		}
		return begin(c, r, name, c.updating(), func(s *platform.Server) { *s = next })
	})
}

func (c *cloud) CorrectServer(ctx context.Context, correction platform.ServerCorrection) error {
	return c.change(ctx, "correct", correction.Have, func(s *platform.Server) error {
		if platform.Differs(correction.Differences, platform.AttrMarks) {
			s.Marks = correction.Marks
		} else {
			applyMetadata(&s.Labels, &s.Description, correction.Want.Metadata)
		}
		return nil
	})
}

func (c *cloud) SetPower(ctx context.Context, server *platform.Server, action platform.PowerAction) error {
	if action == platform.Deallocate && !c.capabilities.Deallocates {
		return platform.Errorf(platform.Unsupported, "it does not deallocate")
	}
	state := map[platform.PowerAction]platform.PowerState{
		platform.Start: platform.Running, platform.Shutdown: platform.Stopped, platform.PowerOff: platform.Stopped, platform.Deallocate: platform.Deallocated,
	}[action]
	return c.change(ctx, string(state), server, func(s *platform.Server) error {
		s.Power = state
		return nil
	})
}

func (c *cloud) ChangeDisks(ctx context.Context, server *platform.Server, change platform.DiskChange) error {
	if change.Size() > 1 && !c.capabilities.BatchesDisks {
		return platform.Errorf(platform.Invalid, "one call takes one disk")
	}
	name := fmt.Sprintf("disks -%d ~%d +%d", len(change.Detach), len(change.Adjust), len(change.Attach))
	return c.change(ctx, name, server, func(s *platform.Server) (err error) {
		for _, detach := range change.Detach {
			s.Disks = slices.DeleteFunc(s.Disks, func(d platform.Disk) bool { return d.ID == detach.Disk.ID })
		}
		for _, adjust := range change.Adjust {
			s.Disk(adjust.Disk.VolumeID).Options = adjust.Options
		}
		s.Marks = change.Marks
		s.Disks, err = c.withDisks(s.Disks, change.Attach)
		return err
	})
}

// DeleteServer takes every attached volume with it, so that a missed detach shows.
func (c *cloud) DeleteServer(ctx context.Context, server *platform.Server) error {
	return c.write(ctx, "delete", func() error {
		r := c.servers[server.Ref.ID]
		if r == nil || !r.value.Power.Off() {
			return platform.Errorf(platform.WrongState, "the server is running or gone")
		}
		return begin(c, r, "delete", platform.StatusDeleting, func(s *platform.Server) {
			for _, disk := range s.Disks {
				delete(c.volumes, disk.VolumeID)
			}
			delete(c.servers, s.Ref.ID)
		})
	})
}

func (c *cloud) CorrectVolume(ctx context.Context, correction platform.VolumeCorrection) error {
	id, attribute := correction.Have.Ref.ID, correction.Difference.Attribute
	return c.write(ctx, string(attribute), func() error {
		for _, r := range c.servers {
			if disk := r.value.Disk(id); disk != nil && attribute == platform.AttrSize && c.outcomes[string(attribute)] == takesEffect {
				disk.SizeBytes = correction.Want.SizeGiB * platform.GiB
			}
		}
		return begin(c, c.volumes[id], string(attribute), c.updating(), func(v *platform.Volume) {
			switch attribute {
			case platform.AttrSize:
				v.SizeBytes = correction.Want.SizeGiB * platform.GiB
			case platform.AttrMarks:
				v.Marks = correction.Marks
			default:
				applyMetadata(&v.Labels, &v.Description, correction.Want.Metadata)
			}
		})
	})
}

func (c *cloud) DeleteVolume(ctx context.Context, volume *platform.Volume) error {
	id := volume.Ref.ID
	return c.write(ctx, "delete", func() error {
		if c.volumes[id] == nil || len(c.holders(id)) > 0 {
			return platform.Errorf(platform.WrongState, "the volume is attached or gone")
		}
		return begin(c, c.volumes[id], "delete", platform.StatusDeleting, func(*platform.Volume) { delete(c.volumes, id) })
	})
}
