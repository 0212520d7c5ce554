//go:build !live

package acceptance

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/berth/terraform-provider-berth/internal/reconcile"
	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
)

// standIn is a scene whose vCenter can be inspected and made to misbehave.
type standIn struct {
	*scene
	sim *vcenter.Sim
}

// brisk makes the provider wait for tasks and guests, but not for long.
var brisk = vcenter.Options{TaskDuration: 2 * time.Millisecond, GuestBoot: 20 * time.Millisecond, GuestShutdown: 10 * time.Millisecond}

func checkSite() error { return nil }

// anywhere runs a test that a real vCenter could run too.
func anywhere(t *testing.T, test func(*scene)) {
	onStandIn(t, brisk, func(s standIn) { test(s.scene) })
}

// onStandIn gives each CLI a stand-in of its own. The test fails if the provider puts a volume's
// data at risk or leaves a login open.
func onStandIn(t *testing.T, options vcenter.Options, test func(standIn)) {
	onBothCLIs(t, func(t *testing.T, cli string) {
		sim := vcenter.StartForTest(t, options)
		admin, err := sim.Admin(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer admin.Close(context.WithoutCancel(t.Context()))

		test(standIn{sim: sim, scene: newScene(t, cli, site{
			admin: admin, env: sim.Env(),
			// Only pauses are shortened: a short limit would fail on a busy machine.
			pace: reconcile.Pace{
				Backoff: 5 * time.Millisecond, MaxBackoff: 200 * time.Millisecond,
				Poll: 5 * time.Millisecond, MaxPoll: 200 * time.Millisecond,
			},
			image: "ubuntu-24.04", otherImage: "ubuntu-26.04", cluster: "prod", datastore: "fast",
			network: "VM Network", otherNetwork: "dv-app",
		})})
		if open := sim.Sessions(); open > 0 {
			t.Errorf("%d logins were left open", open)
		}
	})
}

// wantEvents checks the events of the given kinds since the last ResetEvents, in order.
func (s standIn) wantEvents(kinds []vcenter.EventKind, want ...vcenter.Event) {
	s.t.Helper()
	got := slices.DeleteFunc(s.sim.Events(), func(e vcenter.Event) bool { return !slices.Contains(kinds, e.Kind) })
	wantEqual(s.scene, "events", got, want)
}

// wantNoWrites checks that nothing was even asked to change since the last ResetCalls.
func (s standIn) wantNoWrites() {
	s.t.Helper()
	wantEqual(s.scene, "writes", slices.DeleteFunc(s.sim.Calls(), func(c vcenter.Call) bool { return !c.Write }), nil)
}
