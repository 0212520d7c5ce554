package acceptance

import (
	"strconv"
	"testing"
)

func TestVolumeLifeCycle(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(volume("data", `labels = { team = "red", tier = "1" }`, `description = "first"`)).
			wantChanges(changes{"berth_volume.data": create})
		created := s.disk("data")
		wantEqual(s, "size", created.SizeMiB, 1024)
		wantEqual(s, "labels", labels(created.Metadata), map[string]string{"team": "red", "tier": "1"})
		wantEqual(s, "description", created.Metadata[descriptionKey], "first")

		s.apply(volume("data", named("renamed"), `size_gib = 3`, `labels = { team = "blue", site = "a" }`, `description = "second"`)).
			wantChanges(changes{"berth_volume.data": update}).wantNoWarnings()
		disk := s.disk("renamed")
		wantEqual(s, "id", disk.ID, created.ID)
		wantEqual(s, "size", disk.SizeMiB, 3<<10)
		wantEqual(s, "labels", labels(disk.Metadata), map[string]string{"team": "blue", "site": "a"})
		wantEqual(s, "description", disk.Metadata[descriptionKey], "second")
		s.wantState("berth_volume.data", attributes{"id": created.ID, "size_bytes": strconv.Itoa(3 << 30)})

		s.configure(volume("data", named("renamed"), `size_gib = 2`))
		s.tryPlan().wantErrorAt("size_gib", "shrink", "destroy")

		s.configure(volume("data", named("renamed"), `size_gib = 3`))
		s.tryApply("-replace=berth_volume.data").succeeded().wantChanges(changes{"berth_volume.data": replace})
		recreated := s.disk("renamed")
		wantEqual(s, "a new disk", recreated.ID != created.ID, true)
		wantEqual(s, "size", recreated.SizeMiB, 3<<10)

		s.destroy()
		exists, err := s.admin.FileExists(s.ctx, recreated.Path)
		s.must(err)
		wantEqual(s, "the file exists", exists, false)
	})
}

func TestVolumeGrowsWhileAttached(t *testing.T) {
	anywhere(t, func(s *scene) {
		rest := server("db", listing("data")) + attachment("scratch", "db")
		s.apply(rest, volume("data"), volume("scratch"))
		want := s.vm("db").Disks
		want[1].SizeMiB, want[2].SizeMiB = 2<<10, 5<<10

		s.withoutRestart("db", func() {
			s.apply(rest, volume("data", `size_gib = 2`), volume("scratch", `size_gib = 5`)).
				wantChanges(changes{"berth_volume.data": update, "berth_volume.scratch": update}).wantNoWarnings()
		})
		wantEqual(s, "disks", s.vm("db").Disks, want)
		s.wantState("berth_volume.data", attributes{"size_bytes": strconv.Itoa(2 << 30)})
		s.wantState("berth_volume.scratch", attributes{"size_bytes": strconv.Itoa(5 << 30)})
	})
}
