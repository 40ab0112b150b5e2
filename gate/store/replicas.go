package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// replicaOnline is how INFO describes a replica that gets the master's writes as they happen.
const replicaOnline = "state=online"

// reportingReplicas wraps the source of a claim's script, so that the reply to a
// successful claim ends with replicaOnline if its master has such a replica. Asking
// in the same script costs no round trip, and the answer cannot be stale or another server's.
func reportingReplicas(source string) string {
	return `local reply = (function() ` + source + `
end)()
if reply[1] == 'claimed' then
  local info = redis.pcall('INFO', 'replication')
  if type(info) == 'string' and string.find(info, '` + replicaOnline + `', 1, true) then
    table.insert(reply, '` + replicaOnline + `')
  end
end
return reply`
}

// A claimCommand claims an idempotency key or an approval. Running it twice does no more than running it once.
type claimCommand struct {
	script *redis.Script
	keys   []string
	args   []any
	// read takes each reply.
	read func(words []string)
}

// claimed reads a reply, and returns it if it grants the claim.
func (c claimCommand) claimed(reply *redis.Cmd) (words []string, _ error) {
	words, err := reply.StringSlice()
	if err != nil {
		return nil, err
	}
	c.read(words)
	if words[0] != string(StateClaimed) {
		return nil, nil
	}
	return words, nil
}

// runClaim runs a claim's script. If that gets the claim, it waits for replicas as [Options.Replicas] says.
func (s *Store) runClaim(ctx context.Context, claim claimCommand) error {
	words, err := claim.claimed(s.runScript(ctx, claim.script, claim.keys, claim.args...))
	if words == nil {
		return err
	}
	switch {
	case s.replicas != nil && *s.replicas > 0:
		return s.replicate(ctx, claim, *s.replicas)
	case s.replicas == nil && slices.Contains(words, replicaOnline):
		return s.replicateIfPossible(ctx, claim)
	}
	return nil
}

// replicateIfPossible waits for one replica, unless it turns out that none can confirm a claim.
func (s *Store) replicateIfPossible(ctx context.Context, claim claimCommand) error {
	err := s.replicate(ctx, claim, 1)
	if _, refused := errors.AsType[waitRefused](err); refused {
		s.warnings.Do(func() {
			s.log.Warn("Redis has a replica but refuses WAIT, so a write can run twice after a failover; allow WAIT, or set --redis-wait-replicas to 0", "error", err)
		})
		return nil
	}
	if _, unconfirmed := errors.AsType[tooFewReplicas](err); unconfirmed && s.hasNoReplica(ctx, claim.keys[0]) {
		return nil // It has just left, and a master that is alone goes on writing.
	}
	return err
}

// isForbidden reports whether a managed service or an ACL has turned a command off.
func isForbidden(err error) bool {
	return redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command")
}

func (s *Store) hasNoReplica(ctx context.Context, key string) bool {
	master, err := s.master(ctx, key)
	if err != nil {
		return false
	}
	info, err := master.Info(ctx, "replication").Result()
	return err == nil && strings.Contains(info, "role:master") && !strings.Contains(info, replicaOnline)
}

// replicate waits until enough replicas hold the claim. WAIT covers only what
// its own connection wrote, so the claim is sent again just ahead of it.
func (s *Store) replicate(ctx context.Context, claim claimCommand, wanted int) error {
	master, err := s.master(ctx, claim.keys[0])
	if err != nil {
		return err
	}
	pipeline := master.Pipeline()
	claimed := claim.script.Eval(ctx, pipeline, claim.keys, claim.args...)
	wait := pipeline.Do(ctx, "WAIT", wanted, (s.timeout * 2 / 3).Milliseconds())
	_, _ = pipeline.Exec(ctx) // Each command keeps its own error.
	if words, err := claim.claimed(claimed); words == nil {
		return err
	}
	holding, err := wait.Int()
	if isForbidden(err) {
		return waitRefused{err}
	}
	if err == nil && holding < wanted {
		return tooFewReplicas{holding: holding, wanted: wanted}
	}
	return err
}

// waitRefused means that the claim was made, and that Redis does not allow WAIT.
type waitRefused struct{ error }

func (waitRefused) RedisError() {}

// tooFewReplicas is a redis.Error, because Redis did reply: it is no outage.
type tooFewReplicas struct{ holding, wanted int }

func (tooFewReplicas) RedisError() {}

func (e tooFewReplicas) Error() string {
	return fmt.Sprintf("%d of %d replicas hold the claim", e.holding, e.wanted)
}
