//go:build !live

package acceptance

import (
	"testing"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
)

func TestMainJobAttachesListedVolumesBeforeFirstBoot(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.configureMainJob()
		s.tryApply().succeeded()
		s.wantEvents([]vcenter.EventKind{vcenter.DiskAttached, vcenter.PoweredOn},
			vcenter.Event{Kind: vcenter.DiskAttached, VM: "db-1", Disk: "db-1-data", Address: "scsi1:0"},
			vcenter.Event{Kind: vcenter.DiskAttached, VM: "db-1", Disk: "db-1-wal", Address: "scsi1:1"},
			vcenter.Event{Kind: vcenter.PoweredOn, VM: "db-1"},
			vcenter.Event{Kind: vcenter.DiskAttached, VM: "db-1", Disk: "db-1-scratch", Address: "scsi1:2"})

		s.sim.ResetCalls()
		s.wantEmptyPlan()
		s.wantNoWrites()

		s.sim.ResetEvents()
		s.destroy()
		s.wantEvents([]vcenter.EventKind{vcenter.GuestShutDown, vcenter.PoweredOff, vcenter.VMDestroyed},
			vcenter.Event{Kind: vcenter.GuestShutDown, VM: "db-1"},
			vcenter.Event{Kind: vcenter.VMDestroyed, VM: "db-1"})
	})
}

func TestMainJobOnUnmodifiedSimulator(t *testing.T) {
	onStandIn(t, vcenter.Options{Stock: true}, func(s standIn) {
		s.image, s.cluster, s.datastore = "DC0_H0_VM0", "DC0_C0", "LocalDS_0"
		own := []string{"DC0_H0_VM0", "DC0_H0_VM1", "DC0_C0_RP0_VM0", "DC0_C0_RP0_VM1"}
		s.configureMainJob()
		// Its guests have no agent, which takes a minute to tell at the usual pace.
		s.pace.Agent = time.Millisecond

		s.apply().wantChanges(mainJobCreated).wantWarning("No address known", "wait_for_ip")
		s.wantOnPlatform(append(own, "db-1", "db-1-data", "db-1-wal", "db-1-scratch")...)
		s.wantSlots("db-1", mainJobSlots)
		vm := s.vm("db-1")
		wantEqual(s.scene, "CPUs", vm.CPUs, 4)
		wantEqual(s.scene, "memory", vm.MemoryMiB, 8192)
		wantEqual(s.scene, "power", vm.PowerState, vcadmin.PoweredOn)

		s.tryApply("-destroy").succeeded()
		s.wantOnPlatform(own...)
	})
}
