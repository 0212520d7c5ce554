package reconcile

import (
	"context"
	"strings"
	"sync"
)

// key identifies an object, or a name in its place, within one run.
type key string

func serverKey(id string) key { return key("server/" + strings.ToLower(id)) }
func volumeKey(id string) key { return key("volume/" + strings.ToLower(id)) }

func attachmentKey(serverID, volumeID string) key {
	return serverKey(serverID) + "/" + volumeKey(volumeID)
}

// semaphore admits as many holders as its capacity, in order of arrival.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context, awaited string) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, awaited)
	}
}

func (s semaphore) release() { <-s }

// keyedLock is a mutex for each key.
type keyedLock struct {
	mu    sync.Mutex
	locks map[key]semaphore
}

func (l *keyedLock) lock(ctx context.Context, k key) (unlock func(), err error) {
	l.mu.Lock()
	if l.locks == nil {
		l.locks = map[key]semaphore{}
	}
	if l.locks[k] == nil {
		l.locks[k] = make(semaphore, 1)
	}
	lock := l.locks[k]
	l.mu.Unlock()
	return lock.release, lock.acquire(ctx, "another change to the same object")
}

// keySet is a set that is safe for concurrent use.
type keySet struct{ members sync.Map }

func (s *keySet) add(k key)    { s.members.Store(k, struct{}{}) }
func (s *keySet) remove(k key) { s.members.Delete(k) }

func (s *keySet) has(k key) bool {
	_, ok := s.members.Load(k)
	return ok
}
