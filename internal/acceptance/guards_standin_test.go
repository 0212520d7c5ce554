//go:build !live

package acceptance

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
	"github.com/berth/terraform-provider-berth/internal/tools/tfcli"
)

var (
	powerEvents = []vcenter.EventKind{vcenter.PoweredOn, vcenter.GuestShutDown, vcenter.PoweredOff}
	diskEvents  = []vcenter.EventKind{vcenter.DiskAttached, vcenter.DiskDetached, vcenter.DiskDeleted}
)

func TestDeletionProtection(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		const protect = `deletion_protection = true`
		s.apply(volume("data", protect), server("db", protect))
		s.sim.ResetCalls()
		for _, flags := range [][]string{
			{"-destroy", "-target=berth_server.db"}, {"-destroy", "-target=berth_volume.data"},
			{"-replace=berth_server.db"}, {"-replace=berth_volume.data"},
		} {
			s.tryPlan(flags...).oneError("deletion_protection")
		}
		s.configure(volume("data", protect), server("db", `image = local.other_image`))
		s.tryPlan().oneError("replace", "deletion_protection")

		// The plan cannot see taint, so Delete has to refuse.
		s.configure(volume("data", protect), server("db", protect))
		s.run("taint", "berth_volume.data")
		s.tryApply().oneError("deletion_protection")
		s.run("untaint", "berth_volume.data")

		s.apply(volume("data"), server("db"))
		s.wantNoWrites()
		s.destroy()
	})
}

func TestPauses(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		volumes, attached := volume("data")+volume("more"), attachment("data", "db")
		s.apply(volumes, server("db"), attached)

		s.step("of a server", func() {
			s.configure(volumes, server("db", `labels = { a = "b" }`), attached)
			saved := s.plan()
			s.must(s.admin.SetExtraConfig(s.ctx, "db", "berth.paused", "restore"))
			s.sim.ResetCalls()
			saved.tryApply().oneError("paused", "berth.paused")
			for _, blocks := range [][]string{
				{server("db", `labels = { a = "b" }`), attached}, {server("db")}, {server("db"), attached, attachment("more", "db")},
			} {
				s.configure(append(blocks, volumes)...)
				s.tryPlan().oneError("paused", "berth.paused")
			}
			s.apply(volumes, server("db", `allow_restart = true`), attached)
			s.wantState("berth_server.db", attributes{"status": "paused"})
			s.wantNoWrites()
			s.must(s.admin.SetExtraConfig(s.ctx, "db", "berth.paused", ""))
		})
		s.step("of the provider", func() {
			s.env["BERTH_PAUSED"] = "TRUE"
			s.must(s.admin.DeleteDisk(s.ctx, "more"))
			s.plan().wantChanges(nil).wantWarning("more", "paused", "kept")
			s.configure(volume("data", `size_gib = 2`), volume("more"), server("db", `allow_restart = true`), attached)
			s.tryPlan().oneError("provider is paused", "BERTH_PAUSED")
			delete(s.env, "BERTH_PAUSED")
			s.plan().wantChanges(changes{"berth_volume.data": update, "berth_volume.more": create})
		})
	})
}

func TestRestarts(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		both := func(arguments ...string) string { return server("one", arguments...) + server("two", arguments...) }
		s.apply(both(`memory_mib = 2048`))

		s.configure(server("one", `memory_mib = 1024`), server("two", `memory_mib = 2048`))
		refusal := s.tryPlan().oneError("memory_mib", "restart", "allow_restart")
		wantEqual(s.scene, "the blamed resource", refusal.Address, "berth_server.one")

		s.sim.ResetEvents()
		applied := s.apply(both(`memory_mib = 1024`, `allow_restart = true`))
		if !slices.ContainsFunc(applied.Warnings, func(d tfcli.Diagnostic) bool { return d.Summary == "A server will be restarted" }) {
			s.t.Errorf("no warning of the restart in %s", applied.Warnings)
		}
		events := slices.DeleteFunc(s.sim.Events(), func(e vcenter.Event) bool { return !slices.Contains(powerEvents, e.Kind) })
		first, second := "one", "two"
		if len(events) > 0 && events[0].VM == second {
			first, second = second, first
		}
		wantEqual(s.scene, "one restart after the other", events, []vcenter.Event{
			{Kind: vcenter.GuestShutDown, VM: first}, {Kind: vcenter.PoweredOn, VM: first},
			{Kind: vcenter.GuestShutDown, VM: second}, {Kind: vcenter.PoweredOn, VM: second},
		})
		wantEqual(s.scene, "memory", []int{s.vm("one").MemoryMiB, s.vm("two").MemoryMiB}, []int{1024, 1024})
	})
}

