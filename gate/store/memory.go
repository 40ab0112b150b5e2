package store

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/internal/wait"
)

// Results give way before Redis is full: a retry without one still gets
// already_done, where a full Redis refuses claims, sessions and limits.
// These are shares of a server's maxmemory.
const (
	dropResultsAbove = 0.80
	dropResultsUntil = 0.75
	// refuseResultsAbove holds when results arrive faster than they are dropped. settle.lua applies it.
	refuseResultsAbove = 0.90
)

// sampleSize is how many actors' results are compared at a time.
const sampleSize = 1000

var (
	//go:embed trim.lua
	trimSource string
	trimScript = redis.NewScript(clockSource + recordsSource + trimSource)
)

// memoryUse is a server's. The limit is 0 if it has none, or does not tell.
type memoryUse struct{ used, limit int64 }

func (m memoryUse) over(share float64) int64 {
	if m.limit == 0 {
		return 0
	}
	return max(0, m.used-int64(share*float64(m.limit)))
}

// readMemory reads INFO, because managed services forbid CONFIG.
func (s *Store) readMemory(ctx context.Context, node *redis.Client) (m memoryUse) {
	_ = s.withTimeout(ctx, func(ctx context.Context) error { // without a reply, nothing is known
		info := node.InfoMap(ctx, "memory")
		number := func(name string) int64 {
			n, _ := strconv.ParseInt(info.Item("Memory", name), 10, 64)
			return n
		}
		m = memoryUse{used: number("used_memory") - number("mem_not_counted_for_evict"), limit: number("maxmemory")}
		return nil
	})
	return m
}

// noteIfFull is all that is known of the memory of a server that does not report it.
func (s *Store) noteIfFull(err error) {
	if strings.Contains(err.Error(), "OOM ") { // Redis 6 wraps a script's error in its own text
		s.foundFull.Store(true)
	}
}

// watchMemory drops results from any server that nears its limit, until ctx ends.
func (s *Store) watchMemory(ctx context.Context) {
	for {
		began, foundFull := time.Now(), s.foundFull.Swap(false)
		var watchClosely atomic.Bool
		if s.Up() {
			_ = s.forEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { // a failed server is tried next time
				m := s.readMemory(ctx, node)
				switch {
				case m.over(dropResultsAbove) > 0:
					s.makeRoom(ctx, node, m)
					m = s.readMemory(ctx, node)
				case m.limit == 0 && foundFull:
					holders, _ := s.sampleResults(ctx, node, 0)
					s.halveResults(ctx, holders, totalBytes(holders)/4)
				}
				if m.over(0.5) > 0 && m.over(dropResultsAbove) == 0 {
					watchClosely.Store(true)
				}
				return nil
			})
		}
		pause := time.Second
		if watchClosely.Load() {
			pause = probeInterval
		}
		// A server that stays full of other data must not be scanned all the time.
		pause = max(pause, min(4*time.Since(began), 10*time.Second))
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// makeRoom drops results until the server has room, or a whole scan finds none.
// It finds them by their keys' names, so it needs no help from whoever stored them.
func (s *Store) makeRoom(ctx context.Context, node *redis.Client, m memoryUse) {
	var cursor uint64
	for progress := false; ctx.Err() == nil && m.over(dropResultsUntil) > 0; m = s.readMemory(ctx, node) {
		var holders []resultHolder
		holders, cursor = s.sampleResults(ctx, node, cursor)
		progress = s.halveResults(ctx, holders, m.over(dropResultsUntil)) || progress
		if cursor == 0 {
			if !progress {
				break
			}
			progress = false
		}
	}
	s.memoryWarnings.Do(func() {
		s.log.Warn("the store is near its memory limit, so results are being dropped and their retries get already_done; give Redis more maxmemory",
			"used", m.used, "limit", m.limit)
	})
}

// A resultHolder is one actor's results on one endpoint.
type resultHolder struct {
	keys  []string
	bytes int64
}

func totalBytes(holders []resultHolder) (total int64) {
	for _, h := range holders {
		total += h.bytes
	}
	return total
}

// sampleResults goes on with a scan. The next cursor is 0 at its end, and after an error.
func (s *Store) sampleResults(ctx context.Context, node *redis.Client, cursor uint64) (holders []resultHolder, next uint64) {
	for {
		err := s.withTimeout(ctx, func(ctx context.Context) (err error) {
			var names []string
			names, cursor, err = node.Scan(ctx, cursor, recordsPattern+"results", scanCount).Result()
			if err != nil {
				return err
			}
			sizes, pipeline := make([]*redis.StringCmd, len(names)), node.Pipeline()
			for i, name := range names {
				sizes[i] = pipeline.HGet(ctx, name, "bytes")
			}
			_, _ = pipeline.Exec(ctx) // a size that cannot be read counts as 0
			for i, name := range names {
				if bytes, _ := sizes[i].Int64(); bytes > 0 {
					holders = append(holders, resultHolder{recordKeys(strings.TrimSuffix(name, "results")), bytes})
				}
			}
			return nil
		})
		if err != nil || ctx.Err() != nil {
			return holders, 0
		}
		if cursor == 0 || len(holders) >= sampleSize {
			return holders, cursor
		}
	}
}

// halveResults drops the older half of the results of those who hold the most, until
// enough bytes are freed. It reports whether it dropped any. Replicas that do this at
// once choose the same holders and sizes, so together they drop no more than one does.
func (s *Store) halveResults(ctx context.Context, holders []resultHolder, needed int64) (dropped bool) {
	slices.SortStableFunc(holders, func(a, b resultHolder) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, h := range holders {
		// One that holds much less waits for a later round, in which it may be spared.
		if needed <= 0 || h.bytes < holders[0].bytes/2 || ctx.Err() != nil {
			break
		}
		excess := min(needed, h.bytes-h.bytes/2)
		var reply []int64
		err := s.withTimeout(ctx, func(ctx context.Context) (err error) {
			reply, err = trimScript.Run(ctx, s.client, h.keys, h.bytes-excess).Int64Slice()
			return err
		})
		if err != nil {
			break
		}
		s.metrics.resultsDropped.Add(float64(reply[0]))
		dropped = dropped || reply[0] > 0
		needed -= max(excess, reply[1])
	}
	return dropped
}
