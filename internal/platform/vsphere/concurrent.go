package vsphere

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// batchLimit keeps one answer to a moderate size.
const batchLimit = 100

// longestRest keeps one slow answer from delaying the next call as well.
const longestRest = 100 * time.Millisecond

// outcome is one key's share of a batch.
type outcome[V any] struct {
	value V
	err   error
}

// batcher merges concurrent calls. A call goes out at once if none is under
// way, and else with all that gather until that one is answered. So nobody
// waits more than one round trip for company, and no answer is older than its
// question.
type batcher[K comparable, V any] struct {
	session *session
	// send may leave a key out, which gives its caller the zero value.
	send func(ctx context.Context, keys []K) (map[K]outcome[V], error)

	// rest is how many round trips it pauses after each call, for a stream of
	// callers to which fewer requests are worth more than a quick answer.
	rest int
	// quorum, if set, is how many keys are worth a call of their own at once.
	quorum int

	mu      sync.Mutex
	waiting []*batch[K, V]
	sending bool
}

type batch[K comparable, V any] struct {
	keys     map[K]struct{}
	answered chan struct{}
	outcomes map[K]outcome[V]
	err      error
}

func newBatcher[K comparable, V any](s *session, send func(context.Context, []K) (map[K]outcome[V], error)) *batcher[K, V] {
	return &batcher[K, V]{session: s, send: send}
}

func (b *batcher[K, V]) get(ctx context.Context, key K) (value V, err error) {
	b.mu.Lock()
	if len(b.waiting) == 0 || len(b.waiting[len(b.waiting)-1].keys) >= batchLimit {
		b.waiting = append(b.waiting, &batch[K, V]{keys: map[K]struct{}{}, answered: make(chan struct{})})
	}
	mine := b.waiting[len(b.waiting)-1]
	mine.keys[key] = struct{}{}
	if b.sending && len(mine.keys) == b.quorum {
		b.waiting = b.waiting[:len(b.waiting)-1]
		go func() {
			ctx, cancel := b.session.detached(ctx)
			defer cancel()
			b.answer(ctx, mine)
		}()
	} else if !b.sending {
		b.sending = true
		go b.drain(ctx)
	}
	b.mu.Unlock()

	select {
	case <-mine.answered:
		if mine.err != nil {
			return value, mine.err
		}
		return mine.outcomes[key].value, mine.outcomes[key].err
	case <-ctx.Done():
		return value, driverkit.CutShort(ctx)
	}
}

func (b *batcher[K, V]) drain(ctx context.Context) {
	ctx, cancel := b.session.detached(ctx)
	defer cancel()
	for {
		b.mu.Lock()
		if b.sending = len(b.waiting) > 0; !b.sending {
			b.mu.Unlock()
			return
		}
		next := b.waiting[0]
		b.waiting = b.waiting[1:]
		b.mu.Unlock()

		began := time.Now()
		b.answer(ctx, next)
		if b.rest > 0 && len(next.keys) < batchLimit {
			select {
			case <-time.After(min(time.Duration(b.rest)*time.Since(began), longestRest)):
			case <-ctx.Done():
			}
		}
	}
}

func (b *batcher[K, V]) answer(ctx context.Context, due *batch[K, V]) {
	due.outcomes, due.err = b.send(ctx, slices.Collect(maps.Keys(due.keys)))
	close(due.answered)
}
