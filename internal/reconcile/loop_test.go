package reconcile

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

func TestBackoffGrowsByKindUpToItsLimit(t *testing.T) {
	const ms = time.Millisecond
	for kind, want := range map[platform.Kind][3]time.Duration{
		platform.Conflict:  {50 * ms, 100 * ms, 2 * time.Second},
		platform.Busy:      {100 * ms, 200 * ms, 2 * time.Second},
		platform.Uncertain: {100 * ms, 200 * ms, 10 * time.Second},
		platform.Throttled: {time.Second, 2 * time.Second, 10 * time.Second},
	} {
		pace := Pace{}.withDefaults()
		if have := [3]time.Duration{backoff(pace, kind, 1), backoff(pace, kind, 2), backoff(pace, kind, 1000)}; have != want {
			t.Errorf("kind %d: got %v, want %v", kind, have, want)
		}
	}
}

func TestJitterSpreadsOverTheUpperHalf(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[jitter(4)] = true
	}
	if len(seen) != 3 || !seen[2] || !seen[4] {
		t.Errorf("got %v", seen)
	}
}

func TestFinalFailuresAreNotRetried(t *testing.T) {
	for _, kind := range []platform.Kind{
		platform.Failed, platform.NotFound, platform.Invalid, platform.Denied, platform.Unauthenticated, platform.Unsupported, platform.Full,
	} {
		if new(retries).allow(kind, time.Hour) {
			t.Errorf("kind %d is retried", kind)
		}
	}
}

// The clock is synctest's, so no real time passes.
func TestTimeInLineForADisruptionIsNotCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Engine{disruptions: make(semaphore, 1), pace: Pace{}.withDefaults()}
		e.disruptions <- struct{}{}
		time.AfterFunc(time.Hour, e.disruptions.release)
		ctx, operation := Begin(t.Context(), time.Minute)
		defer operation.End()
		time.Sleep(40 * time.Second)
		if err := e.awaitDisruption(ctx); err != nil {
			t.Fatal(err)
		}
		time.Sleep(19 * time.Second)
		if err := context.Cause(ctx); err != nil {
			t.Fatalf("with a second left: %v", err)
		}
		if time.Sleep(2 * time.Second); !timedOut(ctx) {
			t.Fatal("the clock did not start again")
		}
	})
}

func TestAHolderHasMoreTimeWhileItIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := &grace{limit: Pace{}.withDefaults().Held}
		for i, look := range []struct {
			after        time.Duration
			busy, allows bool
		}{{0, false, true}, {time.Hour, true, true}, {19 * time.Second, false, true}, {2 * time.Second, false, false}} {
			if time.Sleep(look.after); wait.allows(look.busy) != look.allows {
				t.Errorf("look %d: want %t", i, look.allows)
			}
		}
	})
}
