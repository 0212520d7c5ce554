package acceptance

import (
	"errors"
	"reflect"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
)

// drift is a change made by hand, and the plan that must answer it.
type drift struct {
	name  string
	cause func() error
	plan  changes
}

// wantRepaired causes each drift in turn. Each must show in observe and in the plan, and be gone
// after one apply.
func wantRepaired[T any](s *scene, observe func() T, drifts []drift) {
	s.t.Helper()
	intended := observe()
	for _, d := range drifts {
		s.step(d.name, func() {
			s.must(d.cause())
			wantEqual(s, "the platform has drifted", !reflect.DeepEqual(observe(), intended), true)
			s.apply().wantChanges(d.plan)
			wantEqual(s, "the platform after the apply", observe(), intended)
		})
	}
}

func TestServerDrift(t *testing.T) {
	type settings struct {
		Name, Description string
		CPUs, MemoryMiB   int
		Power             vcadmin.PowerState
		Networks          []string
		Labels            map[string]string
	}
	anywhere(t, func(s *scene) {
		s.apply(server("db", `cpus = 2`, `memory_mib = 2048`, `power_state = "running"`, `allow_restart = true`,
			`labels = { team = "red" }`, `description = "kept"`))
		ctx, admin, id := s.ctx, s.admin, s.vm("db").InstanceUUID
		observe := func() settings {
			vm, err := admin.VM(ctx, id)
			s.must(err)
			return settings{vm.Name, vm.Annotation, vm.CPUs, vm.MemoryMiB, vm.PowerState, networks(vm), labels(vm.ExtraConfig)}
		}
		updated := changes{"berth_server.db": update}

		wantRepaired(s, observe, []drift{
			{"name", func() error { return admin.RenameVM(ctx, id, s.name("renamed")) }, updated},
			{"label changed", func() error { return admin.SetExtraConfig(ctx, id, labelPrefix+"team", "blue") }, updated},
			{"label removed", func() error { return admin.SetExtraConfig(ctx, id, labelPrefix+"team", "") }, updated},
			{"description changed", func() error { return admin.SetAnnotation(ctx, id, "edited") }, updated},
			{"description cleared", func() error { return admin.SetAnnotation(ctx, id, "") }, updated},
			{"network", func() error { return admin.SetNetwork(ctx, id, 0, s.otherNetwork) }, updated},
			{"powered off", func() error { return admin.PowerOff(ctx, id) }, updated},
			{"suspended", func() error { return admin.Suspend(ctx, id) }, updated},
			{"CPUs", func() error {
				return errors.Join(admin.PowerOff(ctx, id), admin.SetCPUs(ctx, id, 4), admin.PowerOn(ctx, id))
			}, updated},
			{"memory", func() error {
				return errors.Join(admin.PowerOff(ctx, id), admin.SetMemory(ctx, id, 4096), admin.PowerOn(ctx, id))
			}, updated},
		})
	})
}

func TestVolumeDrift(t *testing.T) {
	type settings struct {
		Name, Description string
		Labels            map[string]string
	}
	anywhere(t, func(s *scene) {
		s.apply(volume("data", `labels = { team = "red" }`, `description = "kept"`))
		ctx, admin, id := s.ctx, s.admin, s.disk("data").ID
		observe := func() settings {
			disk, err := admin.Disk(ctx, id)
			s.must(err)
			return settings{disk.Name, disk.Metadata[descriptionKey], labels(disk.Metadata)}
		}
		updated := changes{"berth_volume.data": update}

		wantRepaired(s, observe, []drift{
			{"name", func() error { return admin.RenameDisk(ctx, id, s.name("renamed")) }, updated},
			{"label changed", func() error { return admin.SetDiskMetadata(ctx, id, labelPrefix+"team", "blue") }, updated},
			{"label removed", func() error { return admin.DeleteDiskMetadata(ctx, id, labelPrefix+"team") }, updated},
			{"description", func() error { return admin.SetDiskMetadata(ctx, id, descriptionKey, "edited") }, updated},
		})

		s.step("grown by hand is only a warning", func() {
			s.must(admin.GrowDisk(ctx, id, 4<<10))
			s.plan().wantChanges(nil).wantWarning("size_gib")
		})
	})
}

