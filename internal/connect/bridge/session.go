package bridge

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore/client"
)

// A session is the older era's handshake. A host on stdio cannot know that one
// has expired, so the bridge repeats it.
type session struct {
	client *client.Client
	agreed atomic.Pointer[client.Session]

	mu         sync.Mutex // held through a renewal
	initialize jsontext.Value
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

// renew reports whether there is a session in place of the expired one.
func (s *session) renew(ctx context.Context, expired client.Session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current() != expired {
		return true // another call was first
	}
	r, err := s.client.Post(ctx, s.initialize, nil, nil)
	if err != nil || s.client.Failure(r) != nil {
		return false
	}
	agreed := client.SessionOf(r)
	if _, err := s.client.Post(ctx, []byte(client.Initialized), agreed.Headers(nil, nil), nil); err != nil {
		return false
	}
	s.agreed.Store(&agreed)
	return true
}
