package acceptance

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
)

func TestDataSources(t *testing.T) {
	anywhere(t, func(s *scene) {
		managed := volume("data", `size_gib = 2`) + volume("spare") + server("db", listing("data"), `cpus = 2`)
		s.apply(managed)
		plain, err := s.admin.AddPlainDisk(s.ctx, s.name("db"), "scsi1:8", 1024)
		s.must(err)
		vm, data := s.vm("db"), s.disk("data")

		s.apply(managed,
			block(`data "berth_server" "by_id"`, is("id", vm.InstanceUUID)),
			block(`data "berth_server" "by_name"`, named("db")),
			block(`data "berth_volume" "by_id"`, is("id", data.ID)),
			block(`data "berth_volume" "by_name"`, named("data")),
			block(`data "berth_volume" "spare"`, named("spare")),
		).wantChanges(nil)

		for _, by := range []string{"by_id", "by_name"} {
			s.wantState("data.berth_server."+by, attributes{
				"id": vm.InstanceUUID, "name": vm.Name, "cpus": "2", "power_state": "running", "ip_address": vm.IPAddress,
				"disks.#":      "3",
				"disks.0.path": vm.Disks[0].Path, "disks.0.address": vm.Disks[0].Address, "disks.0.lun": "", "disks.0.volume_id": "",
				"disks.1.path": data.Path, "disks.1.address": "scsi1:0", "disks.1.lun": "0", "disks.1.volume_id": data.ID,
				"disks.2.path": plain, "disks.2.address": "scsi1:8", "disks.2.lun": "7", "disks.2.volume_id": "",
			})
			s.wantState("data.berth_volume."+by, attributes{
				"id": data.ID, "name": data.Name, "size_bytes": strconv.Itoa(2 << 30), "server_ids.#": "1", "server_ids.0": vm.InstanceUUID,
			})
		}
		s.wantState("data.berth_volume.spare", attributes{"id": s.disk("spare").ID, "server_ids.#": "0"})

	})
}

func TestObservedVolumeIsAttachedButNeverChanged(t *testing.T) {
	anywhere(t, func(s *scene) {
		foreign, err := s.admin.CreateDisk(s.ctx, vcadmin.NewDisk{Name: s.name("foreign"), Datastore: s.datastore, SizeMiB: 1024})
		s.must(err)

		s.apply(server("db"), block(`data "berth_volume" "foreign"`, named("foreign")),
			attachment("foreign", "db", `volume_id = data.berth_volume.foreign.id`))
		s.wantSlots("db", slots{"foreign": "scsi1:0"})

		s.tryApply("-destroy").succeeded()
		s.wantOnPlatform("foreign")
		if after := s.disk("foreign"); !reflect.DeepEqual(after, foreign) {
			s.t.Errorf("the disk changed from %+v to %+v", foreign, after)
		}
	})
}

func TestDataSourceOfNothingFails(t *testing.T) {
	anywhere(t, func(s *scene) {
		for _, kind := range []string{"berth_server", "berth_volume"} {
			s.configure(block(`data "`+kind+`" "absent"`, named("absent")))
			s.tryPlan().oneError(s.name("absent"))
		}
	})
}
