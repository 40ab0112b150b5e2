package logqueue

import (
	"context"
	"io"
	"strings"
	"sync"
	"time"
)

// A cause is why a line was lost.
type cause string

const (
	queueFull   cause = "queue_full"
	writeFailed cause = "write_failed"
)

const (
	// batchBytes is the most that one write carries, unless one entry is longer. A pipe takes
	// that much whole, so the lines of two processes that share one are not mixed.
	batchBytes = 4 << 10
	// auditDelay is how long an audit line waits for others to share its write.
	auditDelay = 10 * time.Millisecond
)

// An entry is one or more whole lines.
type entry struct {
	text string
	kind kind
}

// A queue writes entries to out in order, from a goroutine that runs while any are pending.
type queue struct {
	out     io.Writer
	onLoss  func(k kind, why cause, lines int)
	onWrite func() // called after each write that succeeds

	mu      sync.Mutex
	pending []entry // including those that are being written
	bytes   [kinds]int
	emptied chan struct{} // nil while no goroutine runs

	// These belong to the goroutine.
	buffer  []byte
	midLine bool // a failed write left part of a line
}

func (q *queue) add(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes[e.kind]+len(e.text) > maxPendingBytes[e.kind] {
		q.onLoss(e.kind, queueFull, strings.Count(e.text, "\n"))
		return
	}
	q.pending = append(q.pending, e)
	q.bytes[e.kind] += len(e.text)
	if q.emptied == nil {
		q.emptied = make(chan struct{})
		if e.kind == audit {
			time.AfterFunc(auditDelay, q.writePending)
		} else {
			go q.writePending()
		}
	}
}

func (q *queue) writePending() {
	for batch := q.nextBatch(); batch != nil; batch = q.nextBatch() {
		err := q.write(batch)
		q.remove(batch)
		if err == nil {
			q.onWrite()
		}
	}
}

// nextBatch returns the oldest entries. If there are none, the goroutine must end.
func (q *queue) nextBatch() []entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == 0 {
		close(q.emptied)
		q.pending, q.emptied = nil, nil
		return nil
	}
	n := 1
	for size := len(q.pending[0].text); n < len(q.pending) && size+len(q.pending[n].text) <= batchBytes; n++ {
		size += len(q.pending[n].text)
	}
	return q.pending[:n]
}

func (q *queue) remove(batch []entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range batch {
		q.bytes[e.kind] -= len(e.text)
	}
	clear(q.pending[:len(batch)])
	q.pending = q.pending[len(batch):]
}

// write counts as lost each line that was not written to its end.
func (q *queue) write(batch []entry) error {
	q.buffer = q.buffer[:0]
	if q.midLine { // A disk that fills up cuts a line, and the next must not be joined to it.
		q.buffer = append(q.buffer, '\n')
	}
	start := len(q.buffer)
	for _, e := range batch {
		q.buffer = append(q.buffer, e.text...)
	}
	written, err := q.out.Write(q.buffer)
	if written > 0 {
		q.midLine = err != nil && q.buffer[written-1] != '\n'
	}
	for _, e := range batch {
		if reached := max(written-start, 0); reached < len(e.text) {
			q.onLoss(e.kind, writeFailed, strings.Count(e.text[reached:], "\n"))
		}
		start += len(e.text)
	}
	return err
}

// wait returns once the queue is empty, or ctx has ended.
func (q *queue) wait(ctx context.Context) {
	q.mu.Lock()
	emptied := q.emptied
	q.mu.Unlock()
	if emptied == nil {
		return
	}
	select {
	case <-emptied:
	case <-ctx.Done():
	}
}
