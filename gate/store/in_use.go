package store

import (
	"context"
	"time"
)

// Enroll tells every replica that apiKey is in use, for the given time.
// It is a hint, so a failure is not reported.
func (s *Space) Enroll(apiKey string, lifetime time.Duration) {
	_ = s.do(opRoster, func(ctx context.Context) error {
		return s.client.Set(ctx, s.rosterKey(apiKey), formatPlain, lifetime).Err()
	})
}

// Enrolled reports whether some replica has enrolled apiKey.
func (s *Space) Enrolled(apiKey string) bool {
	return s.do(opRoster, func(ctx context.Context) error { return s.client.Get(ctx, s.rosterKey(apiKey)).Err() }) == nil
}

func (s *Space) rosterKey(apiKey string) string { return s.prefix + "in-use:" + digest(apiKey) }
