package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/catalog"
)

var (
	//go:embed approval.lua
	approvalSource string
	approvalScript = redis.NewScript(reportingReplicas(clockSource + approvalSource))
)

// ErrNoApproval means that no request has an id, or that it has expired.
var ErrNoApproval = errors.New("no such request for approval")

// An ApprovalState is what has become of a request for approval.
type ApprovalState string

// The states of a request.
const (
	ApprovalPending  ApprovalState = "pending"
	ApprovalApproved ApprovalState = "approved"
	ApprovalDenied   ApprovalState = "denied"
	ApprovalUsed     ApprovalState = "used"
)

// [Namespace.AskApproval] returns ApprovalPending, ApprovalDenied or one of these.
const (
	ApprovalAsked   ApprovalState = "asked"   // the request is new, and nobody has been told of it
	ApprovalClaimed ApprovalState = "claimed" // this try may be sent
	ApprovalFull    ApprovalState = "full"    // the actor has too many undecided requests
)

// An ApprovalSummary is a request without its arguments. Its JSON is a stored format.
type ApprovalSummary struct {
	// Owner is the caller's ID, and Actor its attributes.
	Owner string            `json:"owner"`
	Actor map[string]string `json:"actor"`
	// CredentialDigest tells whether an approver holds the caller's own credential.
	CredentialDigest string `json:"credentialDigest"`
	Source           string `json:"source"`
	Tool             string `json:"tool"`
	// By has the conditions that an approver must satisfy.
	By    []string  `json:"by"`
	Asked time.Time `json:"asked"`
}

// A Decision is an approver's answer. Its JSON is a stored format.
type Decision struct {
	Approved bool      `json:"approved"`
	By       string    `json:"by"`
	Reason   string    `json:"reason,omitzero"`
	Time     time.Time `json:"time"`
	// Holder is the approver's ID, if its key came from a key file.
	Holder string `json:"holder,omitzero"`
}

// An Approval is a request for approval, and what has become of it.
type Approval struct {
	// ID is the secret in the request's link. Redis holds it only encrypted.
	ID    string
	State ApprovalState
	// Expires is, for [ApprovalFull], when the first of the actor's requests does.
	Expires time.Time
	// Decision is nil until there is one.
	Decision *Decision

	ApprovalSummary
	Arguments []byte

	undo func(context.Context) error
}

// Reference names a request in logs. It does not lead to the id.
func (a *Approval) Reference() string { return digest(a.ID) }

// An ApprovalAttempt is one try at a call that needs approval.
type ApprovalAttempt struct {
	ApprovalSummary
	// Arguments are a JSON object with its members sorted, and Effect is a digest of what the
	// tool does. With the owner, source, tool and conditions, they identify the call.
	Arguments []byte
	Effect    string
	// Secrets are known to the gateway and not to Redis. A later try finds the request if it has one of them.
	Secrets    []string
	Lifetime   time.Duration
	MaxPending int
	// Key is the idempotency key, if the upstream deduplicates by it. Resending says that
	// an earlier try with that key may have run. If that one was approved, so is this.
	Key       string
	Resending bool
}

// AskApproval claims the call's approval if it has one. Otherwise it finds or makes
// the request for one. After an error the call must not be sent.
func (n *Namespace) AskApproval(ctx context.Context, attempt ApprovalAttempt) (*Approval, error) {
	base, err := n.approvalBase(ctx)
	if err != nil {
		return nil, err
	}
	id, token := rand.Text(), rand.Text()
	keys := base.keys(attempt.Owner, id)
	sealing, known := n.approvalSecrets(attempt.Secrets)
	key := absent
	if attempt.Key != "" {
		key = digest(attempt.Key)
	}
	args := []any{
		"ask", digest(id), token, attempt.tags(known), attempt.tags(sealing), lockID(id, sealing),
		sealJSON(attempt.ApprovalSummary, id), seal(attempt.Arguments, id),
		attempt.Lifetime.Milliseconds(), attempt.MaxPending, key, (n.limits.lifetime + catalog.MaxTimeout).Milliseconds(), attempt.Resending,
	}
	a := &Approval{ApprovalSummary: attempt.ApprovalSummary, Arguments: attempt.Arguments}
	a.undo = func(ctx context.Context) error {
		_, err := n.approvalStep(ctx, keys, "undo", absent, token)
		return err
	}

	var reply []string
	command := claimCommand{approvalScript, keys, args, func(words []string) { reply = words }}
	if err := n.do(ctx, opApproval, func(ctx context.Context) error { return n.runClaim(ctx, command) }); err != nil {
		if !errors.Is(err, errDown) { // Redis may have run the script, or may still run it.
			n.backlog.add(pendingWork{run: a.undo})
		}
		return nil, err
	}
	a.ID = unlockID(reply[2], known)
	return a, a.read(reply)
}

// ReturnApproval gives back a claimed approval, because its call was certainly
// not sent. If Redis fails, this waits in the backlog.
func (s *Store) ReturnApproval(ctx context.Context, a *Approval) { s.doOrBacklog(ctx, 0, a.undo) }

// VoidApproval ends a decided request, so that its call asks anew.
func (n *Namespace) VoidApproval(ctx context.Context, a *Approval) error {
	base, err := n.approvalBase(ctx)
	if err == nil {
		_, err = n.approvalStep(ctx, base.keys(a.Owner, a.ID), "void", digest(a.ID), absent)
	}
	return err
}

