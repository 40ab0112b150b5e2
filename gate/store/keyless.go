package store

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/catalog"
)

const (
	// retryWindow is how long after a keyless write an identical call can be its retry.
	retryWindow = 10 * time.Minute
	// recordingTime is how long after its lease a write may still be recording its outcome.
	recordingTime = 10 * time.Second
)

var (
	//go:embed keyless.lua
	keylessSource string
	keylessScript = redis.NewScript(clockSource + rateSource + keylessSource)
)

// A Keyless is a write that came without an idempotency key. It gets an
// idempotency record only if its client gives up before the answer, or its outcome is unknown.
type Keyless struct {
	// Attempt has a key that the gateway made up. Redis sees that one.
	Attempt
	// Request identifies the client's request, as a cancellation names it.
	Request string
}

// BeginKeyless notes a write as under way, and returns [StateClaimed]. But if an
// identical one was given up, this is its retry, and the claim says what became of that.
func (n *Namespace) BeginKeyless(ctx context.Context, w Keyless) (*Claim, error) {
	reply, err := n.keylessStep(ctx, w, "begin", digest(w.Request), time.Since(w.Origin.Time).Milliseconds(), (w.Lease + recordingTime).Milliseconds())
	if err != nil {
		return nil, err
	}
	w.Rate = catalog.Rate{}
	switch reply[0] {
	case string(StateUncounted):
		return &Claim{State: StateUncounted}, nil
	case "none":
		return &Claim{State: StateClaimed}, nil
	case "running":
		return &Claim{State: StateInProgress}, nil
	case "recorded":
		earlier := w.Attempt
		earlier.Key, earlier.LookOnly = reply[1], true
		found, err := n.Claim(ctx, recordOf(earlier))
		switch {
		case err == nil && found.State == StateUnused: // an operator released it
			return n.BeginKeyless(ctx, w)
		case err == nil && found.State == StateDone:
			return found, nil
		}
	}
	return &Claim{State: StateUnknown}, nil
}

// recordOf gives an attempt a key that no client can send. The upstream never saw
// that key, and so cannot deduplicate by it. Redis does see it, so the result is
// sealed under the caller's credential, if that is a secret.
func recordOf(attempt Attempt) Attempt {
	attempt.Key, attempt.Deduplicates = "\x00"+attempt.Key, false
	attempt.SecretResult = attempt.SecretResult || attempt.Credential != ""
	return attempt
}

// LeaveKeyless notes that the client of a write under way has disconnected.
func (n *Namespace) LeaveKeyless(ctx context.Context, w Keyless) {
	_, _ = n.keylessStep(ctx, w, "give_up", catalog.MaxTimeout.Milliseconds())
}

// CancelKeyless notes that a client has canceled a request, on whichever replica that runs.
func (n *Namespace) CancelKeyless(ctx context.Context, actor, request string) {
	n.LeaveKeyless(ctx, Keyless{Attempt: Attempt{Actor: actor, Key: digest(request)}})
}

// EndKeyless forgets a write whose answer is about to be delivered. If its client
// has left or canceled, it records the outcome for the retry. An unknown outcome is
// always recorded, for the operator. If Redis fails, this waits in the backlog.
func (n *Namespace) EndKeyless(ctx context.Context, w Keyless, clientLeft bool, outcome Outcome, result []byte) {
	if len(result) > n.limits.resultBytes {
		result = nil
	}
	w.Earlier = nil
	awaitsRetry, recorded := clientLeft && outcome != OutcomeRefused, false
	n.doOrBacklog(ctx, len(result), func(ctx context.Context) error {
		if outcome == OutcomeRefused {
			_, err := n.keylessStep(ctx, w, "forget")
			return err
		}
		if !awaitsRetry {
			reply, err := n.keylessStep(ctx, w, "answer")
			if err != nil {
				return err
			}
			awaitsRetry = reply[0] == "given_up"
		}
		if !recorded && (awaitsRetry || outcome == OutcomeUnknown) {
			claim, err := n.Claim(ctx, recordOf(w.Attempt))
			switch {
			case err != nil:
				return err
			case claim.State == StateInProgress:
				return errors.New("a claim whose reply was lost has yet to be released")
			case claim.State == StateClaimed:
				n.Settle(ctx, claim, outcome, result)
			}
			recorded = true
		}
		if !awaitsRetry {
			return nil
		}
		_, err := n.keylessStep(ctx, w, "record")
		return err
	})
}

func (n *Namespace) keylessStep(ctx context.Context, w Keyless, step string, more ...any) (reply []string, _ error) {
	prefix, err := n.recordsPrefix(ctx)
	if err != nil {
		return nil, err
	}
	base := prefix + "keyless:{" + digest(w.Actor) + "}:"
	keys := []string{base + w.apart(storedForm(cmp.Or(w.Fingerprints.Converted, w.Fingerprints.Sent))), base + "given-up"}
	keys, args := n.countingWrite(w.Attempt, keys, append([]any{step, w.Key, retryWindow.Milliseconds()}, more...))
	err = n.do(ctx, opKeyless, func(ctx context.Context) (err error) {
		reply, err = n.runScript(ctx, keylessScript, keys, args...).StringSlice()
		return err
	})
	return reply, err
}
