package host

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"mcpgate/host/api"
	"mcpgate/internal/wait"
)

// startChores runs each at once too, for a host that never stays up for long.
func (h *Host) startChores() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, part := range h.parts.All {
		for _, chore := range part.Chores {
			running.Go(func() {
				noting := rate.Sometimes{Interval: time.Minute} // or an outage would flood the log
				for ctx.Err() == nil {
					if err := chore.Run(ctx, time.Now()); err != nil {
						noting.Do(func() { _ = h.noteFailure(ctx, &api.Caller{}, chore.Name, err) })
					}
					_ = wait.Sleep(ctx, chore.Every)
				}
			})
		}
	}
	return func() {
		cancel()
		running.Wait()
	}
}