// Approval returns the request with an id, or [ErrNoApproval].
func (n *Namespace) Approval(ctx context.Context, id string) (*Approval, error) {
	base, err := n.approvalBase(ctx)
	if err != nil {
		return nil, err
	}
	var stored map[string]string
	err = n.do(ctx, opApproval, func(ctx context.Context) (err error) {
		stored, err = n.client.HGetAll(ctx, base.request(id)).Result()
		return err
	})
	if err != nil {
		return nil, err
	}
	a := &Approval{ID: id}
	arguments, ok := unsealStrictly(stored["arguments"], id)
	if !ok || !unsealJSON(stored["summary"], id, &a.ApprovalSummary) {
		return nil, ErrNoApproval
	}
	a.Arguments = arguments
	reply, err := n.approvalStep(ctx, base.keys(a.Owner, id), "read", digest(id), absent)
	if err != nil {
		return nil, err
	}
	return a, a.read(reply)
}

// Decide records a decision, which then holds for lifetime, unless the request has one
// already. It reports whether this one counts. Either way, a then has the one that does.
func (n *Namespace) Decide(ctx context.Context, a *Approval, d Decision, lifetime time.Duration) (counts bool, _ error) {
	base, err := n.approvalBase(ctx)
	if err != nil {
		return false, err
	}
	state, sealed := ApprovalDenied, encodePart(sealJSON(d, a.ID))
	if d.Approved {
		state = ApprovalApproved
	}
	reply, err := n.approvalStep(ctx, base.keys(a.Owner, a.ID), "decide", digest(a.ID), absent, string(state), sealed, lifetime.Milliseconds())
	if err != nil {
		return false, err
	}
	if err := a.read(reply); err != nil {
		return false, err
	}
	return reply[3] == sealed, nil
}

// PendingApprovals returns the undecided requests, without their arguments, in the order
// in which they expire. Those that none of the secrets opens are only counted.
func (n *Namespace) PendingApprovals(ctx context.Context, secrets []string) (pending []*Approval, unreadable int, _ error) {
	const pageSize = 500
	base, err := n.approvalBase(ctx)
	if err != nil {
		return nil, 0, err
	}
	_, known := n.approvalSecrets(secrets)
	var listed []redis.Z
	var now time.Time
	err = n.do(ctx, opApproval, func(ctx context.Context) (err error) {
		if now, err = n.client.Time(ctx).Result(); err == nil {
			after := &redis.ZRangeBy{Min: "(" + strconv.FormatInt(now.UnixMilli(), 10), Max: "+inf"}
			listed, err = n.client.ZRangeByScoreWithScores(ctx, base.pending(), after).Result()
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	var found []*Approval
	for _, member := range listed {
		_, locks, _ := strings.Cut(member.Member.(string), " ")
		if id := unlockID(locks, known); id != "" {
			found = append(found, &Approval{ID: id, State: ApprovalPending, Expires: time.Now().Add(time.UnixMilli(int64(member.Score)).Sub(now))})
		}
	}
	for page := range slices.Chunk(found, pageSize) {
		pipeline := n.client.Pipeline()
		var summaries []*redis.StringCmd
		for _, a := range page {
			summaries = append(summaries, pipeline.HGet(ctx, base.request(a.ID), "summary"))
		}
		err := n.do(ctx, opApproval, func(ctx context.Context) error {
			_, err := pipeline.Exec(ctx)
			return err
		})
		if err != nil && !errors.Is(err, redis.Nil) {
			return nil, 0, err
		}
		for i, a := range page {
			if unsealJSON(summaries[i].Val(), a.ID, &a.ApprovalSummary) {
				pending = append(pending, a)
			}
		}
	}
	return pending, len(listed) - len(found), nil
}

// read fills in an approval from a reply of approval.lua.
func (a *Approval) read(reply []string) error {
	if reply[0] == "missing" {
		return ErrNoApproval
	}
	ms, _ := strconv.Atoi(reply[1])
	a.State, a.Expires = ApprovalState(reply[0]), time.Now().Add(time.Duration(ms)*time.Millisecond)
	if a.State == ApprovalAsked || a.State == ApprovalPending || a.State == ApprovalFull {
		return nil
	}
	// The state alone proves nothing. Only someone who has the id can have written the decision.
	a.Decision = new(Decision)
	if a.ID == "" || !unsealJSON(decodePart(reply[3]), a.ID, a.Decision) || a.Decision.Approved == (a.State == ApprovalDenied) {
		return errors.New("the record of an approval is damaged")
	}
	return nil
}

func (n *Namespace) approvalStep(ctx context.Context, keys []string, args ...any) (reply []string, _ error) {
	err := n.do(ctx, opApproval, func(ctx context.Context) (err error) {
		reply, err = n.runScript(ctx, approvalScript, keys, args...).StringSlice()
		return err
	})
	return reply, err
}

// An approvalBase starts the keys of an endpoint's approvals.
type approvalBase string

func (n *Namespace) approvalBase(ctx context.Context) (approvalBase, error) {
	prefix, err := n.recordsPrefix(ctx)
	// The braces keep them all on one node of a cluster. They are few, since people read them.
	return approvalBase(prefix + "approvals1:{" + digest(prefix) + "}:"), err
}

func (b approvalBase) pending() string          { return string(b) + "pending" }
func (b approvalBase) request(id string) string { return string(b) + "request:" + digest(id) }

// keys returns the KEYS of approval.lua.
func (b approvalBase) keys(owner, id string) []string {
	return []string{string(b) + "records:" + digest(owner), b.pending(), b.request(id)}
}