func TestDetachModes(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.must(s.sim.SetGuest("db", vcenter.Guest{HoldsDisks: true}))
		base := volume("a") + volume("b") + server("db")
		stopping := attachment("b", "db", `detach_mode = "stop"`, `lun = 1`)
		s.apply(base, attachment("a", "db", `lun = 0`), stopping)

		s.configure(base, stopping)
		s.tryApply().oneError("detach_mode", "Nothing was forced")
		s.wantState("berth_volume_attachment.a", attributes{"lun": "0"})
		s.wantSlots("db", slots{"a": "scsi1:0", "b": "scsi1:1"})

		s.apply(base, attachment("a", "db", `lun = 0`, `detach_mode = "restart"`), stopping)
		s.sim.ResetEvents()
		s.apply(base, stopping)
		s.apply(base)
		s.wantEvents(slices.Concat(powerEvents, diskEvents),
			vcenter.Event{Kind: vcenter.GuestShutDown, VM: "db"},
			vcenter.Event{Kind: vcenter.DiskDetached, VM: "db", Disk: "a", Address: "scsi1:0"},
			vcenter.Event{Kind: vcenter.PoweredOn, VM: "db"},
			vcenter.Event{Kind: vcenter.GuestShutDown, VM: "db"},
			vcenter.Event{Kind: vcenter.DiskDetached, VM: "db", Disk: "b", Address: "scsi1:1"})
	})
}

func TestSharingAVolume(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.pace.Held = 50 * time.Millisecond
		base := volume("data") + server("one", `power_state = "stopped"`) + server("two", `power_state = "stopped"`)
		second := func(arguments ...string) string {
			return attachment("second", "two", append(arguments, `volume_id = berth_volume.data.id`, `depends_on = [berth_volume_attachment.data]`)...)
		}
		s.configure(base, attachment("data", "one", `vsphere = { independent = true }`), second())
		s.tryApply().oneError(`"one"`, s.vm("one").InstanceUUID)
		s.wantSlots("two", nil)
		disk, _ := s.vm("one").DiskAt("scsi1:0")
		wantEqual(s.scene, "mode", string(disk.Mode), "independent_persistent")

		const shared = `vsphere = { multi_writer = true }`
		s.apply(base, attachment("data", "one", shared), second(shared)).
			wantChanges(changes{"berth_volume_attachment.data": replace, "berth_volume_attachment.second": create})
		for _, name := range []string{"one", "two"} {
			disk, _ := s.vm(name).DiskAt("scsi1:0")
			wantEqual(s.scene, "mode and sharing", string(disk.Mode)+" "+string(disk.Sharing), "independent_persistent sharingMultiWriter")
		}
		s.destroy()
	})
}

func TestTheMiddleVolumeIsRemovedAndDestroyed(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.apply(volume("a"), volume("b"), volume("c"), server("db", listing("a", "b", "c")))
		s.sim.ResetEvents()
		s.configure(volume("a"), volume("c"), server("db", listing("a", "c")))
		s.plan().wantWarning(`"db" lists`, `"b"`, "detached").tryApply().succeeded()
		s.wantEmptyPlan()
		s.wantEvents(slices.Concat(powerEvents, diskEvents),
			vcenter.Event{Kind: vcenter.DiskDetached, VM: "db", Disk: "b", Address: "scsi1:1"}, vcenter.Event{Kind: vcenter.DiskDeleted, Disk: "b"})
		s.wantSlots("db", slots{"a": "scsi1:0", "c": "scsi1:2"})
	})
}

func (s standIn) addForeignDisk(name, server, address string) {
	s.t.Helper()
	_, err := s.admin.CreateDisk(s.ctx, vcadmin.NewDisk{Name: name, Datastore: "fast", SizeMiB: 1024})
	s.must(err)
	s.must(s.admin.Attach(s.ctx, server, name, address))
}

func TestOtherPeoplesDisksSurvive(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		db := func(arguments ...string) string {
			return server("db", append(arguments, listing("data"), `allow_restart = true`)...)
		}
		s.apply(volume("data"), db())

		s.addForeignDisk("pvc-1", "db", "scsi1:1")
		s.addForeignDisk("pvc-2", "db", "scsi0:1")
		s.wantEmptyPlan()
		s.apply(volume("data"), db(`cpus = 2`))
		s.wantSlots("db", slots{"data": "scsi1:0", "pvc-1": "scsi1:1", "pvc-2": "scsi0:1"})

		s.configure(volume("data"), db(`image = local.other_image`))
		saved := s.plan()
		s.addForeignDisk("late", "db", "scsi2:0")
		plain, err := s.admin.AddPlainDisk(s.ctx, "db", "scsi0:2", 1024)
		s.must(err)
		saved.tryApply().succeeded().wantWarning("Disk kept", plain)

		s.wantSlots("db", slots{"data": "scsi1:0"})
		s.wantOnPlatform("db", "data", "pvc-1", "pvc-2", "late")
		kept, err := s.admin.FileExists(s.ctx, plain)
		s.must(err)
		wantEqual(s.scene, "the plain disk exists", kept, true)
	})
}

