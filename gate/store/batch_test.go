package store

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
)

// A slowLink stands in for a server that takes this long over each batch.
type slowLink time.Duration

func (slowLink) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (slowLink) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (l slowLink) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, batch []redis.Cmder) error {
		select {
		case <-time.After(time.Duration(l)):
		case <-ctx.Done():
		}
		for _, cmd := range batch {
			cmd.SetErr(ctx.Err())
		}
		return ctx.Err()
	}
}

func TestEachCallInABatchHasItsOwnTimeLimit(t *testing.T) {
	const ms = time.Millisecond
	client := redis.NewClient(&redis.Options{})
	defer client.Close()
	client.AddHook(slowLink(300 * ms))
	synctest.Test(t, func(t *testing.T) {
		s, began := &Store{client: client}, time.Now()
		var calls sync.WaitGroup
		for _, c := range []struct {
			arrives, ends time.Duration
			answered      bool
		}{
			{0, 300 * ms, true},
			{10 * ms, 10*ms + opTimeout, false},
			{290 * ms, 600 * ms, true}, // in one batch with the call above
			{310 * ms, 310*ms + opTimeout, false},
			{time.Second, 1300 * ms, true},
		} {
			calls.Go(func() {
				time.Sleep(c.arrives)
				err := timed(func(ctx context.Context) error { return s.run(ctx, limitScript, []string{"key"}).Err() })
				if ended := time.Since(began); ended != c.ends || (err == nil) != c.answered {
					t.Errorf("the call at %v ended at %v with %v", c.arrives, ended, err)
				}
			})
		}
		calls.Wait()
	})
}
