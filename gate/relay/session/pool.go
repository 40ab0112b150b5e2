package session

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/mcpcore"
)

// A Pool holds the sessions with one server. An owner is an opaque key, which is
// never logged. The owner "" is the gateway itself.
type Pool struct {
	options Options
	dial    func(owner string) (connection, error)
	stdio   bool

	probeWait, stallWait time.Duration

	ctx    context.Context // ends when Close stops waiting for calls
	cancel context.CancelCauseFunc
	lastID atomic.Int64
	// legacyUntil is the Unix time until which handshakes start with initialize.
	legacyUntil atomic.Int64
	// latest is what the latest handshake learned.
	latest atomic.Pointer[Server]
	// slots has an element for each process that counts against Max, until it has exited.
	slots chan struct{}
	// large has an element for each large response in memory.
	large          chan struct{}
	calls, running sync.WaitGroup

	mu       sync.Mutex
	sessions map[string]*session
	admitted int // the sessions that count against Max, and are not stopping
	backoffs backoffs
	closed   bool
}

type session struct {
	owner string

	ready  chan struct{} // closed when the handshake has set the next three
	server Server
	conn   connection
	err    error

	stop chan struct{} // closed when the session is retired, and has no users

	// The pool's mutex guards the rest.
	admitted bool
	users    int // the calls under way, and the handshake
	opened   time.Time
	lastUsed time.Time
	idle     *time.Timer
}

