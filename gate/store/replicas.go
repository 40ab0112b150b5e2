package store

import (
	"context"
	"fmt"
)

// replicate waits until enough replicas hold the claim. WAIT covers only what
// its own connection wrote, so the claim is sent again just ahead of it.
func (s *Store) replicate(ctx context.Context, claim *Claim, args []any) error {
	master, err := s.master(ctx, claim.keys[0])
	if err != nil {
		return err
	}
	pipeline := master.Pipeline()
	claimed := claimScript.Eval(ctx, pipeline, claim.keys, args...)
	wait := pipeline.Do(ctx, "WAIT", s.replicas, (s.timeout * 2 / 3).Milliseconds())
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	if holding, _ := wait.Int(); holding < s.replicas {
		return tooFewReplicas{holding: holding, wanted: s.replicas}
	}
	return claim.read(claimed)
}

// tooFewReplicas is a redis.Error, because Redis did reply: it is no outage.
type tooFewReplicas struct{ holding, wanted int }

func (tooFewReplicas) RedisError() {}

func (e tooFewReplicas) Error() string {
	return fmt.Sprintf("%d of %d replicas hold the claim", e.holding, e.wanted)
}
