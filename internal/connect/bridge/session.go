package bridge

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore/client"
)

// A session is the result of a legacy handshake. A host on stdio cannot know that
// a session has expired, so the bridge repeats the handshake for it.
type session struct {
	agreed atomic.Pointer[client.Session]

	mu         sync.Mutex     // held during a renewal
	initialize jsontext.Value // the host's request
}

func (s *session) current() client.Session {
	if agreed := s.agreed.Load(); agreed != nil {
		return *agreed
	}
	return client.Session{}
}

func (s *session) begin(initialize jsontext.Value, agreed client.Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.initialize = initialize
	s.agreed.Store(&agreed)
}

// renew replaces an expired session, and reports whether that succeeded.
func (s *session) renew(ctx context.Context, c *client.Client, expired client.Session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current() != expired {
		return true // Another call has renewed it.
	}
	r, err := c.Post(ctx, s.initialize, nil, nil)
	if err != nil || c.Failure(r) != nil {
		return false
	}
	agreed := client.SessionOf(r)
	if _, err := c.Post(ctx, []byte(client.Initialized), agreed.Headers(nil, nil), nil); err != nil {
		return false
	}
	s.agreed.Store(&agreed)
	return true
}
