package store

import (
	"context"
	"sync"
)

// maxBacklogBytes bounds the backlog. Work that does not fit is
// dropped, which is safe: when its lease ends, its outcome is unknown.
const maxBacklogBytes = 32 << 20

// A backlog holds the outcomes that Redis has not yet stored.
type backlog struct {
	mu      sync.Mutex
	pending []pendingWork
	bytes   int
}

// pendingWork records one outcome. It may be run again after an error.
type pendingWork struct {
	run         func(context.Context) error
	resultBytes int
}

func (w pendingWork) size() int { return 1024 + w.resultBytes }

func (b *backlog) add(w pendingWork) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes+w.size() <= maxBacklogBytes {
		b.pending = append(b.pending, w)
		b.bytes += w.size()
	}
}

func (b *backlog) take() (w pendingWork, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pending) == 0 {
		return w, false
	}
	w = b.pending[0]
	b.pending[0] = pendingWork{} // let its result be collected
	b.pending = b.pending[1:]
	b.bytes -= w.size()
	return w, true
}

func (b *backlog) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.pending)
}

// doOrBacklog reports whether Redis stored an outcome. If not, it is in the backlog.
func (s *Store) doOrBacklog(ctx context.Context, resultBytes int, run func(context.Context) error) bool {
	err := run(ctx)
	if err != nil {
		s.backlog.add(pendingWork{run, resultBytes})
	}
	return err == nil
}

// flushBacklog records outcomes until one fails. That one goes to the back,
// so that one dead node of a cluster does not block the rest.
func (s *Store) flushBacklog(ctx context.Context) {
	for s.Up() {
		next, ok := s.backlog.take()
		if !ok || !s.doOrBacklog(ctx, next.resultBytes, next.run) {
			return
		}
	}
}
