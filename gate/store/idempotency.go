package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/catalog"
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
	//go:embed attempt.lua
	attemptSource string
	//go:embed claim.lua
	claimSource string
	//go:embed settle.lua
	settleSource string

	claimScript  = redis.NewScript(reportingReplicas(clockSource + rateSource + recordsSource + attemptSource + claimSource))
	settleScript = redis.NewScript(clockSource + recordsSource + attemptSource + settleSource)
)

// An Attempt is one try at a write that must happen at most once.
type Attempt struct {
	// Actor owns the idempotency key.
	Actor, Key string
	// DelegatedKey, if set, keeps the record apart from those of the actor's other credentials, within the same limits.
	DelegatedKey string
	// Fingerprints identify the tool and the arguments.
	Fingerprints catalog.Fingerprints
	// Earlier, if set, lists the forms that the call may have had under an earlier
	// catalog. It is read only if the key's record matches neither fingerprint.
	Earlier iter.Seq[catalog.Fingerprint]
	// Lease is how long the attempt may take. After that, its outcome is unknown.
	Lease time.Duration
	// Deduplicates allows an attempt after one whose outcome is unknown.
	Deduplicates bool
	// LookOnly reports what became of earlier attempts, and claims nothing.
	LookOnly bool
	// Credential is the caller's secret. A SecretResult is encrypted under it too.
	Credential   string
	SecretResult bool
	Origin       Origin
	// Rate, if set, is the actor's. The call is then counted against it in the same trip to Redis.
	Rate catalog.Rate
}

// apart marks a name as a delegated key's, in a way that no client can.
func (a Attempt) apart(name string) string {
	if a.DelegatedKey == "" {
		return name
	}
	return name + "\x00" + digest(a.DelegatedKey)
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
	StateUnused     State = "unused"      // only with [Attempt.LookOnly]
	StateFull       State = "full"        // the actor has too many records
	StateUncounted  State = "uncounted"   // [Attempt.Rate] did not admit the call, so nothing was done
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

	keys      []string // KEYS of both scripts: see records.lua
	args      attemptArgs
	sealer    resultSealer
	conflicts []string // in [StateConflict], the fingerprints in the key's record
}

// attemptArgs are the first ARGV of both scripts: see attempt.lua.
type attemptArgs struct {
	key, token                         string
	lifetime                           time.Duration
	fingerprint, sent, earlier, origin string
}

func (c *Claim) argsWith(more ...any) []any {
	a := c.args
	return append([]any{a.key, a.token, a.lifetime.Milliseconds(), a.fingerprint, a.sent, a.earlier, a.origin}, more...)
}

// recordKeys returns the KEYS of records.lua, given the start of their names.
func recordKeys(base string) []string {
	return []string{base + "records", base + "expiry", base + "results", base + "kept"}
}

func storedForm(f catalog.Fingerprint) string {
	return base64.RawURLEncoding.EncodeToString(f.Call[:16])
}

// Claim tries to lock an idempotency key for one attempt. After an error the
// call must not be forwarded, and the key is left as it was.
func (n *Namespace) Claim(ctx context.Context, attempt Attempt) (*Claim, error) {
	prefix, err := n.recordsPrefix(ctx)
	if err != nil {
		return nil, err
	}
	claim := n.newClaim(prefix, attempt)
	if err := n.send(ctx, claim, attempt); err != nil {
		return nil, err
	}
	if claim.State == StateConflict && claim.findEarlierForm(attempt) {
		attempt.Rate = catalog.Rate{}
		if err := n.send(ctx, claim, attempt); err != nil {
			return nil, err
		}
	}
	return claim, nil
}

