//go:build !live && unix

package acceptance

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
)

// signalAt runs an apply of the real binary, and signals the CLI and its
// provider once the platform has taken the first call of a method.
func (s standIn) signalAt(method string, signal syscall.Signal, args ...string) {
	s.t.Helper()
	workspace, _ := s.withProvider()
	cmd := workspace.Command(s.ctx, append([]string{"apply", "-auto-approve"}, args...)...)
	started, sent := make(chan struct{}), make(chan error, 1)
	defer s.sim.Inject(vcenter.Rule{Match: vcenter.Method(method), Times: 1, Effect: vcenter.After(func() {
		<-started
		sent <- syscall.Kill(-cmd.Process.Pid, signal) // the group that Command made for it
	})})()
	s.must(cmd.Start())
	close(started)
	if cmd.Wait() == nil {
		s.t.Fatalf("the apply ended without meeting %s", method)
	}
	s.must(<-sent)
	s.knownState = nil
	if signal == syscall.SIGKILL {
		s.sim.ExpireSessions()
		_ = os.Remove(s.workspace.Dir + "/.terraform.tfstate.lock.info")
	}
}

func (s standIn) wantNoDuplicates() {
	s.t.Helper()
	disks, err := s.admin.Disks(s.ctx)
	s.must(err)
	for _, disk := range disks {
		s.disk(disk.Name) // fails for a name that two have
	}
	vms, err := s.admin.VMs(s.ctx)
	s.must(err)
	if len(vms) > 1 {
		s.t.Errorf("there are %d VMs", len(vms))
	}
}

func database(arguments ...string) []string {
	return []string{volume("data"), volume("scratch"), server("db", append(arguments, listing("data"))...), attachment("scratch", "db")}
}

func TestKilledRunsConverge(t *testing.T) {
	for _, method := range []string{"CreateDisk_Task", "CloneVM_Task", "PowerOnVM_Task"} {
		t.Run(method, func(t *testing.T) {
			onStandIn(t, brisk, func(s standIn) {
				s.configure(database()...)
				s.installBinary()
				// The task is still running when the next run starts to look.
				hold, release := vcenter.HoldTask()
				s.sim.Inject(vcenter.Rule{Match: vcenter.Method(method), Times: 1, Effect: hold})
				s.signalAt(method, syscall.SIGKILL)
				s.useBinary, s.pace.Held = false, 1
				looks := 0
				s.sim.Inject(vcenter.Rule{Effect: vcenter.Before(release), Match: func(c vcenter.Call) bool {
					looks++
					return looks > 40
				}})

				for _, failure := range s.tryApply().Errors {
					if !strings.Contains(failure.Detail, "BERTH_ADOPT_ORPHANS=1") {
						s.t.Errorf("unexpected %s", failure)
					}
				}
				s.wantNoDuplicates()

				s.env["BERTH_ADOPT_ORPHANS"] = "1"
				s.apply()
				s.wantOnPlatform("db", "data", "scratch")
				s.wantSlots("db", slots{"data": "scsi1:0", "scratch": "scsi1:1"})
				wantEqual(s.scene, "power", s.vm("db").PowerState, vcadmin.PoweredOn)
			})
		})
	}
}

func TestKilledChangesConverge(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.apply(database(`allow_restart = true`)...)
		s.installBinary()
		data := s.disk("data").ID

		s.step("a restart", func() {
			s.configure(database(`allow_restart = true`, `cpus = 2`)...)
			s.signalAt("ShutdownGuest", syscall.SIGKILL)
			s.must(s.sim.Idle(s.ctx))
			s.plan().wantWarning("did not start it again").tryApply().succeeded()
			wantEqual(s.scene, "power and CPUs", fmt.Sprint(s.vm("db").PowerState, s.vm("db").CPUs), fmt.Sprint(vcadmin.PoweredOn, 2))
		})
		s.step("a rebuild", func() {
			s.configure(database(`image = local.other_image`)...)
			s.signalAt("Destroy_Task", syscall.SIGKILL)
			s.must(s.sim.Idle(s.ctx))
			s.apply()
			s.wantSlots("db", slots{"data": "scsi1:0", "scratch": "scsi1:1"})
			wantEqual(s.scene, "the volume", s.disk("data").ID, data)
		})
		s.step("a destroy", func() {
			s.signalAt("DeleteVStorageObject_Task", syscall.SIGKILL, "-destroy")
			s.destroy()
		})
	})
}

