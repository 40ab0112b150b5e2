package gate

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"mcpgate/mcpcore"
)

const (
	// Decoded arguments can take forty times the room of their text, so large
	// ones take turns. Small ones never wait behind them.
	decodingBytes  = 2 * mcpcore.MaxRequestBytes
	smallArguments = 16 << 10
	decodingWait   = 3 * time.Second
)

// load counts the calls that this replica has under way. Shedding follows from
// the count alone, so it stops as soon as calls finish.
type load struct {
	most, mostPerCaller int
	decoding            *semaphore.Weighted

	mu       sync.Mutex
	total    int
	byCaller map[[2]string]int // by endpoint and caller
}

func newLoad(most, mostPerCaller int) *load {
	return &load{most: most, mostPerCaller: mostPerCaller, decoding: semaphore.NewWeighted(decodingBytes), byCaller: make(map[[2]string]int)}
}

// enter keeps the last quarter of the places from low-priority calls.
func (l *load) enter(lowPriority bool) (leave func(), _ *mcpcore.Error) {
	most := l.most
	if lowPriority {
		most -= most / 4
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total >= most {
		return nil, errShed()
	}
	l.total++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.total--
	}, nil
}

func (l *load) enterCaller(endpoint, caller string) (leave func(), _ *mcpcore.Error) {
	who := [2]string{endpoint, caller}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byCaller[who] >= l.mostPerCaller {
		return nil, mcpcore.RateLimited.Errorf("you have %d calls under way, which is the most allowed; wait for one to end", l.mostPerCaller).After(time.Second)
	}
	l.byCaller[who]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.byCaller[who]--; l.byCaller[who] == 0 {
			delete(l.byCaller, who)
		}
	}, nil
}

func (l *load) reserveDecoding(ctx context.Context, size int) (release func(), _ *mcpcore.Error) {
	if size <= smallArguments {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, decodingWait)
	defer cancel()
	if l.decoding.Acquire(ctx, int64(size)) != nil {
		return nil, errShed()
	}
	return func() { l.decoding.Release(int64(size)) }, nil
}

func signalsCritical(h mcpcore.Headers) bool {
	return strings.EqualFold(h.Single("x-kenwea-backpressure-level"), "critical")
}

func errShed() *mcpcore.Error {
	return mcpcore.Shed.Errorf("the server is under load, so the call was not sent").After(time.Second)
}
