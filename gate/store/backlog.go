package store

import (
	"context"
	"sync"
)

// maxBacklogBytes bounds the backlog. A settlement that does not fit is
// dropped, which is safe: when its lease ends, its outcome is unknown.
const maxBacklogBytes = 32 << 20

// A backlog holds the settlements that Redis has not yet stored.
type backlog struct {
	mu      sync.Mutex
	pending []settlement
	bytes   int
}

func (s settlement) size() int { return 1024 + len(s.result) }

func (b *backlog) add(s settlement) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes+s.size() <= maxBacklogBytes {
		b.pending = append(b.pending, s)
		b.bytes += s.size()
	}
}

func (b *backlog) take() (s settlement, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pending) == 0 {
		return s, false
	}
	s = b.pending[0]
	b.pending[0] = settlement{} // let its result be collected
	b.pending = b.pending[1:]
	b.bytes -= s.size()
	return s, true
}

func (b *backlog) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.pending)
}

// flushBacklog records settlements until one fails. That one goes to the back,
// so that one dead node of a cluster does not block the rest.
func (s *Store) flushBacklog(ctx context.Context) {
	for s.Up() {
		next, ok := s.backlog.take()
		if !ok || !s.record(ctx, next) {
			return
		}
	}
}