func TestCtrlCEndsAWaitAndTheNextRunResumes(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.configure(database()...)
		s.installBinary()
		hold, release := vcenter.HoldTask()
		s.sim.Inject(vcenter.Rule{Match: vcenter.Method("PowerOnVM_Task"), Times: 1, Effect: hold})
		s.signalAt("PowerOnVM_Task", syscall.SIGINT)
		release()
		wantEqual(s.scene, "open logins", s.sim.Sessions(), 0)

		unfinished := s.vm("db")
		wantEqual(s.scene, "the unfinished mark", unfinished.ExtraConfig["berth.unfinished"], "1")
		s.apply().wantChanges(changes{"berth_server.db": create, "berth_volume_attachment.scratch": create})
		s.wantState("berth_server.db", attributes{"id": unfinished.InstanceUUID})
	})
}

func TestSomeoneElsesObjectsAreNeverAdopted(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		disk, err := s.admin.CreateDisk(s.ctx, vcadmin.NewDisk{Name: "data", Datastore: "fast", SizeMiB: 1024})
		s.must(err)
		vm, err := s.admin.CloneVM(s.ctx, vcadmin.Clone{Source: s.image, Name: "db", Cluster: s.cluster, Datastore: s.datastore})
		s.must(err)
		s.env["BERTH_ADOPT_ORPHANS"] = "1"
		s.configure(volume("data"))
		s.tryApply().oneError("already exists", disk.ID)
		s.configure(server("db"))
		s.tryApply().oneError("already exists", vm.InstanceUUID)
		s.wantNoWrites()
	})
}

// A renamed address makes the CLI create and destroy one object at once.
func TestARenamedVolumeThatIsAdoptedIsNotDeleted(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.apply(volume("old", named("data")))
		id := s.disk("data").ID
		s.env["BERTH_ADOPT_ORPHANS"] = "1"
		s.configure(volume("new", named("data")))
		s.tryApply("-target=berth_volume.new").succeeded()
		s.apply().wantWarning("Not deleted", "adopted")
		wantEqual(s.scene, "the volume", s.disk("data").ID, id)
		s.destroy()
	})
}

func TestTwoProcessesShareAServer(t *testing.T) {
	onStandIn(t, brisk, func(s standIn) {
		s.apply(server("db"))
		const each = 6
		var applies []func() outcome
		for _, team := range []string{"red", "blue"} {
			other := newScene(s.t, s.workspace.CLI, s.site)
			other.configure(
				volume("v", fmt.Sprintf("count = %d", each), `name = "`+team+`-${count.index}"`),
				resource("berth_volume_attachment", "v", nil, fmt.Sprintf("count = %d", each), is("server_id", s.vm("db").InstanceUUID), `volume_id = berth_volume.v[count.index].id`))
			other.installBinary()
			saved := other.plan()
			applies = append(applies, func() outcome { return saved.tryApply() })
		}
		// Neither first write goes ahead until both rest on the same reading.
		var together sync.WaitGroup
		together.Add(len(applies))
		s.sim.Inject(vcenter.Rule{Match: vcenter.Method("ReconfigVM_Task"), Times: len(applies), Effect: vcenter.Before(func() {
			together.Done()
			together.Wait()
		})})
		outcomes := make([]outcome, len(applies))
		var running sync.WaitGroup
		for i, apply := range applies {
			running.Go(func() { outcomes[i] = apply() })
		}
		running.Wait()

		held := s.slots("db")
		wantEqual(s.scene, "attached volumes", len(held), 2*each)
		for i, team := range []string{"red", "blue"} {
			other := outcomes[i].succeeded().scene
			for n := range each {
				other.wantState(fmt.Sprintf("berth_volume_attachment.v[%d]", n), attributes{"address": held[fmt.Sprintf("%s-%d", team, n)]})
			}
		}
		s.wantEmptyPlan()
	})
}
