// Package store keeps in Redis what replicas share: sessions, rate limits,
// idempotency records and approvals.
//
// Every key expires, and no credential or session id is stored in the clear.
// Every operation ends within [Options.Timeout]. None ends sooner because its
// context is canceled: the command would run anyway, with nobody to read its result.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"mcpgate/gate/store/embedded"
)

const (
	// DefaultTimeout lets a call meet two slow operations and still be refused within a second.
	DefaultTimeout = 450 * time.Millisecond

	probeInterval = 100 * time.Millisecond
)

// errDown is the error of an operation that was not tried, because of an outage.
var errDown = errors.New("redis is not answering")

// Options configure a [Store].
type Options struct {
	// Address is host:port, a URL (see [connect]), or [Embedded].
	Address string
	// StateDir is the state folder, where the [Embedded] store keeps each Owner's data.
	// Without one it is in memory only. Any number of processes may open one store at
	// once, so a command can reach it whether or not its gateway is running.
	StateDir string
	Owner    Owner
	// Replicas is how many replicas must hold a claim before it counts. Nil means
	// one whenever the claim's master has a replica online, and otherwise none.
	Replicas *int
	// Secrets go into the encryption of stored results and approvals.
	Secrets Secrets
	// Timeout limits each operation. Zero means [DefaultTimeout].
	Timeout    time.Duration
	Log        *slog.Logger
	Registerer prometheus.Registerer
}

// A Store is a connection to Redis.
type Store struct {
	client    redis.UniversalClient
	pipeliner *redis.AutoPipeliner
	embedded  *embedded.Server // nil for a real Redis
	replicas  *int
	timeout   time.Duration
	limits    recordLimits
	secrets   Secrets
	ownSecret string // known to this process alone
	log       *slog.Logger
	metrics   metrics

	// While down is set, operations fail at once instead of each waiting out
	// its timeout. The health check clears it.
	down        atomic.Bool
	lastSuccess atomic.Int64 // Unix nanoseconds
	warnings    rate.Sometimes

	registration   registration
	foundFull      atomic.Bool // an operation was refused for want of memory
	memoryWarnings rate.Sometimes

	rates  *otter.Cache[rateKey, *callerRate]
	leases openLeases

	backlog    backlog
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects to Redis. A server that is not up yet is no error: it is logged,
// and used as soon as it answers.
func Open(ctx context.Context, o Options) (_ *Store, err error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx)) // the store lives until Close
	defer func() {
		if err != nil {
			stop()
		}
	}()
	s := &Store{
		replicas:  o.Replicas,
		timeout:   cmp.Or(o.Timeout, DefaultTimeout),
		limits:    defaultRecordLimits,
		secrets:   o.Secrets,
		ownSecret: rand.Text(),
		log:       o.Log,
		warnings:  rate.Sometimes{Interval: 10 * time.Second},
		rates:     newCallerRates(),
		stop:      stop,

		registration:   registration{lock: make(chan struct{}, 1)},
		memoryWarnings: rate.Sometimes{Interval: time.Minute},
	}
	if IsEmbedded(o.Address) {
		s.client, err = s.connectEmbedded(ctx, o)
	} else {
		s.client, err = connect(o.Address, s.timeout)
	}
	if err != nil {
		return nil, err
	}
	s.pipeliner, err = s.client.AsyncAutoPipeline()
	if err != nil {
		return nil, err
	}
	s.metrics = newMetrics(o.Registerer, s)
	if s.do(ctx, opPing, s.ping) == nil {
		s.checkSettings(ctx)
	}
	s.background.Go(func() {
		every(ctx, probeInterval, func() {
			s.checkHealth(ctx)
			s.flushBacklog(ctx)
			s.giveBack(ctx, time.Now())
		})
	})
	s.background.Go(func() { every(ctx, registerInterval, func() { s.keepRegistered(ctx) }) })
	s.background.Go(func() { s.watchMemory(ctx) })
	return s, nil
}

// Up reports whether Redis is answering.
func (s *Store) Up() bool { return !s.down.Load() }

// Close tries once more to record the outcomes in the backlog, gives back the leases, and disconnects.
func (s *Store) Close(ctx context.Context) error {
	s.flushBacklog(ctx)
	if n := s.backlog.len(); n > 0 {
		s.log.Warn("outcomes were not recorded; retries of those calls will be told that the outcome is unknown", "calls", n)
	}
	s.giveBack(ctx, time.Now().Add(longestLease))
	s.stop()
	s.background.Wait()
	if s.embedded != nil {
		defer s.embedded.Close()
	}
	return s.client.Close()
}

// do runs one operation under the timeout, measures it, and detects an outage.
func (s *Store) do(ctx context.Context, kind operation, op func(context.Context) error) error {
	if !s.Up() {
		s.metrics.errors[kind].Inc()
		return errDown
	}
	began := time.Now()
	err := s.withTimeout(ctx, op)
	s.metrics.duration[kind].Observe(time.Since(began).Seconds())
	if err == nil || errors.Is(err, redis.Nil) {
		s.lastSuccess.Store(time.Now().UnixNano())
		return err
	}

	s.metrics.errors[kind].Inc()
	s.noteIfFull(err)
	// An error that Redis itself sent is no outage. Nor is a failure while other
	// operations succeed, as with one slow node of a cluster.
	_, fromRedis := errors.AsType[redis.Error](err)
	outage := !fromRedis && s.sinceSuccess() >= s.timeout
	if outage && s.down.CompareAndSwap(false, true) {
		s.log.Warn("Redis is not answering: reads go on, and what needs a claim, a session or a quota is refused; check the server and --redis", "error", err)
	} else {
		s.warnings.Do(func() { s.log.Warn("a Redis operation failed", "error", err) })
	}
	return err
}

func (s *Store) withTimeout(ctx context.Context, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	defer cancel()
	return op(ctx)
}

// runScript is [redis.Script.Run], pipelined with the scripts of concurrent
// calls. Most of a script's cost is the round trip and Redis's write to disk.
func (s *Store) runScript(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	command := append(make([]any, 0, 3+len(keys)+len(args)), "evalsha", script.Hash(), len(keys))
	for _, key := range keys {
		command = append(command, key)
	}
	cmd := redis.NewCmd(ctx, append(command, args...)...)
	switch err := s.pipeliner.Submit(ctx, cmd).WaitContext(ctx); {
	case err == nil:
		return cmd
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		return script.Eval(ctx, s.client, keys, args...)
	default:
		return redis.NewCmdResult(nil, err) // after a timeout, the pipeliner may still be writing to cmd
	}
}

func (s *Store) ping(ctx context.Context) error { return s.client.Ping(ctx).Err() }

func (s *Store) sinceSuccess() time.Duration {
	return time.Since(time.Unix(0, s.lastSuccess.Load()))
}

// checkHealth detects an outage on an idle replica, and the end of any outage.
func (s *Store) checkHealth(ctx context.Context) {
	switch {
	case s.Up() && s.sinceSuccess() > time.Second:
		_ = s.do(ctx, opPing, s.ping) // do logs and counts a failure
	case !s.Up() && s.withTimeout(ctx, s.ping) == nil:
		s.lastSuccess.Store(time.Now().UnixNano())
		s.down.Store(false)
		s.log.Info("Redis is answering again")
		s.checkSettings(ctx)
	}
}

// every calls f at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	tick := time.Tick(interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			f()
		}
	}
}
