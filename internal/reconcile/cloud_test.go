package reconcile_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest"
	"github.com/berth/terraform-provider-berth/internal/reconcile"
	"github.com/berth/terraform-provider-berth/internal/sim/sweep"
)

func TestCloudsConformAndSurviveTheFaultSweep(t *testing.T) {
	for name, traits := range clouds {
		start := func(*testing.T) platformtest.Harness { return newCloud(traits) }
		t.Run(name+"/conformance", func(t *testing.T) { platformtest.Run(t, start) })
		t.Run(name+"/sweep", func(t *testing.T) { sweep.Run(t, start) })
	}
}

type cloudRig struct {
	*rig
	cloud *cloud
}

func onCloud(t *testing.T, kind string, volumes ...string) *cloudRig {
	t.Parallel()
	c := newCloud(clouds[kind])
	r := &cloudRig{newRig(t, c), c}
	r.makeVolumes(volumes...)
	c.takeWrites()
	return r
}

func (r *cloudRig) wantWrites(want ...string) {
	r.Helper()
	if writes := r.cloud.takeWrites(); !slices.Equal(writes, want) {
		r.Fatalf("the writes were %q, want %q", writes, want)
	}
}

func TestACloudTakesListedVolumesInItsCreateCall(t *testing.T) {
	r := onCloud(t, "with LUNs", "a", "b", "c")
	goal := r.goal("db", "a", "b", "c")
	goal.Volumes[1].LUN = 0
	r.makeServer(goal)
	r.wantWrites("create", "correct")
	r.wantSlots("db", slots{"b": "lun0", "a": "lun1", "c": "lun2"})
	r.wantError(failure(r.run().CreateServer(r.ctx, r.goal("other", "a"))), `attached to the server "db"`)
	r.wantWrites()
}

func TestWithoutBatchingEachDiskHasAWriteOfItsOwn(t *testing.T) {
	r := onCloud(t, "without LUNs", numbered(5)...)
	db, e := r.makeServer(r.goal("db")), r.run()
	r.cloud.takeWrites()
	r.wantError(r.attaching(e, "db", r.on("v0", 0))(), "LUN 0")
	var jobs []func() error
	for _, name := range numbered(4) {
		jobs = append(jobs, r.attaching(e, "db", r.on(name, auto)))
	}
	r.must(together(jobs...)()...)
	r.wantError(r.attaching(e, "db", r.on("v4", auto))(), "at most 4 data disks")
	r.wantWrites(slices.Repeat([]string{"disks -0 ~0 +1"}, 4)...)
	r.must(r.run().DeleteServer(r.ctx, db, nil))
	r.wantWrites(slices.Concat([]string{"stopped"}, slices.Repeat([]string{"disks -1 ~0 +0"}, 4), []string{"delete"})...)
}

func TestAnOptionIsAdjustedWithoutADetach(t *testing.T) {
	r := onCloud(t, "with LUNs", "data")
	r.makeServer(r.goal("db"))
	data := r.on("data", 2)
	r.attach("db", data)
	r.cloud.takeWrites()
	for _, data.Options = range []platform.DiskOptions{caching("read"), caching("write")} {
		disk, err := r.run().Attach(r.ctx, r.servers["db"], data)
		if r.must(err); disk.Options != data.Options || disk.LUN != 2 {
			t.Errorf("the disk is %#v", disk)
		}
		r.wantWrites("disks -0 ~1 +0")
	}
}

func TestEveryPowerStateIsReachedFromEveryOther(t *testing.T) {
	r := onCloud(t, "with LUNs")
	db, goal := r.makeServer(r.goal("db")), r.goal("db")
	r.cloud.takeWrites()
	for _, step := range []struct {
		want   platform.PowerState
		writes []string
	}{
		{platform.Deallocated, []string{"stopped", "deallocated"}}, {platform.Stopped, []string{"running", "stopped"}},
		{platform.Deallocated, []string{"deallocated"}}, {platform.Running, []string{"running"}},
		{platform.Stopped, []string{"stopped"}}, {platform.Running, []string{"running"}},
	} {
		goal.Power = step.want
		server, err := r.run().UpdateServer(r.ctx, db, goal)
		if r.must(err); server.Power != step.want {
			t.Errorf("it is %s, want %s", server.Power, step.want)
		}
		r.wantWrites(step.writes...)
	}
}

func (r *cloudRig) grow(e *reconcile.Engine, name string) (*platform.Volume, error) {
	return e.UpdateVolume(r.ctx, r.volumes[name], platform.VolumeSpec{Name: name, SizeGiB: 2})
}