func (s *Store) newClaim(prefix string, attempt Attempt) *Claim {
	normalized, sent := attempt.Fingerprints.Normalized, attempt.Fingerprints.Sent
	claim := &Claim{
		// The braces keep an actor's four keys on one node of a cluster.
		keys: recordKeys(prefix + "idempotency:{" + digest(attempt.Actor) + "}:"),
		args: attemptArgs{
			key:         digest(attempt.apart(attempt.Key)),
			token:       rand.Text(), // identifies this attempt, however often Redis receives it
			lifetime:    s.limits.lifetime,
			fingerprint: storedForm(normalized),
			sent:        storedForm(sent),
			earlier:     storedForm(normalized),
			origin:      attempt.Origin.encode(),
		},
		sealer: resultSealer{
			actor: attempt.Actor, key: attempt.Key, gateway: s.secrets,
			credential: attempt.Credential, secretResult: attempt.SecretResult,
		},
	}
	claim.sealer.addForm(normalized.Arguments)
	claim.sealer.addForm(sent.Arguments)
	return claim
}

// MarkResultSecret does for one result what [Attempt.SecretResult] does.
func (c *Claim) MarkResultSecret() { c.sealer.secretResult = true }

// findEarlierForm reports whether the conflicting record is of this very call,
// under an earlier catalog. If so, the claim matches it from then on.
func (c *Claim) findEarlierForm(attempt Attempt) bool {
	if attempt.Earlier == nil {
		return false
	}
	for form := range attempt.Earlier {
		if slices.Contains(c.conflicts, storedForm(form)) {
			c.args.earlier = storedForm(form)
			c.sealer.addForm(form.Arguments)
			return true
		}
	}
	return false
}

// send runs claim.lua, and fills in the claim from its reply.
func (n *Namespace) send(ctx context.Context, claim *Claim, attempt Attempt) error {
	keys, args := n.countingWrite(attempt, claim.keys, claim.argsWith(attempt.Lease.Milliseconds(), attempt.Deduplicates, n.limits.records, attempt.LookOnly))
	command := claimCommand{claimScript, keys, args, claim.read}
	err := n.do(ctx, opClaim, func(ctx context.Context) error { return n.runClaim(ctx, command) })
	if err != nil && !errors.Is(err, errDown) && !attempt.LookOnly {
		// Redis may have made the claim, or may still make it, so release it later.
		n.backlog.add(pendingWork{run: n.settlement(claim, OutcomeRefused, nil)})
	}
	return err
}

// read fills in the claim from the reply of claim.lua.
func (c *Claim) read(reply []string) {
	c.State = State(reply[0])
	switch c.State {
	case StateClaimed:
		c.EarlierOutcomeUnknown = reply[1] == "again"
	case StateDone:
		c.Result = c.sealer.unseal(reply[1])
	case StateConflict:
		c.conflicts = reply[1:]
	case StateInProgress, StateFull:
		ms, _ := strconv.Atoi(reply[1])
		c.Wait = time.Duration(ms) * time.Millisecond
	}
}

// Settle records how a claimed attempt ended, with the result to replay if there
// is one. If Redis fails, the outcome waits in the backlog until Redis is back.
func (s *Store) Settle(ctx context.Context, claim *Claim, outcome Outcome, result []byte) {
	var sealed []byte
	if result != nil && len(result) <= s.limits.resultBytes {
		sealed = claim.sealer.seal(result)
	}
	s.doOrBacklog(ctx, len(sealed), s.settlement(claim, outcome, sealed))
}

// settledWithoutResult is the reply of settle.lua when Redis has no room for the result.
const settledWithoutResult = 2

// settlement returns the work of running settle.lua.
func (s *Store) settlement(claim *Claim, outcome Outcome, sealed []byte) func(context.Context) error {
	args := claim.argsWith(string(outcome), sealed, s.limits.resultsBytes, refuseResultsAbove)
	return func(ctx context.Context) error {
		return s.do(ctx, opSettle, func(ctx context.Context) error {
			reply, err := s.runScript(ctx, settleScript, claim.keys, args...).Int()
			if reply == settledWithoutResult {
				s.metrics.resultsDropped.Inc()
			}
			return err
		})
	}
}
