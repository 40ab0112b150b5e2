package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"

	"mcpgate/host/fault"
)

// slotTime is how long a call waits for others to make room.
const slotTime = 2 * time.Second

// A digest stands for a whole [Program].
type digest [sha256.Size]byte

// A share is an amount of the machine.
type share struct {
	workers int
	memory  int64
}

// A slot is one worker's place in the pool.
type slot struct {
	tenant  string
	runtime Runtime
	busy    bool
	memory  int64   // the call's limit while it is busy, and else what the worker holds
	worker  *worker // nil until its first call is over
	expires time.Time
	stop    context.CancelCauseFunc // ends the call that it is busy with
}

// A need describes the worker that a call is looking for.
type need struct {
	tenant  string
	runtime Runtime
	program digest
	blank   bool // a worker of the tenant's that has loaded nothing will do
	memory  int64
	stop    context.CancelCauseFunc
}

// A pool bounds the workers that belong to tenants, and keeps them between calls.
type pool struct {
	all, each share
	idleTime  time.Duration
	retire    func(*worker, ending)

	mu       sync.Mutex
	slots    []*slot       // the least recently used first
	released chan struct{} // closed, and replaced, when a slot stops being busy
	expiry   *time.Timer   // nil if no slot is idle
}

func newPool(all share, idleTime time.Duration, retire func(*worker, ending)) *pool {
	each := share{max(all.workers/2, 1), all.memory / 2}
	return &pool{all: all, each: each, idleTime: idleTime, retire: retire, released: make(chan struct{})}
}

// take returns a busy slot. If it has no worker, the caller must start one.
func (p *pool) take(ctx context.Context, n need) (*slot, error) {
	var timeout <-chan time.Time
	for {
		p.mu.Lock()
		s, full := p.tryTake(n)
		released := p.released
		p.mu.Unlock()
		if full == nil {
			return s, nil
		}
		if timeout == nil {
			timeout = time.After(slotTime)
		}
		select {
		case <-released:
		case <-timeout:
			return nil, full
		case <-ctx.Done():
			return nil, cancelled(ctx)
		}
	}
}

func (p *pool) tryTake(n need) (*slot, *fault.Error) {
	own := func(s *slot) bool { return s.tenant == n.tenant }
	anyones := func(*slot) bool { return true }
	if full := p.checkRoom("tenant", p.each, own, n); full != nil {
		return nil, full
	}
	if full := p.checkRoom("host", p.all, anyones, n); full != nil {
		return nil, full
	}
	s := p.find(n, n.program)
	if s == nil && n.blank {
		s = p.find(n, digest{})
	}
	if s == nil {
		s = &slot{tenant: n.tenant, runtime: n.runtime}
		p.slots = append(p.slots, s)
	}
	s.busy, s.memory, s.stop = true, n.memory, n.stop
	p.evict(p.each, own)
	p.evict(p.all, anyones)
	return s, nil
}

// checkRoom counts only busy slots, since idle ones can be evicted. One call always fits, however small the machine.
func (p *pool) checkRoom(scope string, limit share, counts func(*slot) bool, n need) *fault.Error {
	busy := p.used(func(s *slot) bool { return s.busy && counts(s) })
	if busy.workers == 0 || busy.workers < limit.workers && busy.memory+n.memory <= limit.memory {
		return nil
	}
	return fault.ConcurrencyExceeded.Errorf("the %s's %d running calls have all the workers or memory that it may use; "+
		"try again when one has ended, or lower memory_mb", scope, busy.workers).
		AtCapacity(scope, int64(busy.workers), int64(busy.workers), time.Second)
}

func (p *pool) used(counts func(*slot) bool) (total share) {
	for _, s := range p.slots {
		if counts(s) {
			total.workers++
			total.memory += s.memory
		}
	}
	return total
}

// find prefers the most recently used, so that workers left from a burst expire.
func (p *pool) find(n need, program digest) *slot {
	for _, s := range slices.Backward(p.slots) { // a drop moves only slots that have been seen
		if s.busy || s.tenant != n.tenant || s.runtime != n.runtime || s.worker.program != program {
			continue
		}
		if s.worker.alive() {
			return s
		}
		p.drop(s, endedExit)
	}
	return nil
}

func (p *pool) evict(limit share, counts func(*slot) bool) {
	for used := p.used(counts); used.workers > limit.workers || used.memory > limit.memory; used = p.used(counts) {
		oldest := slices.IndexFunc(p.slots, func(s *slot) bool { return !s.busy && counts(s) })
		if oldest < 0 {
			return
		}
		p.drop(p.slots[oldest], endedEvicted)
	}
}

func (p *pool) tenants() (tenants []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.slots {
		if !slices.Contains(tenants, s.tenant) {
			tenants = append(tenants, s.tenant)
		}
	}
	return tenants
}

var errEvicted = errors.New("the tenant's workers were evicted")

func (p *pool) evictTenant(tenant string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range slices.Clone(p.slots) {
		switch {
		case s.tenant != tenant:
		case s.busy:
			s.stop(errEvicted)
		default:
			p.drop(s, endedEvicted)
		}
	}
}

func (p *pool) remove(s *slot) {
	p.slots = slices.DeleteFunc(p.slots, func(other *slot) bool { return other == s })
}

func (p *pool) drop(s *slot, why ending) {
	p.remove(s)
	p.retire(s.worker, why)
}

// giveUp frees a slot whose worker could not be started.
func (p *pool) giveUp(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(s)
	p.wake()
}

// release keeps a worker for later calls, unless it has an ending. The caller must not use it again.
func (p *pool) release(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.wake()
	s := w.slot
	if s.worker = w; w.ending != "" {
		p.drop(s, w.ending)
		return
	}
	s.busy, s.memory, s.expires = false, w.process.Memory(), time.Now().Add(p.idleTime)
	p.remove(s)
	p.slots = append(p.slots, s)
	if p.expiry == nil {
		p.expiry = time.AfterFunc(p.idleTime, p.expire)
	}
}

func (p *pool) wake() {
	close(p.released)
	p.released = make(chan struct{})
}

func (p *pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiry = nil
	for _, s := range slices.Clone(p.slots) {
		if s.busy {
			continue
		}
		if left := time.Until(s.expires); left > 0 {
			p.expiry = time.AfterFunc(left, p.expire)
			return
		}
		p.drop(s, endedIdle)
	}
}

// close is for when no slot is busy.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.slots) > 0 {
		p.drop(p.slots[0], endedShutdown)
	}
}
