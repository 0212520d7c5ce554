package acceptance

import (
	"context"
	"net/http"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/arm"
)

// briskAzure is not throttled, since a test does in seconds what Azure allows in an hour.
var briskAzure = arm.Options{NoThrottling: true}

var armNames = azureNames{
	subscription: arm.SubscriptionID, group: arm.Group, sshKey: arm.SSHPublicKey,
	image: arm.UbuntuImage, otherImage: arm.NextUbuntuImage, network: "main/app", otherNetwork: "main/backend",
}

func startBriskAzure(t *testing.T) (site, rig) { return startAzure(t, briskAzure) }

// startAzure fails the test if the provider puts a volume's data at risk or leaves a NIC behind.
func startAzure(t *testing.T, options arm.Options) (site, azureRig) {
	sim := arm.StartForTest(t, options)
	t.Cleanup(func() {
		for _, nic := range sim.NICs() {
			if nic.VMID == "" {
				t.Errorf("the NIC %s was left behind", nic.Name)
			}
		}
	})
	return azureSite(armOperator{sim}, sim.Env(), armNames), azureRig{sim}
}

type azureRig struct{ sim *arm.Sim }

var azureMethods = map[request][]string{
	volumeCreation: {"PUT disks"}, volumeDeletion: {"DELETE disks"},
	serverCreation: {"PUT virtualMachines"}, serverDeletion: {"DELETE virtualMachines"},
	serverStart: {"POST virtualMachines start"}, serverStop: {"POST virtualMachines powerOff", "POST virtualMachines deallocate"},
	diskChange: {"PATCH virtualMachines"},
}

var azureEvents = map[arm.EventKind]eventKind{
	arm.Booted: started, arm.Stopped: shutDown, arm.PoweredOff: powerCut, arm.VMDeleted: serverDeleted,
	arm.DiskAttached: attached, arm.DiskDetached: detached, arm.DiskDeleted: volumeDeleted,
}

func (r azureRig) resetRecords() {
	r.sim.ResetCalls()
	r.sim.ResetEvents()
}

func (r azureRig) writes() (writes []string) {
	for _, call := range r.sim.Calls() {
		if call.Write {
			writes = append(writes, call.Method+" "+call.Target)
		}
	}
	return writes
}

func (r azureRig) events() (events []event) {
	for _, e := range r.sim.Events() {
		kind, ok := azureEvents[e.Kind]
		switch {
		case kind == attached || kind == detached:
			events = append(events, event{kind, e.VM, e.Disk, lunAddress(e.LUN)})
		case ok:
			events = append(events, event{kind, e.VM, e.Disk, ""})
		}
	}
	return events
}

func (r azureRig) inject(kind request, times int, effect arm.Effect) (remove func()) {
	return r.sim.Inject(arm.Rule{Match: arm.Method(azureMethods[kind]...), Times: times, Effect: effect})
}

func (r azureRig) before(kind request, times int, hook func()) {
	r.inject(kind, times, arm.Before(hook))
}

func (r azureRig) after(kind request, hook func()) (remove func()) {
	return r.inject(kind, 1, arm.After(hook))
}

func (r azureRig) hold(kind request) (release func()) {
	hold, release := arm.HoldOperation()
	r.inject(kind, 1, hold)
	return release
}

func (r azureRig) afterRequests(count int, hook func()) {
	r.sim.Inject(arm.Rule{Effect: arm.Before(hook), Match: func(arm.Call) bool {
		count--
		return count < 0
	}})
}

func (r azureRig) beUnreliable() {
	calls, writes := 0, 0
	r.sim.Inject(arm.Rule{Effect: arm.Refuse(http.StatusServiceUnavailable, 0), Match: func(arm.Call) bool {
		calls++
		return calls%10 == 0
	}})
	r.sim.Inject(arm.Rule{Effect: arm.LoseReply(), Match: func(c arm.Call) bool {
		if c.Write {
			writes++
		}
		return c.Write && writes%2 == 1
	}})
	r.inject(serverCreation, 0, arm.After(r.sim.ExpireTokens))
}

func (azureRig) endLogins()                       {}
func (r azureRig) idle(ctx context.Context) error { return r.sim.Idle(ctx) }
