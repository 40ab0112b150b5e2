package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// recordLimits keep one actor from filling Redis.
type recordLimits struct {
	lifetime     time.Duration
	records      int // past it, new keys are refused: dropping a record could deliver twice
	resultBytes  int // a larger result is not stored
	resultsBytes int // past it, the oldest results are dropped and their records stay
}

var defaultRecordLimits = recordLimits{lifetime: 24 * time.Hour, records: 100_000, resultBytes: 256 << 10, resultsBytes: 16 << 20}

var (
	//go:embed records.lua
	recordsSource string
	//go:embed claim.lua
	claimSource string
	//go:embed settle.lua
	settleSource string

	claimScript  = redis.NewScript(clockSource + recordsSource + claimSource)
	settleScript = redis.NewScript(clockSource + recordsSource + settleSource)
)

// An Attempt is one try at a write that must happen at most once.
type Attempt struct {
	// Actor owns the idempotency key.
	Actor, Key string
	// Fingerprint identifies the tool and the arguments.
	Fingerprint [32]byte
	// Lease is how long the attempt may take. After that, its outcome is unknown.
	Lease time.Duration
	// Deduplicates allows an attempt after one whose outcome is unknown.
	Deduplicates bool
	// SealingSecret, if set, encrypts the stored result.
	SealingSecret string
}

// A State is what [Namespace.Claim] found under an idempotency key.
type State string

// The states of an idempotency key.
const (
	StateClaimed    State = "claimed"     // forward the call, then settle the claim
	StateInProgress State = "in_progress" // another attempt is in flight
	StateDone       State = "done"        // an earlier attempt succeeded
	StateUnknown    State = "unknown"     // an earlier attempt may have run, and another is not safe
	StateConflict   State = "conflict"    // the key belongs to a different call
	StateFull       State = "full"        // the actor has too many records
)

// An Outcome is how an attempt ended.
type Outcome string

// The outcomes of an attempt.
const (
	OutcomeDone    Outcome = "done"    // it ran
	OutcomeRefused Outcome = "refused" // it certainly did not run
	OutcomeUnknown Outcome = "lost"    // it may have run
)

// A Claim is one attempt's lock on an idempotency key, or the reason why it has none.
type Claim struct {
	State State
	// EarlierOutcomeUnknown is set in [StateClaimed] if an earlier attempt may have run.
	EarlierOutcomeUnknown bool
	// Result is the first result in [StateDone], or nil if that cannot be replayed.
	Result []byte
	// Wait is the longest that [StateInProgress] or [StateFull] can last.
	Wait time.Duration

	keys          []string // KEYS and the first ARGV of both scripts: see records.lua
	args          []any
	sealingSecret string
}

// Claim tries to lock an idempotency key for one attempt. After an error the
// call must not be forwarded, and the key is left as it was.
func (n *Namespace) Claim(ctx context.Context, attempt Attempt) (*Claim, error) {
	// The braces keep an actor's four keys on one node of a cluster.
	base := n.prefix + "idempotency:{" + digest(attempt.Actor) + "}:"
	fingerprint := base64.RawURLEncoding.EncodeToString(attempt.Fingerprint[:16])
	token := rand.Text() // identifies this attempt, however often Redis receives it
	claim := &Claim{
		keys:          []string{base + "records", base + "expiry", base + "results", base + "kept"},
		args:          []any{digest(attempt.Key), fingerprint, token, n.limits.lifetime.Milliseconds()},
		sealingSecret: attempt.SealingSecret,
	}
	args := claim.argsWith(attempt.Lease.Milliseconds(), attempt.Deduplicates, n.limits.records)
	err := n.do(ctx, opClaim, func(ctx context.Context) error {
		if err := claim.read(n.runScript(ctx, claimScript, claim.keys, args...)); err != nil {
			return err
		}
		if claim.State == StateClaimed && n.replicas > 0 {
			return n.replicate(ctx, claim, args)
		}
		return nil
	})
	if err == nil {
		return claim, nil
	}
	if !errors.Is(err, errDown) {
		// Redis may have made the claim, or may still make it, so release it later.
		n.backlog.add(settlement{claim: claim, outcome: OutcomeRefused})
	}
	return nil, err
}

func (c *Claim) argsWith(more ...any) []any { return slices.Concat(c.args, more) }

// read fills in the claim from the reply of claim.lua.
func (c *Claim) read(cmd *redis.Cmd) error {
	reply, err := cmd.StringSlice()
	if err != nil {
		return err
	}
	c.State = State(reply[0])
	switch c.State {
	case StateClaimed:
		c.EarlierOutcomeUnknown = reply[1] == "again"
	case StateDone:
		c.Result, _ = unseal(reply[1], c.sealingSecret)
	case StateInProgress, StateFull:
		ms, _ := strconv.Atoi(reply[1])
		c.Wait = time.Duration(ms) * time.Millisecond
	}
	return nil
}

// Settle records how a claimed attempt ended, with the result to replay if there
// is one. If Redis fails, the outcome waits in the backlog until Redis is back.
func (s *Store) Settle(ctx context.Context, claim *Claim, outcome Outcome, result []byte) {
	next := settlement{claim: claim, outcome: outcome}
	if result != nil && len(result) <= s.limits.resultBytes {
		next.result = seal(result, claim.sealingSecret)
	}
	s.record(ctx, next)
}

// A settlement is an outcome on its way to Redis.
type settlement struct {
	claim   *Claim
	outcome Outcome
	result  []byte
}

// record reports whether Redis stored the settlement. If not, it is in the backlog.
func (s *Store) record(ctx context.Context, next settlement) bool {
	args := next.claim.argsWith(string(next.outcome), next.result, s.limits.resultsBytes)
	err := s.do(ctx, opSettle, func(ctx context.Context) error {
		return s.runScript(ctx, settleScript, next.claim.keys, args...).Err()
	})
	if err != nil {
		s.backlog.add(next)
	}
	return err == nil
}
