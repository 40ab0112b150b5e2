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
// arrives meanwhile is the next. It has the time limit of its last caller, and
// the others leave at their own: with the first one's, a slow server would fail them all.
type lane struct {
	mu      sync.Mutex
	sending bool
	crowded bool // the last batch had company
	waiting []*job
}

type job struct {
	ctx    context.Context
	script *redis.Script
	keys   []string
	args   []any
	cmd    *redis.Cmd
	done   chan struct{} // closed once cmd has its answer
}

// run is [redis.Script.Run], in a batch.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	// Each node of a cluster has its lane, so that a dead one holds up no other.
	node, _ := s.master(ctx, keys[0]) // if none is known, sending will say why
	known, _ := s.lanes.LoadOrStore(node, &lane{})
	l, j := known.(*lane), &job{ctx: ctx, script: script, keys: keys, args: args, done: make(chan struct{})}
	if l.join(j) {
		if s.send(l.take()); l.more() {
			go s.drain(l)
		}
	} else {
		select {
		case <-j.done:
		case <-ctx.Done():
			return redis.NewCmdResult(nil, ctx.Err())
		}
	}
	if err := j.cmd.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		return script.Eval(ctx, s.client, keys, args...)
	}
	return j.cmd
}

// join reports whether the lane was idle, and so is the caller's to send.
func (l *lane) join(j *job) (idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	idle, l.sending, l.waiting = !l.sending, true, append(l.waiting, j)
	return idle
}

// take is for the sender, who alone uses crowded.
func (l *lane) take() (batch []*job) {
	if l.crowded {
		runtime.Gosched() // calls that are ready to run may join
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	batch, l.waiting, l.crowded = l.waiting, nil, len(l.waiting) > 1
	return batch
}

// more reports whether the sender must go on. If not, the lane is idle.
func (l *lane) more() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sending = len(l.waiting) > 0; l.sending {
		l.crowded = true
	}
	return l.sending
}

func (s *Store) drain(l *lane) {
	for more := true; more; more = l.more() {
		s.send(l.take())
	}
}

func (s *Store) send(batch []*job) {
	ctx, pipeline := batch[len(batch)-1].ctx, s.client.Pipeline()
	for _, j := range batch {
		j.cmd = j.script.EvalSha(ctx, pipeline, j.keys, j.args...)
	}
	_, _ = pipeline.Exec(ctx) // each command has its own error
	for _, j := range batch {
		close(j.done)
	}
}
