package server

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"mcpgate/notary"
)

// A lazyNotary starts when an endpoint first uses it, which may be after a reload.
type lazyNotary struct {
	socket string

	// configured is closed once these two are set. They depend on Envoy's address.
	configured chan struct{}
	config     notary.Config
	supervise  func(run func() error)

	mu      sync.Mutex
	sidecar *notary.Sidecar
	err     error // why it will not start
}

func newLazyNotary(socket string) *lazyNotary {
	return &lazyNotary{socket: socket, configured: make(chan struct{})}
}

func (n *lazyNotary) configure(config notary.Config, supervise func(run func() error)) {
	n.config, n.supervise = config, supervise
	close(n.configured)
}

// start tries only once, because a notary registers its metrics as it starts.
func (n *lazyNotary) start(ctx context.Context) error {
	select {
	case <-n.configured:
	case <-ctx.Done():
		return fmt.Errorf("start the notary: %w", ctx.Err())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sidecar != nil || n.err != nil {
		return n.err
	}
	if n.sidecar, n.err = notary.StartSidecar(n.config, n.socket); n.err == nil {
		n.supervise(n.sidecar.Wait)
	}
	return n.err
}

func (n *lazyNotary) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.err = errors.New("the gateway is stopping")
	if n.sidecar != nil {
		n.sidecar.Stop()
	}
}
