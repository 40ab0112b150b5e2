package store

import (
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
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
	resultsBytes int // past it, the oldest results go and their records stay
}

var defaultRecordLimits = recordLimits{lifetime: 24 * time.Hour, records: 100_000, resultBytes: 256 << 10, resultsBytes: 16 << 20}

var (
	//go:embed records.lua
	recordsSource string
	//go:embed claim.lua
	claimSource string
	//go:embed settle.lua
	settleSource string

	claimScript  = redis.NewScript(clock + recordsSource + claimSource)
	settleScript = redis.NewScript(clock + recordsSource + settleSource)
)

// An Intent is a write that its caller wants to happen at most once.
type Intent struct {
	Actor, Key  string
	Fingerprint [32]byte
	// Lease is how long a try may take. After it, the try's outcome is unknown.
	Lease time.Duration
	// Deduplicates allows another try after one whose outcome is unknown.
	Deduplicates bool
	// Secret, if set, seals the result.
	Secret string
}

// A State is what [Space.Claim] found.
type State string

// The states of a key.
const (
	Claimed    State = "claimed"     // forward the call, then settle it
	InProgress State = "in_progress" // another try is in flight
	Done       State = "done"        // an earlier try succeeded
	Unknown    State = "unknown"     // an earlier try may have run, and another is not safe
	Conflict   State = "conflict"    // the key belongs to a different call
	Full       State = "full"        // the actor has too many records
)

// An Outcome is how a try ended.
type Outcome string

// The outcomes of a try.
const (
	Succeeded Outcome = "done"
	Refused   Outcome = "refused" // it certainly did not run
	Lost      Outcome = "lost"    // it may have run
)

// A Claim is one try's hold on a key, or the reason why it has none.
type Claim struct {
	State State
	// Doubtful is set when Claimed follows a try whose outcome is unknown.
	Doubtful bool
	// Result is the first result when Done, or nil if that cannot be given again.
	Result []byte
	// Wait is the longest that InProgress or Full can last.
	Wait time.Duration

	store  *Store
	keys   []string
	args   []any // the arguments that both scripts begin with
	secret string
}

// Claim tries to take a key for one try. After an error the call must not be
// forwarded, and the key is left as it was.
func (s *Space) Claim(intent Intent) (*Claim, error) {
	// The braces keep an actor's four keys on one node of a cluster.
	base := s.prefix + "idempotency:{" + digest(intent.Actor) + "}:"
	c := &Claim{
		store:  s.Store,
		secret: intent.Secret,
		keys:   []string{base + "records", base + "expiry", base + "results", base + "kept"},
		// The token tells this try from any other, however often Redis sees it.
		args: []any{digest(intent.Key), base64.RawURLEncoding.EncodeToString(intent.Fingerprint[:16]), newToken(), s.limits.lifetime.Milliseconds()},
	}
	args := c.with(intent.Lease.Milliseconds(), intent.Deduplicates, s.limits.records)
	err := s.do(opClaim, func(ctx context.Context) error {
		if err := c.read(s.run(ctx, claimScript, c.keys, args...)); err != nil || c.State != Claimed || s.replicas == 0 {
			return err
		}
		return c.replicate(ctx, args)
	})
	if err == nil {
		return c, nil
	}
	if !errors.Is(err, errDown) {
		s.backlog.add(settlement{c, Refused, nil}) // Redis may have made the claim, or may yet
	}
	return nil, err
}

func (c *Claim) with(more ...any) []any { return slices.Concat(c.args, more) }

// replicate waits until enough replicas hold the claim. WAIT covers only what
// its own connection wrote, so the claim goes again just ahead of it.
func (c *Claim) replicate(ctx context.Context, args []any) error {
	master, err := c.store.master(ctx, c.keys[0])
	if err != nil {
		return err
	}
	pipeline := master.Pipeline()
	claim := claimScript.Eval(ctx, pipeline, c.keys, args...)
	wait := pipeline.Do(ctx, "WAIT", c.store.replicas, (opTimeout * 2 / 3).Milliseconds())
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	if holding, _ := wait.Int(); holding < c.store.replicas {
		return tooFewReplicas{holding, c.store.replicas}
	}
	return c.read(claim)
}

// tooFewReplicas is a redis.Error, since it is an answer and not an outage.
type tooFewReplicas struct{ holding, wanted int }

func (tooFewReplicas) RedisError() {}
func (e tooFewReplicas) Error() string {
	return fmt.Sprintf("%d of %d replicas hold the claim", e.holding, e.wanted)
}

func (c *Claim) read(cmd *redis.Cmd) error {
	answer, err := cmd.StringSlice()
	if err != nil {
		return err
	}
	switch c.State = State(answer[0]); c.State {
	case Claimed:
		c.Doubtful = answer[1] == "again"
	case Done:
		c.Result, _ = unseal(answer[1], c.secret)
	case InProgress, Full:
		ms, _ := strconv.Atoi(answer[1])
		c.Wait = time.Duration(ms) * time.Millisecond
	}
	return nil
}

// Settle records how a claimed try ended, with its result if there is one to
// give again. If Redis fails, it is recorded when Redis is back.
func (c *Claim) Settle(outcome Outcome, result []byte) {
	s := settlement{claim: c, outcome: outcome}
	if result != nil && len(result) <= c.store.limits.resultBytes {
		s.result = seal(result, c.secret)
	}
	if c.store.do(opSettle, s.record) != nil {
		c.store.backlog.add(s)
	}
}

type settlement struct {
	claim   *Claim
	outcome Outcome
	result  []byte
}

func (s settlement) record(ctx context.Context) error {
	c := s.claim
	return c.store.run(ctx, settleScript, c.keys, c.with(string(s.outcome), s.result, c.store.limits.resultsBytes)...).Err()
}
