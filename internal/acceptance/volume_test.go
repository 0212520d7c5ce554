package acceptance

import (
	"strconv"
	"testing"
)

// renamed is a new name for an object, or its old one where the platform cannot rename.
func (s *scene) renamed(old string) string {
	if s.renames {
		return "renamed"
	}
	return old
}

func TestVolumeLifeCycle(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(volume("data", `labels = { team = "red", tier = "1" }`, `description = "first"`)).
			wantChanges(changes{"berth_volume.data": create})
		created := s.volume("data")
		wantEqual(s, "size", created.SizeMiB, 1024)
		wantEqual(s, "labels", created.Labels, map[string]string{"team": "red", "tier": "1"})
		wantEqual(s, "description", created.Description, "first")

		name := s.renamed("data")
		s.apply(volume("data", named(name), `size_gib = 3`, `labels = { team = "blue", site = "a" }`, `description = "second"`)).
			wantChanges(changes{"berth_volume.data": update}).wantNoWarnings()
		disk := s.volume(name)
		wantEqual(s, "id", disk.ID, created.ID)
		wantEqual(s, "size", disk.SizeMiB, 3<<10)
		wantEqual(s, "labels", disk.Labels, map[string]string{"team": "blue", "site": "a"})
		wantEqual(s, "description", disk.Description, "second")
		s.wantState("berth_volume.data", attributes{"id": created.ID, "size_bytes": strconv.Itoa(3 << 30)})

		if !s.renames {
			s.configure(volume("data", named("renamed"), `size_gib = 3`))
			s.tryPlan().wantErrorAt("name", "on purpose")
		}
		s.configure(volume("data", named(name), `size_gib = 2`))
		s.tryPlan().wantErrorAt("size_gib", "shrink", "destroy")

		s.configure(volume("data", named(name), `size_gib = 3`))
		s.tryApply("-replace=berth_volume.data").succeeded().wantChanges(changes{"berth_volume.data": replace})
		recreated := s.volume(name)
		wantEqual(s, "a new disk", recreated.Incarnation != created.Incarnation, true)
		wantEqual(s, "the same id", recreated.ID == created.ID, s.reusesIDs)
		wantEqual(s, "size", recreated.SizeMiB, 3<<10)

		if v, ok := s.asVSphere(); ok {
			defer v.wantFile(v.disk(name).Path, false)
		}
		s.destroy()
	})
}

func TestVolumeGrowsWhileAttached(t *testing.T) {
	anywhere(t, func(s *scene) {
		rest := server("db", listing("data")) + attachment("scratch", "db")
		s.apply(rest, volume("data"), volume("scratch"))
		want := s.server("db").Volumes
		data, scratch := want["data"], want["scratch"]
		data.SizeMiB, scratch.SizeMiB = 2<<10, 5<<10
		want["data"], want["scratch"] = data, scratch
		if v, ok := s.asVSphere(); ok {
			devices := v.vm("db").Disks
			devices[1].SizeMiB, devices[2].SizeMiB = 2<<10, 5<<10
			defer func() { wantEqual(s, "devices", v.vm("db").Disks, devices) }()
		}

		s.withoutRestart("db", func() {
			s.apply(rest, volume("data", `size_gib = 2`), volume("scratch", `size_gib = 5`)).
				wantChanges(changes{"berth_volume.data": update, "berth_volume.scratch": update}).wantNoWarnings()
		})
		wantEqual(s, "disks", s.server("db").Volumes, want)
		s.wantState("berth_volume.data", attributes{"size_bytes": strconv.Itoa(2 << 30)})
		s.wantState("berth_volume.scratch", attributes{"size_bytes": strconv.Itoa(5 << 30)})
	})
}