func newPool(o Options) *Pool {
	o.IdleTimeout = cmp.Or(o.IdleTimeout, defaultIdleTimeout)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Metrics.open == nil {
		o.Metrics = NewMetrics(nil).Source("", "")
	}
	p := &Pool{
		options:   o,
		probeWait: probeWait,
		stallWait: max(2*cmp.Or(o.Timeout, defaultTimeout), minStallWait),
		slots:     make(chan struct{}, o.Max),
		large:     make(chan struct{}, maxLargeResponses),
		sessions:  map[string]*session{},
		backoffs:  backoffs{},
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	return p
}

func (p *Pool) listChanged(owner string) func() {
	return func() {
		if p.options.ListChanged != nil {
			p.options.ListChanged(owner)
		}
	}
}

// Open shakes hands, unless the owner has done so. If ctx ends first, the
// handshake goes on for the next caller.
func (p *Pool) Open(ctx context.Context, owner string, headers mcpcore.Headers) (Server, error) {
	s, err := p.acquire(ctx, owner, headers, false)
	if err != nil {
		return Server{}, err
	}
	p.release(s)
	return s.server, nil
}

// Server returns what an owner's requests must be built for, or nil before the first handshake.
// A URL has one server for all. A process keeps its version if the command is upgraded.
func (p *Pool) Server(owner string) *Server {
	if p.stdio {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s := p.sessions[owner]; s != nil && !s.opened.IsZero() {
			return &s.server
		}
	}
	return p.latest.Load()
}

// Has reports whether the owner has finished a handshake that still holds.
func (p *Pool) Has(owner string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sessions[owner]
	return s != nil && !s.opened.IsZero()
}

// Forget makes the owner's next call shake hands again. Calls under way finish.
func (p *Pool) Forget(owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[owner]; s != nil {
		p.retire(s, "")
	}
}

// Close waits for the calls under way until ctx ends, and then ends every session
// and process, which can take four seconds more.
func (p *Pool) Close(ctx context.Context) {
	p.mu.Lock()
	p.closed = true
	for _, s := range p.sessions {
		p.retire(s, "")
	}
	p.mu.Unlock()

	defer context.AfterFunc(ctx, func() { p.cancel(errClosed) })()
	p.calls.Wait()
	p.cancel(errClosed)
	p.running.Wait()
}

// acquire returns the owner's open session, which the caller must release.
func (p *Pool) acquire(ctx context.Context, owner string, headers mcpcore.Headers, legacy bool) (*session, error) {
	s, err := p.join(owner, headers, legacy)
	if err != nil {
		return nil, err
	}
	select {
	case <-s.ready:
		err = s.err
	case <-ctx.Done():
		err = fmt.Errorf("the server has not finished its handshake: %w", context.Cause(ctx))
	}
	if err != nil {
		p.release(s)
		return nil, err
	}
	return s, nil
}

// join adds a user to the owner's session, which it starts if need be.
func (p *Pool) join(owner string, headers mcpcore.Headers, legacy bool) (*session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	s := p.sessions[owner]
	if s == nil {
		delay, err := p.backoffs.delay(owner, time.Now())
		if err != nil {
			return nil, err
		}
		if owner != "" {
			if p.admitted >= p.options.Max && !p.evict() {
				return nil, fmt.Errorf("%w (the limit is %d)", ErrFull, p.options.Max)
			}
			p.admitted++
		}
		s = &session{owner: owner, admitted: owner != "", users: 1, ready: make(chan struct{}), stop: make(chan struct{})}
		s.idle = time.AfterFunc(p.options.IdleTimeout, func() { p.expire(s) })
		p.sessions[owner] = s
		h := &handshake{pool: p, owner: owner, headers: sessionHeaders(headers), delay: delay, legacy: legacy}
		p.running.Go(func() { p.run(s, h) })
	}
	s.users++
	p.calls.Add(1)
	return s, nil
}

func (p *Pool) release(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leave(s)
	p.calls.Done()
}

// run is the life of a session, from its handshake to its end.
func (p *Pool) run(s *session, h *handshake) {
	if p.stdio && s.owner != "" {
		p.slots <- struct{}{} // waits only for processes that are stopping
		defer func() { <-p.slots }()
	}
	s.conn, s.server, s.err = h.run()

	p.mu.Lock()
	if s.err == nil {
		p.follow(s.server)
		s.opened = time.Now()
	} else {
		p.retire(s, "")
		if p.stdio {
			p.backoffs.record(s.owner, s.err, 0, time.Now())
		}
	}
	p.leave(s)
	p.mu.Unlock()
	if s.err == nil && !s.server.Stateless {
		p.options.Metrics.open.Inc()
		defer p.options.Metrics.open.Dec()
	}
	if s.err != nil && p.stdio && p.options.StartFailed != nil {
		p.options.StartFailed(s.owner)
	}
	close(s.ready)
	if s.err != nil || s.server.Stateless {
		<-s.stop
		return
	}

	select {
	case <-s.conn.ended():
		p.lose(s)
	case <-s.stop:
	}
	<-s.stop
	s.conn.close()
}

// lose retires a session that the server has ended.
func (p *Pool) lose(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stdio && p.sessions[s.owner] == s {
		p.backoffs.record(s.owner, errKeepsExiting, time.Since(s.opened), time.Now())
	}
	p.retire(s, reasonLost)
}

func (p *Pool) expire(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.users == 0 && time.Since(s.lastUsed) >= p.options.IdleTimeout {
		p.retire(s, reasonIdle)
	}
}

// The methods below need the mutex.

// follow records a handshake. If a URL now has another kind of server, the earlier ones no longer hold.
func (p *Pool) follow(server Server) {
	old := p.latest.Swap(&server)
	if p.stdio || old == nil || old.Version == server.Version && old.Stateless == server.Stateless {
		return
	}
	for _, s := range p.sessions {
		if !s.opened.IsZero() {
			p.retire(s, reasonLost)
		}
	}
}

// evict retires the idle session that was used least recently, if there is one.
func (p *Pool) evict() bool {
	var oldest *session
	for owner, s := range p.sessions {
		if owner != "" && s.users == 0 && (oldest == nil || s.lastUsed.Before(oldest.lastUsed)) {
			oldest = s
		}
	}
	if oldest != nil {
		p.retire(oldest, reasonEvicted)
	}
	return oldest != nil
}

// retire takes a session from its owner. It stops when its last user has left.
func (p *Pool) retire(s *session, reason string) {
	if p.sessions[s.owner] != s {
		return
	}
	delete(p.sessions, s.owner)
	if reason != "" && !s.server.Stateless {
		p.options.Metrics.ended[reason].Inc()
	}
	if reason == reasonLost || !p.stdio {
		p.makeRoom(s) // its successor must not be refused, or evict another owner's session
	}
	p.stopIfDone(s)
}

func (p *Pool) makeRoom(s *session) {
	if s.admitted {
		s.admitted = false
		p.admitted--
	}
}

func (p *Pool) leave(s *session) {
	s.users--
	s.lastUsed = time.Now()
	s.idle.Reset(p.options.IdleTimeout)
	p.stopIfDone(s)
}

func (p *Pool) stopIfDone(s *session) {
	if s.users > 0 || p.sessions[s.owner] == s {
		return
	}
	p.makeRoom(s)
	s.idle.Stop()
	close(s.stop)
}
