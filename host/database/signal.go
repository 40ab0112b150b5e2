package database

import (
	"context"
	"sync"
	"time"
)

// recheckInterval bounds the wait for a change whose signal was lost, such as one that a command made to an SQLite file.
var recheckInterval = 2 * time.Second

// Notify wakes whoever awaits a topic, on any replica, once the transaction has committed.
func (s Session) Notify(topic string) { s.topics = append(s.topics, topic) }

// Subscribe returns a channel that receives after each [Session.Notify] of a topic. Signals can be merged, spurious or lost.
func (db *DB) Subscribe(topic string) (_ <-chan struct{}, stop func()) {
	defer db.engine.listen(&db.signals)
	return db.signals.subscribe(topic)
}

// Await calls ready at once, and again after each [Session.Notify] of a topic. It returns when ready reports
// true or fails, when the timeout has passed, or when the context has ended. Only ready's failure is an error.
// It holds no connection meanwhile.
func (db *DB) Await(ctx context.Context, topic string, timeout time.Duration, ready func() (bool, error)) error {
	woken, stop := db.Subscribe(topic)
	defer stop()
	for deadline := time.Now().Add(timeout); ; {
		if done, err := ready(); done || err != nil || !time.Now().Before(deadline) {
			return err
		}
		select {
		case <-woken:
		case <-time.After(min(recheckInterval, time.Until(deadline))):
		case <-ctx.Done():
			return nil
		}
	}
}

// signals are the waits of this process.
type signals struct {
	mu      sync.Mutex
	byTopic map[string]map[chan struct{}]bool
}

func (s *signals) subscribe(topic string) (_ <-chan struct{}, stop func()) {
	woken := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTopic[topic] == nil {
		s.byTopic[topic] = map[chan struct{}]bool{}
	}
	s.byTopic[topic][woken] = true
	return woken, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.byTopic[topic], woken); len(s.byTopic[topic]) == 0 {
			delete(s.byTopic, topic)
		}
	}
}

func (s *signals) wake(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wakeEach(s.byTopic[topic])
}

func (s *signals) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, waits := range s.byTopic {
		wakeEach(waits)
	}
}

func wakeEach(waits map[chan struct{}]bool) {
	for woken := range waits {
		select {
		case woken <- struct{}{}:
		default: // it has yet to see the last signal
		}
	}
}
