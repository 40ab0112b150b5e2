package fetch

import (
	"context"
	"time"

	"mcpgate/internal/wait"
)

// RetryWaits are for a registry. npm retries twice too, but its waits of 10 s and 60 s would take much of a check's time.
func RetryWaits() []time.Duration { return []time.Duration{2 * time.Second, 10 * time.Second} }

// Retry repeats a request after each of the waits, for as long as it fails for a passing reason.
func Retry[T any](ctx context.Context, waits []time.Duration, request func() (T, error)) (T, error) {
	result, err := request()
	for _, pause := range waits {
		if !IsTransient(err) || wait.Sleep(ctx, pause) != nil {
			break
		}
		result, err = request()
	}
	return result, err
}
