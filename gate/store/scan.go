package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

const (
	// recordsPattern matches the start of the record keys of every actor on every endpoint.
	recordsPattern = "mcpgate:*:idempotency:*:"
	// scanCount keeps each step of a scan near a millisecond.
	scanCount = 1000
)

// forEachMaster calls f for the server, or at once for every master of a cluster.
func (s *Store) forEachMaster(ctx context.Context, f func(context.Context, *redis.Client) error) error {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, f)
	}
	return f(ctx, s.client.(*redis.Client))
}
