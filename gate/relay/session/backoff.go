package session

import (
	"errors"
	"fmt"
	"maps"
	"time"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// After a crash, a call waits out a backoff of up to this long. Otherwise it fails at once.
	maxBackoffWait = 2 * time.Second
	// A process that has run for this long has its earlier failures forgotten.
	healthyAfter = 30 * time.Second
	// So has an owner whose backoff ended this long ago. It outlasts a handshake that hangs.
	backoffMemory = 2 * handshakeTimeout
)

var errKeepsExiting = errors.New("the process keeps exiting")

// backoffs spaces out the restarts of each owner's process. The first is immediate.
type backoffs map[string]backoff

type backoff struct {
	until time.Time
	next  time.Duration
	cause error
}

// record notes that an owner's process failed, after running for uptime.
func (b backoffs) record(owner string, cause error, uptime time.Duration, now time.Time) {
	maps.DeleteFunc(b, func(_ string, old backoff) bool { return now.Sub(old.until) > backoffMemory })
	if uptime >= healthyAfter {
		delete(b, owner)
	}
	delay := b[owner].next
	b[owner] = backoff{until: now.Add(delay), next: min(max(2*delay, firstBackoff), maxBackoff), cause: cause}
}

// delay returns how long to wait before starting an owner's process, or an error if that is too long.
func (b backoffs) delay(owner string, now time.Time) (time.Duration, error) {
	delay, cause := max(b[owner].until.Sub(now), 0), b[owner].cause
	if delay > maxBackoffWait || delay > 0 && !errors.Is(cause, errKeepsExiting) {
		return 0, fmt.Errorf("%w; the next start is within %v", cause, delay.Truncate(time.Second)+time.Second)
	}
	return delay, nil
}
