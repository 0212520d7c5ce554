package acceptance

import (
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
	"github.com/berth/terraform-provider-berth/internal/tools/tfcli"
)

// configureMainJob configures the example that the demo runs. Only names that differ at this site
// are replaced, so on the stand-in it is the example to the letter.
func (s *scene) configureMainJob() {
	s.t.Helper()
	example, err := os.ReadFile(filepath.Join(suite.root, "examples", "main-job", "main.tf"))
	s.must(err)
	s.must(s.workspace.Write(tfcli.MainFile, strings.NewReplacer(
		`"db-1`, `"`+s.name("db-1"),
		`"ubuntu-24.04"`, strconv.Quote(s.image),
		`"prod"`, strconv.Quote(s.cluster),
		`"fast"`, strconv.Quote(s.datastore),
		`"VM Network"`, strconv.Quote(s.network),
	).Replace(string(example))))
}

var mainJobCreated = changes{
	`berth_volume.disk["data"]`: create, `berth_volume.disk["wal"]`: create, `berth_volume.disk["scratch"]`: create,
	"berth_server.db": create, "berth_volume_attachment.scratch": create,
}

var mainJobSlots = slots{"db-1-data": "scsi1:0", "db-1-wal": "scsi1:1", "db-1-scratch": "scsi1:2"}

func TestMainJob(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.configureMainJob()
		s.installBinary()
		s.apply().wantChanges(mainJobCreated).wantNoWarnings()

		s.wantOnPlatform("db-1", "db-1-data", "db-1-wal", "db-1-scratch")
		s.wantSlots("db-1", mainJobSlots)
		vm := s.vm("db-1")
		wantEqual(s, "CPUs", vm.CPUs, 4)
		wantEqual(s, "memory", vm.MemoryMiB, 8192)
		wantEqual(s, "power", vm.PowerState, vcadmin.PoweredOn)
		wantEqual(s, "cluster", vm.Cluster, s.cluster)
		wantEqual(s, "datastore", vm.Datastore, s.datastore)
		wantEqual(s, "networks", networks(vm), []string{s.network})
		wantEqual(s, "disk UUIDs", vm.DiskUUIDEnabled, true)
		_, err := netip.ParseAddr(vm.IPAddress)
		s.must(err)

		for name, gib := range map[string]int64{"data": 500, "wal": 50, "scratch": 100} {
			disk := s.disk("db-1-" + name)
			wantEqual(s, "size of "+name, disk.SizeMiB, gib<<10)
			wantEqual(s, "datastore of "+name, disk.Datastore, s.datastore)
			wantEqual(s, name+" outlives its VM", disk.KeepAfterDeleteVM, true)
			s.wantState(`berth_volume.disk["`+name+`"]`, attributes{
				"id": disk.ID, "status": "ready", "size_bytes": strconv.FormatInt(gib<<30, 10),
			})
		}

		data, wal := "attached_volumes."+s.disk("db-1-data").ID, "attached_volumes."+s.disk("db-1-wal").ID
		s.wantState("berth_server.db", attributes{
			"id": vm.InstanceUUID, "status": "ready", "host": vm.Host, "ip_address": vm.IPAddress, "ip_addresses.0": vm.IPAddress,
			data + ".lun": "0", data + ".address": "scsi1:0", data + ".device_path": devicePath(vm, "scsi1:0"),
			wal + ".lun": "1", wal + ".address": "scsi1:1", wal + ".device_path": devicePath(vm, "scsi1:1"),
		})
		s.wantState("berth_volume_attachment.scratch", attributes{
			"id": vm.InstanceUUID + "," + s.disk("db-1-scratch").ID, "status": "ready",
			"lun": "2", "address": "scsi1:2", "device_path": devicePath(vm, "scsi1:2"),
		})

		s.destroy()
		wantEqual(s, "state", s.state(), nil)
	})
}
