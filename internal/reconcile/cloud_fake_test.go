package reconcile_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest"
)

// cloud is a platform in memory, and its own driver and harness. Its writes are
// accepted at once and take effect after a few reads. Names may repeat.
type cloud struct {
	// Driver is nil. It stands for the lists, which no test here asks for.
	platform.Driver

	traits

	mu      sync.Mutex
	servers map[string]*record[platform.Server]
	volumes map[string]*record[platform.Volume]
	serial  int
	decide  func(platformtest.Call) platformtest.Fate
	// writes names those that were accepted.
	writes []string
	// outcomes overrides the end of the next write of a name.
	outcomes map[string]ending
	held     chan struct{}
	started  func()
}

type traits struct {
	capabilities platform.Capabilities
	// versioned refuses a write from an old reading.
	versioned bool
	// silent shows an object as it was, and ready, while a write is under way.
	silent bool
}

var clouds = map[string]traits{
	"with LUNs":           {capabilities: platform.Capabilities{LUNs: 4, BatchesDisks: true, BootsAtCreation: true, Deallocates: true}, versioned: true},
	"without LUNs":        {capabilities: platform.Capabilities{BootsAtCreation: true, Deallocates: true}},
	"with reads that lag": {silent: true},
}

type ending int

const (
	takesEffect ending = iota
	endsFailed
	neverShows
)

// readsPerWrite is how many reads still miss a write.
const readsPerWrite = 2

type version int

func (version) Platform() string { return "cloud" }

type record[T any] struct {
	value   T
	version version
	// pending is the write under way, which shows as the status during.
	pending   func()
	during    platform.Status
	readsLeft int
	held      <-chan struct{}
	failed    bool
}

func (r *record[T]) tick() {
	if r.held != nil {
		select {
		case <-r.held:
		default:
			return
		}
	}
	if r.readsLeft--; r.pending != nil && r.readsLeft < 0 {
		r.pending()
		r.pending = nil
	}
}

func (r *record[T]) status() (platform.Status, string) {
	switch {
	case r.pending != nil && r.during != "":
		return r.during, ""
	case r.failed:
		return platform.StatusFailed, "the allocation failed"
	default:
		return platform.StatusReady, ""
	}
}

// begin accepts a write. It needs c.mu.
func begin[T any](c *cloud, r *record[T], name string, during platform.Status, apply func(*T)) error {
	if r.pending != nil {
		r.tick()
		return platform.Errorf(platform.Busy, "another operation is under way")
	}
	end := c.outcomes[name]
	delete(c.outcomes, name)
	c.writes = append(c.writes, name)
	r.version++
	r.during, r.readsLeft = during, readsPerWrite
	r.pending = func() {
		if r.failed = end == endsFailed; end == takesEffect {
			apply(&r.value)
		}
	}
	return nil
}

func (c *cloud) updating() platform.Status {
	if c.silent {
		return ""
	}
	return platform.StatusBusy
}

func newCloud(t traits) *cloud {
	return &cloud{traits: t, servers: map[string]*record[platform.Server]{}, volumes: map[string]*record[platform.Volume]{}, outcomes: map[string]ending{}}
}

// call is one round trip.
func call[T any](ctx context.Context, c *cloud, request platformtest.Call, serve func() (T, error)) (none T, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	noAnswer, fate := platform.Errorf(platform.Uncertain, "no answer came"), platformtest.Answered
	if ctx.Err() != nil {
		return none, noAnswer
	}
	if c.decide != nil {
		fate = c.decide(request)
	}
	if fate == platformtest.Refused {
		return none, noAnswer
	}
	result, err := serve()
	if fate == platformtest.ReplyLost {
		return none, noAnswer
	}
	return result, err
}

func read[T any](ctx context.Context, c *cloud, serve func() (T, error)) (T, error) {
	return call(ctx, c, platformtest.Call{Name: "read"}, serve)
}

func (c *cloud) write(ctx context.Context, name string, serve func() error) error {
	return failure(call(ctx, c, platformtest.Call{Name: name, Write: true}, func() (struct{}, error) { return struct{}{}, serve() }))
}

func (c *cloud) newRef(kind string) platform.Ref {
	c.serial++
	return platform.Ref{ID: fmt.Sprint(kind, "-", c.serial), Scope: "project"}
}

// create adds an object that is busy at first, and for as long as creates are held.
func create[T any](c *cloud, into map[string]*record[T], id string, value T) error {
	into[id] = &record[T]{value: value, held: c.held}
	if c.started != nil {
		c.started()
	}
	return begin(c, into[id], "create", platform.StatusBusy, func(*T) {})
}

// awaitCreates lets a create call last while creates are held.
func (c *cloud) awaitCreates(ctx context.Context, err error) error {
	c.mu.Lock()
	held := c.held
	c.mu.Unlock()
	if held == nil || err != nil {
		return err
	}
	select {
	case <-held:
		return nil
	case <-ctx.Done():
		return platform.Errorf(platform.Uncertain, "no answer came")
	}
}

func (c *cloud) endNext(write string, end ending) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcomes[write] = end
}

// takeWrites returns the accepted writes since it was last called.
func (c *cloud) takeWrites() (writes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	writes, c.writes = c.writes, nil
	return writes
}

func (c *cloud) Connect() platform.Driver          { return c }
func (c *cloud) Images() [2]string                 { return [2]string{"old", "new"} }
func (c *cloud) DiskOptions() platform.DiskOptions { return caching("none") }

func (c *cloud) ServerSpec(name string) platform.ServerSpec {
	return platform.ServerSpec{Name: name, Image: "old"}
}

func (c *cloud) VolumeSpec(name string) platform.VolumeSpec {
	return platform.VolumeSpec{Name: name, SizeGiB: 1}
}

func (c *cloud) Census() (census platformtest.Census) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.servers)) {
		server := c.servers[id].value
		seen := platformtest.SeenServer{ID: id, Name: server.Name, Running: server.Power == platform.Running}
		for _, disk := range server.Disks[1:] {
			seen.Disks = append(seen.Disks, platformtest.SeenDisk{VolumeID: disk.VolumeID, Slot: disk.Address})
		}
		census.Servers = append(census.Servers, seen)
	}
	for _, id := range slices.Sorted(maps.Keys(c.volumes)) {
		volume := c.volumes[id].value
		census.Volumes = append(census.Volumes, platformtest.SeenVolume{ID: id, Name: volume.Name, SizeGiB: volume.SizeBytes / platform.GiB})
	}
	return census
}

func (c *cloud) Intercept(decide func(platformtest.Call) platformtest.Fate) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.decide = decide
	return func() { c.Intercept(nil) }
}

func (c *cloud) HoldCreates() (<-chan struct{}, func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	started, held := make(chan struct{}), make(chan struct{})
	c.held, c.started = held, sync.OnceFunc(func() { close(started) })
	return started, sync.OnceFunc(func() { close(held) })
}
