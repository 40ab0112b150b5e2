package store

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base32"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed resolve.lua
	resolveSource string
	resolveScript = redis.NewScript(clockSource + recordsSource + resolveSource)
)

// An UnknownWrite is a write that may have run, and whose attempts have all ended.
type UnknownWrite struct {
	// ID is the request id, or stands in for one that was not recorded.
	ID       string
	Endpoint string
	// Origin has only a Time in a record of the first release: that of its last change.
	Origin

	keys        []string
	key, record string
}

// openRecord matches a record whose outcome is open, and captures its origin and deadline.
var openRecord = regexp.MustCompile(`^1 (?:unknown|first|again) \S+ [^ ,]*,?[^ ,]*,?(\S*) (\d+)$`)

// UnknownWrites lists the writes of every endpoint whose outcome is unknown, oldest first.
func (s *Store) UnknownWrites(ctx context.Context) ([]UnknownWrite, error) {
	spaces, _, err := s.readRegistry(ctx)
	if err != nil {
		return nil, err
	}
	var (
		mu     sync.Mutex
		writes []UnknownWrite
	)
	err = s.forEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		now, err := node.Time(ctx).Result()
		if err != nil {
			return err
		}
		names := node.Scan(ctx, 0, recordsPattern+"records", scanCount).Iterator()
		for name := range names.Vals(ctx) {
			found, err := s.unknownWritesIn(ctx, recordKeys(strings.TrimSuffix(name, "records")), spaces, now)
			if err != nil {
				return err
			}
			mu.Lock()
			writes = append(writes, found...)
			mu.Unlock()
		}
		return names.Err()
	})
	slices.SortFunc(writes, func(a, b UnknownWrite) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	// A scan can return an entry twice.
	return slices.CompactFunc(writes, func(a, b UnknownWrite) bool { return a.keys[0] == b.keys[0] && a.key == b.key }), err
}

// unknownWritesIn reads one actor's records.
func (s *Store) unknownWritesIn(ctx context.Context, keys []string, spaces registry, now time.Time) (writes []UnknownWrite, _ error) {
	space := strings.Split(keys[0], ":")[1]
	fields := s.client.HScan(ctx, keys[0], 0, "", scanCount).Iterator()
	for field := range slices.Chunk(slices.Collect(fields.Vals(ctx)), 2) { // names and values alternate
		key, parts := field[0], openRecord.FindStringSubmatch(field[1])
		if parts == nil {
			continue
		}
		if deadline, _ := strconv.ParseInt(parts[2], 10, 64); deadline > now.UnixMilli() {
			continue // still in flight
		}
		score, err := s.client.ZScore(ctx, keys[1], key).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		expires := time.UnixMilli(int64(score))
		if expires.Before(now) {
			continue
		}

		w := UnknownWrite{Endpoint: cmp.Or(spaces[space].Name, space), keys: keys, key: key, record: parts[0]}
		if origin, ok := parseOrigin(parts[1]); ok {
			w.ID, w.Origin = origin.RequestID, origin
		} else {
			sum := derive(keys[0]+key+w.record, "write")
			w.ID, w.Time = "record-"+base32.StdEncoding.EncodeToString(sum[:10]), expires.Add(-s.limits.lifetime)
		}
		writes = append(writes, w)
	}
	return writes, fields.Err()
}

// ErrWriteChanged means that a write was retried, settled or resolved after it was listed.
var ErrWriteChanged = errors.New("the write has changed since it was listed")

// Release records that a write did not run, so its next retry is forwarded.
func (s *Store) Release(ctx context.Context, w UnknownWrite) error { return s.resolve(ctx, w, false) }

// MarkDone records that a write ran, so its retries are told that it is done.
func (s *Store) MarkDone(ctx context.Context, w UnknownWrite) error { return s.resolve(ctx, w, true) }

func (s *Store) resolve(ctx context.Context, w UnknownWrite, ran bool) error {
	resolved, err := resolveScript.Run(ctx, s.client, w.keys, w.key, w.record, ran).Bool()
	if err == nil && !resolved {
		return ErrWriteChanged
	}
	return err
}
