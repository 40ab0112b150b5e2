// Package store keeps what replicas share in Redis: sessions, rate limits and
// idempotency records.
//
// Every key expires, and no credential or session id is stored in the clear.
// Every operation ends within half a second, and none can be canceled: an
// abandoned command may still run, which is the one outcome worth avoiding.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// opTimeout lets a call meet two slow operations and still be refused within a second.
	opTimeout     = 450 * time.Millisecond
	probeInterval = 100 * time.Millisecond
)

// errDown is the error of an operation that was not even tried.
var errDown = errors.New("redis is not answering")

// Options configure a [Store].
type Options struct {
	// Address is host:port, a URL (see [connect]), or "embedded".
	Address string
	// Replicas is how many replicas must hold a claim before it counts.
	Replicas int
	Log      *slog.Logger
}

// A Store is a connection to Redis.
type Store struct {
	client   redis.UniversalClient
	replicas int
	log      *slog.Logger
	limits   recordLimits

	// While down is set, operations fail at once instead of each waiting out
	// its timeout. A probe clears it.
	down        atomic.Bool
	lastSuccess atomic.Int64 // Unix nanoseconds
	lastWarning atomic.Int64

	lanes      sync.Map // *lane by server
	backlog    backlog
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects to Redis. Only a bad address is an error: a server that is not
// there yet is logged, and used as soon as it answers.
func Open(o Options) (*Store, error) {
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{replicas: o.Replicas, log: o.Log, limits: defaultRecordLimits, stop: stop}
	var err error
	if o.Address == Embedded {
		o.Address, err = s.embed(ctx)
	}
	if err == nil {
		s.client, err = connect(o.Address)
	}
	if err != nil {
		stop()
		return nil, err
	}
	if s.do(opPing, s.ping) == nil {
		s.checkSettings()
	}
	s.showHealth()
	s.background.Go(func() { s.watch(ctx) })
	return s, nil
}

// Up reports whether Redis is answering.
func (s *Store) Up() bool { return !s.down.Load() }

// Close makes a last try at the outcomes that are not yet recorded, and disconnects.
func (s *Store) Close() error {
	s.catchUp()
	if n := s.backlog.len(); n > 0 {
		s.log.Warn("outcomes were not recorded; retries of those calls will be told that the outcome is unknown", "calls", n)
	}
	s.stop()
	s.background.Wait()
	return s.client.Close()
}

// do runs one operation under the time limit.
func (s *Store) do(kind operation, op func(context.Context) error) error {
	if s.down.Load() {
		kind.errors.Inc()
		return errDown
	}
	began := time.Now()
	err := timed(op)
	took := time.Since(began)
	kind.duration.Observe(took.Seconds())
	now := began.Add(took).UnixNano()
	if err == nil || errors.Is(err, redis.Nil) {
		s.lastSuccess.Store(now)
		return err
	}
	kind.errors.Inc()
	// An error from Redis, or a failure while other operations succeed, such as
	// one slow node of a cluster, is no outage.
	_, answered := errors.AsType[redis.Error](err)
	switch {
	case !answered && now-s.lastSuccess.Load() >= int64(opTimeout) && !s.down.Swap(true):
		s.log.Warn("Redis is not answering: reads go on, and what needs a claim, a session or a quota is refused; check the server and --redis", "error", err)
	case now-s.lastWarning.Load() > int64(10*time.Second):
		s.lastWarning.Store(now)
		s.log.Warn("a Redis operation failed", "error", err)
	}
	return err
}

func timed(op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), opTimeout)
	defer cancel()
	return op(ctx)
}

func (s *Store) ping(ctx context.Context) error { return s.client.Ping(ctx).Err() }

// watch notices an outage on an idle replica, and the end of any outage.
func (s *Store) watch(ctx context.Context) {
	every(ctx, probeInterval, func() {
		switch {
		case s.Up() && time.Now().UnixNano()-s.lastSuccess.Load() > int64(time.Second):
			_ = s.do(opPing, s.ping) // do keeps the score
		case !s.Up() && timed(s.ping) == nil:
			s.lastSuccess.Store(time.Now().UnixNano())
			s.down.Store(false)
			s.log.Info("Redis is answering again")
			s.checkSettings()
		}
		s.catchUp()
		s.showHealth()
	})
}

func every(ctx context.Context, interval time.Duration, f func()) {
	for tick := time.Tick(interval); ; f() {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

// A Space is one endpoint's part of the store.
type Space struct {
	*Store
	endpoint, prefix string
}

// Space returns the part of the store that belongs to the named endpoint.
func (s *Store) Space(endpoint string) *Space {
	return &Space{s, endpoint, "mcpgate:" + endpoint + ":"}
}
