package store

import (
	"context"
	"runtime"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A lane sends the scripts of concurrent calls to one server together. Most of
// a script's cost, here and in Redis, is the round trip and the write to disk.
//
// Nothing waits for a batch to fill. One batch is out at a time, and whatever
// arrives meanwhile is the next, sent by its first caller within that caller's
// time limit. That limit is the earliest, so no caller waits past its own.
type lane struct {
	mu      sync.Mutex
	sending bool
	crowded bool // the last batch had company
	waiting []*job
}

type job struct {
	script *redis.Script
	keys   []string
	args   []any
	cmd    *redis.Cmd
	// wake is closed when cmd is set, or when it is this job's turn to send.
	wake chan struct{}
}

// run is [redis.Script.Run], in a batch.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	// Each node of a cluster has its lane, so that a dead one holds up no other.
	node, _ := s.master(ctx, keys[0]) // if none is known, sending will say why
	l, _ := s.lanes.LoadOrStore(node, &lane{})
	j := &job{script: script, keys: keys, args: args, wake: make(chan struct{})}
	if batch := l.(*lane).join(j); batch != nil {
		s.send(ctx, batch)
		l.(*lane).finish(batch)
	}
	if err := j.cmd.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		return script.Eval(ctx, s.client, keys, args...)
	}
	return j.cmd
}

// join returns a batch for the caller to send, or nil once another has sent the job.
func (l *lane) join(j *job) (batch []*job) {
	l.mu.Lock()
	l.waiting = append(l.waiting, j)
	follows, crowded := l.sending, l.crowded
	l.sending = true
	l.mu.Unlock()
	if follows {
		if <-j.wake; j.cmd != nil {
			return nil
		}
	}
	if follows || crowded {
		runtime.Gosched() // calls that are ready to run may join
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	batch, l.waiting, l.crowded = l.waiting, nil, len(l.waiting) > 1
	return batch
}

func (l *lane) finish(batch []*job) {
	for _, j := range batch[1:] {
		close(j.wake)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sending = len(l.waiting) > 0; l.sending {
		close(l.waiting[0].wake)
	}
}

func (s *Store) send(ctx context.Context, batch []*job) {
	pipeline := s.client.Pipeline()
	for _, j := range batch {
		j.cmd = j.script.EvalSha(ctx, pipeline, j.keys, j.args...)
	}
	_, _ = pipeline.Exec(ctx) // each command has its own error
}
