package gate

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

const (
	// Large bodies take turns: parsed all at once, they would all be late, and
	// decoded they can take forty times the room of their text. Small ones
	// never wait behind them.
	largeBytesAtOnce = 2 * mcpcore.MaxRequestBytes
	smallBytes       = 16 << 10

	// A request waits at most longestWait for one turn, and for none past
	// lastTurn from its arrival, since the proxy wants a verdict in ten seconds.
	longestWait = 3 * time.Second
	lastTurn    = 5 * time.Second
)

// parse is [mcpcore.Parse], in turn. No caller is known yet, so the turns go by address.
func (x *Exchange) parse(ctx context.Context, body []byte) (mcpcore.Message, *mcpcore.Error) {
	if len(body) <= smallBytes || len(body) > mcpcore.MaxRequestBytes {
		return mcpcore.Parse(body)
	}
	share, leave := x.endpoint.load.join(identity.Network(x.request.Address))
	defer leave()
	release, err := x.reserve(ctx, share, x.gate.parsing, int64(len(body)))
	if err != nil {
		start, _ := mcpcore.Parse(body[:smallBytes]) // for the id, if it comes early
		return start, err
	}
	defer release()
	return mcpcore.Parse(body)
}

// reserve waits for size bytes of room, behind at most one request of each other share.
func (x *Exchange) reserve(ctx context.Context, s *share, room *semaphore.Weighted, size int64) (release func(), _ *mcpcore.Error) {
	if size <= smallBytes {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestWait) // for both queues together
	defer cancel()
	if !x.await(ctx, s.large, 1) {
		return nil, errShed()
	}
	if !x.await(ctx, room, size) {
		s.large.Release(1)
		return nil, errShed()
	}
	return func() {
		room.Release(size)
		s.large.Release(1)
	}, nil
}

func (x *Exchange) await(ctx context.Context, room *semaphore.Weighted, n int64) bool {
	if room.TryAcquire(n) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, min(longestWait, lastTurn-time.Since(x.arrived)))
	defer cancel()
	return room.Acquire(ctx, n) == nil
}
