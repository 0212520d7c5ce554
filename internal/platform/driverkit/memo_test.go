package driverkit_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

func TestAMemoKeepsOnlyASuccessThatWasNotForgotten(t *testing.T) {
	var memo driverkit.Memo[string, int]
	_, _ = memo.Get(t.Context(), "key", func() (int, error) { return 1, io.EOF })
	_, _ = memo.Get(t.Context(), "key", func() (int, error) {
		memo.Forget("key")
		return 2, nil
	})
	for _, value := range []int{3, 4} {
		if have, err := memo.Get(t.Context(), "key", func() (int, error) { return value, nil }); have != 3 || err != nil {
			t.Errorf("got %d and the error %v, want 3", have, err)
		}
	}
}

func TestAWaitForALockEndsWithItsContext(t *testing.T) {
	var mutex driverkit.Mutex
	ctx, cancel := context.WithCancel(t.Context())
	first := mutex.Lock(ctx)
	cancel()
	if second := mutex.Lock(ctx); first != nil || !errors.Is(second, context.Canceled) {
		t.Errorf("got %v and then %v", first, second)
	}
}