func TestDiskDrift(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(volume("data"), volume("wal"), volume("scratch"), attachment("scratch", "db", `lun = 4`),
			volume("spare"), attachment("spare", "db"),
			server("db", `volumes = [{ volume_id = berth_volume.data.id }, { volume_id = berth_volume.wal.id, lun = 2 }]`))
		ctx, admin, db := s.ctx, s.admin, s.name("db")
		data, wal, scratch, spare := s.name("data"), s.name("wal"), s.name("scratch"), s.name("spare")
		const attached, unpinned = "berth_volume_attachment.scratch", "berth_volume_attachment.spare"
		updated := changes{"berth_server.db": update}

		s.withoutRestart("db", func() {
			wantRepaired(s, func() slots { return s.slots("db") }, []drift{
				{"listed volume detached", func() error { return admin.Detach(ctx, db, data) }, updated},
				{"listed volume moved", func() error { return admin.MoveToSlot(ctx, db, data, "scsi1:9") }, updated},
				{"pinned listed volume moved", func() error { return admin.MoveToSlot(ctx, db, wal, "scsi1:9") }, updated},
				{"attachment detached", func() error { return admin.Detach(ctx, db, scratch) }, changes{attached: create}},
				{"attachment moved", func() error { return admin.MoveToSlot(ctx, db, spare, "scsi1:9") }, changes{unpinned: update}},
				{"pinned attachment moved", func() error { return admin.MoveToSlot(ctx, db, scratch, "scsi1:9") }, changes{attached: replace}},
				{"listed volume deleted", func() error {
					return errors.Join(admin.Detach(ctx, db, data), admin.DeleteDisk(ctx, data))
				}, changes{"berth_volume.data": create, "berth_server.db": update}},
				{"attached volume deleted", func() error {
					return errors.Join(admin.Detach(ctx, db, scratch), admin.DeleteDisk(ctx, scratch))
				}, changes{"berth_volume.scratch": create, attached: create}},
			})
		})

		s.step("server deleted", func() {
			intended := s.slots("db")
			for _, disk := range []string{data, wal, scratch, spare} {
				s.must(admin.Detach(ctx, db, disk))
			}
			s.must(admin.DestroyVM(ctx, db))
			s.apply().wantChanges(changes{"berth_server.db": create, attached: create, unpinned: create})
			s.wantSlots("db", intended)
		})
	})
}

func TestUnmanagedChangesAreNoDrift(t *testing.T) {
	anywhere(t, func(s *scene) {
		config := func(team string) string {
			label := `labels = { team = "` + team + `" }`
			return volume("data", label) + server("db", label) + attachment("data", "db")
		}
		s.apply(config("red"))
		ctx, admin, db, data := s.ctx, s.admin, s.name("db"), s.name("data")
		foreign, err := admin.CreateDisk(ctx, vcadmin.NewDisk{Name: s.name("foreign"), Datastore: s.datastore, SizeMiB: 1024})
		s.must(errors.Join(err,
			admin.PowerOff(ctx, db), admin.SetCPUs(ctx, db, 4), admin.SetAnnotation(ctx, db, "by hand"),
			admin.SetExtraConfig(ctx, db, labelPrefix+"added", "yes"), admin.SetDiskMetadata(ctx, data, labelPrefix+"added", "yes"),
			admin.Attach(ctx, db, foreign.ID, "scsi1:1")))
		s.wantEmptyPlan()

		s.apply(config("blue")).wantChanges(changes{"berth_server.db": update, "berth_volume.data": update})
		vm, want := s.vm("db"), map[string]string{"team": "blue", "added": "yes"}
		wantEqual(s, "the server's labels", labels(vm.ExtraConfig), want)
		wantEqual(s, "the volume's labels", labels(s.disk("data").Metadata), want)
		wantEqual(s, "CPUs", vm.CPUs, 4)
		wantEqual(s, "description", vm.Annotation, "by hand")
		wantEqual(s, "power", vm.PowerState, vcadmin.PoweredOff)
		s.wantSlots("db", slots{"foreign": "scsi1:1", "data": "scsi1:0"})
	})
}
