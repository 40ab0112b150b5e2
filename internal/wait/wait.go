// Package wait pauses without outliving a context.
package wait

import (
	"context"
	"time"
)

// Sleep returns after d, or sooner if ctx ends. Its error is that of ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
