package acceptance

import (
	"strings"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
	"github.com/berth/terraform-provider-berth/internal/tools/tfcli"
)

func importing(address, id string) string { return block("import", "to = "+address, is("id", id)) }

// wantOnlyRecords checks the first plan after an import: it may update, to record values, but no more.
func (o outcome) wantOnlyRecords() outcome {
	o.scene.t.Helper()
	for address, action := range o.Changes {
		if action != tfcli.Import && action != update {
			o.scene.t.Errorf("the first plan after the import would %s %s", action, address)
		}
	}
	return o
}

func TestImportAfterLosingState(t *testing.T) {
	anywhere(t, func(s *scene) {
		config := volume("data", `labels = { team = "red" }`, `description = "kept"`) + volume("scratch") + attachment("scratch", "db") +
			server("db", listing("data"), `cpus = 2`, `memory_mib = 2048`, `labels = { team = "red" }`, `description = "kept"`,
				is("user_data", "#cloud-config\n"))
		s.apply(config)
		vm, data, scratch, created := s.vm("db"), s.disk("data"), s.disk("scratch"), s.state()

		for form, id := range map[string]string{
			"instance UUID":         vm.InstanceUUID,
			"inventory path":        s.inventoryPath("db"),
			"BIOS UUID in capitals": strings.ToUpper(vm.BIOSUUID),
		} {
			s.step(form, func() {
				s.loseState()
				s.withoutRestart("db", func() {
					s.apply(config, importing("berth_server.db", id),
						importing("berth_volume.data", data.ID), importing("berth_volume.scratch", scratch.ID),
						importing("berth_volume_attachment.scratch", vm.InstanceUUID+","+scratch.ID),
					).wantOnlyRecords().wantNoWarnings()
				})
				wantEqual(s, "state", s.state(), created)
				wantEqual(s, "disks", s.vm("db").Disks, vm.Disks)
			})
		}
		s.destroy()
	})
}

func TestImportObjectsMadeByHand(t *testing.T) {
	anywhere(t, func(s *scene) {
		vm, err := s.admin.CloneVM(s.ctx, vcadmin.Clone{Source: s.image, Name: s.name("db"), Cluster: s.cluster, Datastore: s.datastore})
		s.must(err)
		disk, err := s.admin.CreateDisk(s.ctx, vcadmin.NewDisk{Name: s.name("data"), Datastore: s.datastore, SizeMiB: 1024})
		s.must(err)
		s.must(s.admin.SetNetwork(s.ctx, vm.Name, 0, s.network))
		s.must(s.admin.Attach(s.ctx, vm.Name, disk.ID, "scsi1:3"))
		s.must(s.admin.PowerOn(s.ctx, vm.Name))

		s.configure(server("db"), volume("data"), attachment("data", "db"))
		s.run("import", "berth_server.db", vm.InstanceUUID)
		s.run("import", "berth_volume.data", disk.ID)
		s.run("import", "berth_volume_attachment.data", vm.InstanceUUID+","+disk.ID)
		s.withoutRestart("db", func() { s.apply().wantOnlyRecords() })
		s.wantSlots("db", slots{"data": "scsi1:3"})
		s.wantState("berth_volume_attachment.data", attributes{"lun": "3", "address": "scsi1:3"})

		s.apply(volume("data"))
		s.wantOnPlatform("data")
	})
}

func TestImportOfNothingFails(t *testing.T) {
	const unknown = "00000000-0000-4000-8000-000000000000"
	anywhere(t, func(s *scene) {
		for address, config := range map[string]string{"berth_server.db": server("db"), "berth_volume.data": volume("data")} {
			s.configure(config, importing(address, unknown))
			if failed := s.tryPlan(); len(failed.Errors) != 1 {
				s.t.Errorf("importing %s: got %d errors, want one: %s", address, len(failed.Errors), failed.Errors)
			}
		}
	})
}