func TestAWriteThatShowsLateIsAwaitedAndNotRepeated(t *testing.T) {
	r := onCloud(t, "with reads that lag", "data")
	volume, err := r.grow(r.run(), "data")
	if r.must(err); volume.SizeBytes != 2*platform.GiB {
		t.Errorf("it has %d bytes", volume.SizeBytes)
	}
	r.wantWrites("size_gib")
}

func TestAWriteThatNeverShowsIsSentOnceMoreAndThenFails(t *testing.T) {
	r := onCloud(t, "with LUNs", "data")
	r.cloud.Intercept(func(platformtest.Call) platformtest.Fate {
		r.cloud.outcomes["size_gib"] = neverShows
		return platformtest.Answered
	})
	volume, err := r.grow(r.run(func(c *reconcile.Config) { c.Pace.Settle = 10 * time.Millisecond }), "data")
	if r.wantError(err, "does not show it"); volume == nil || volume.Ref.ID != r.volumes["data"].ID {
		t.Errorf("the state would get %+v", volume)
	}
	r.wantWrites("size_gib", "size_gib")
}

func TestFailedEndsOurOwnWriteButACorrectionOrADeleteMayStartFromIt(t *testing.T) {
	for kind := range clouds {
		t.Run(kind, func(t *testing.T) {
			r := onCloud(t, kind, "data", "loose")
			r.cloud.endNext("size_gib", endsFailed)
			r.wantError(failure(r.grow(r.run(), "loose")), "failed", "the allocation failed")
			r.wantWrites("size_gib")
			db := r.makeServer(r.goal("db", "data"))
			r.wantError(r.attaching(r.run(), "db", r.on("loose", auto))(), "the allocation failed")
			r.must(failure(r.grow(r.run(), "loose")))

			labelled := r.goal("db", "data")
			labelled.Spec.Metadata.Labels = map[string]string{"tier": "gold"}
			r.cloud.endNext("correct", endsFailed)
			r.wantError(failure(r.run().UpdateServer(r.ctx, db, labelled)), "the allocation failed")
			r.must(r.run().DeleteServer(r.ctx, db, nil))
			if census := r.cloud.Census(); len(census.Servers) != 0 || len(census.Volumes) != 2 {
				t.Errorf("left: %+v", census)
			}
		})
	}
}

func TestAServerWhoseCreationFailsIsNeverLostTrackOf(t *testing.T) {
	r := onCloud(t, "with LUNs")
	r.cloud.endNext("create", endsFailed)
	server, err := r.run().CreateServer(r.ctx, r.goal("db"))
	if r.wantError(err, "the allocation failed"); server == nil || server.Marks.Unfinished {
		t.Fatalf("the state would get %+v", server)
	}
	r.must(r.run().DeleteServer(r.ctx, server.Ref, nil))
}

func TestAVolumeWhoseCreationFailsIsStoredWithTheReason(t *testing.T) {
	r := onCloud(t, "with LUNs")
	r.cloud.endNext("create", endsFailed)
	volume, err := r.run().CreateVolume(r.ctx, r.cloud.VolumeSpec("data"))
	if r.wantError(err, "the allocation failed"); volume == nil {
		t.Fatal("the state would get nothing")
	}
	r.must(r.run().DeleteVolume(r.ctx, volume.Ref))
}

func TestACreateWaitsForTheDeletionOfItsNamesake(t *testing.T) {
	r := onCloud(t, "without LUNs", "data")
	r.must(r.cloud.DeleteVolume(r.ctx, &platform.Volume{Ref: r.volumes["data"]}))
	r.makeVolumes("data")
	goal := r.goal("db")
	goal.Power = platform.Stopped
	r.must(r.cloud.DeleteServer(r.ctx, &platform.Server{Ref: r.makeServer(goal)}))
	r.makeServer(goal)
	if census := r.cloud.Census(); len(census.Volumes) != 1 || census.Volumes[0].ID != r.volumes["data"].ID || r.seen("db").ID != r.servers["db"].ID {
		t.Errorf("left: %+v", census)
	}
}

func TestNoChangeReplacesAVolume(t *testing.T) {
	r := onCloud(t, "with LUNs", "data")
	r.wantError(failure(r.run().UpdateVolume(r.ctx, r.volumes["data"], r.cloud.VolumeSpec("renamed"))), "cannot be changed in place")
	r.wantWrites()
}
