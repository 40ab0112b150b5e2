package module

import "sync"

// A mailbox holds work for a stream's worker. It is all that a filter shares among threads.
type mailbox struct {
	mu     sync.Mutex
	stream Stream // nil once Envoy has destroyed it
	work   []func()
	// noticed is set while the worker is in the filter, or has been woken.
	noticed bool
}

// post drops work that comes after the end of the stream.
func (m *mailbox) post(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stream == nil {
		return
	}
	m.work = append(m.work, work)
	if !m.noticed {
		m.noticed = true
		m.stream.Wake()
	}
}

// enter says that the worker will call next until that returns nil.
func (m *mailbox) enter() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noticed = true
}

func (m *mailbox) next() (work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.work) == 0 {
		m.noticed = false
		return nil
	}
	work, m.work[0] = m.work[0], nil // it may hold a large body
	m.work = m.work[1:]
	return work
}

func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stream, m.work = nil, nil
}