func TestASnapshotBlocksDestroy(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.apply(server("db"))
		saved := s.plan("-destroy")
		s.must(s.admin.CreateSnapshot(s.ctx, "db", "before upgrade"))
		s.sim.ResetCalls()
		s.tryPlan("-destroy").oneError("before upgrade")
		saved.tryApply().oneError("before upgrade")
		s.wantNoWrites()
		s.must(s.admin.DeleteSnapshot(s.ctx, "db", "before upgrade"))
		s.destroy()
	})
}

func TestAReplicaIsNeverTouched(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.apply(server("db"))
		s.must(s.sim.AddReplica("db", "db_replica"))
		original, replica := s.vm("db"), s.vm("db_replica")
		importing := func(id string) string { return block("import", `to = berth_server.db`, is("id", id)) }
		s.loseState()

		s.configure(server("db"), importing(original.BIOSUUID))
		s.tryPlan().oneError(original.InstanceUUID, replica.InstanceUUID)
		s.apply(server("db", `labels = { a = "b" }`), importing(original.InstanceUUID))
		s.apply(volume("data"))
		s.wantOnPlatform("db_replica", "data")
		wantEqual(s.scene, "the replica", s.vm("db_replica"), replica)
	})
}

func TestOnlyProofRemovesFromState(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		limits := `timeouts = { read = "2s" }`
		s.apply(volume("data", limits, `vsphere = { datastore = "slow" }`), server("db", limits), attachment("data", "db", limits))
		rule := func(effect vcenter.Effect, methods ...string) func() (func(), error) {
			return func() (func(), error) {
				return s.sim.Inject(vcenter.Rule{Match: vcenter.Method(methods...), Effect: effect}), nil
			}
		}
		for name, begin := range map[string]func() (func(), error){
			"503":       rule(vcenter.Refuse(http.StatusServiceUnavailable, 0), "RetrievePropertiesEx"),
			"denied":    rule(vcenter.Denied("Datastore.FileManagement"), "RetrieveVStorageObject", "VslmRetrieveVStorageObjects", "RetrieveVStorageObjectAssociations"),
			"host":      func() (func(), error) { return s.sim.DisconnectHostOf("db") },
			"datastore": func() (func(), error) { return s.sim.DisconnectDatastore("slow") },
			"another vCenter": func() (func(), error) {
				usual := s.env
				s.env = vcenter.StartForTest(s.t, vcenter.Options{}).Env()
				return func() { s.env = usual }, nil
			},
		} {
			s.step(name, func() {
				end, err := begin()
				s.must(err)
				defer end()
				refreshed := s.report("apply", "-refresh-only", "-auto-approve")
				if len(refreshed.Errors)+len(refreshed.Warnings) == 0 {
					s.t.Error("the refresh said nothing of the trouble")
				}
				s.knownState = nil
				wantEqual(s.scene, "resources in state", len(s.state()), 3)
			})
		}
		s.wantEmptyPlan()
	})
}

func TestAFailedCreateIsTaintedAndUnprotected(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.pace.Held = 50 * time.Millisecond
		base := volume("a") + volume("b") + volume("c")
		s.apply(base, server("other", listing("b")))
		s.sim.ResetEvents()
		db := server("db", listing("a", "b", "c"), `deletion_protection = true`)
		s.configure(base, server("other", listing("b")), db)
		s.tryApply().oneError(`"other"`)
		s.wantSlots("db", slots{"a": "scsi1:0"})
		s.wantEvents(powerEvents)
		wantEqual(s.scene, "the unfinished mark", s.vm("db").ExtraConfig["berth.unfinished"], "")

		s.apply(base, db).wantChanges(changes{"berth_server.db": replace, "berth_server.other": destroy})
		s.wantSlots("db", slots{"a": "scsi1:0", "b": "scsi1:1", "c": "scsi1:2"})
	})
}

func TestOneApplyGetsThroughFaults(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		calls, writes := 0, 0
		s.sim.Inject(vcenter.Rule{Effect: vcenter.Refuse(http.StatusServiceUnavailable, 0), Match: func(vcenter.Call) bool {
			calls++
			return calls%10 == 0
		}})
		s.sim.Inject(vcenter.Rule{Effect: vcenter.LoseReply(), Match: func(c vcenter.Call) bool {
			if c.Write {
				writes++
			}
			return c.Write && writes%2 == 1
		}})
		s.sim.Inject(vcenter.Rule{Match: vcenter.Method("CloneVM_Task"), Effect: vcenter.After(s.sim.ExpireSessions)})
		s.apply(volume("a"), volume("b"), volume("c"), server("db", listing("a", "b")), attachment("c", "db"))
		s.wantOnPlatform("db", "a", "b", "c")
		s.wantSlots("db", slots{"a": "scsi1:0", "b": "scsi1:1", "c": "scsi1:2"})
		s.destroy()
	})
}
