package store

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	sessionLifetime = 30 * time.Minute // from its last use
	// sessionsPerKey keeps one caller from filling Redis. Past it the oldest
	// session ends, which a client that still sends its key never notices.
	sessionsPerKey = 8
)

// ErrNoSession means that a session has ended, or never was.
var ErrNoSession = errors.New("no such session")

// A session is one Redis key, named by the digest of its id, that holds the
// caller's API key sealed under that id.
func (s *Space) sessionKey(id string) string { return s.prefix + "session:" + digest(id) }

// NewSession starts a session that stands for apiKey.
func (s *Space) NewSession(apiKey string) (id string, _ error) {
	id = newToken()
	return id, s.do(opSession, func(ctx context.Context) error {
		if err := s.client.Set(ctx, s.sessionKey(id), seal([]byte(apiKey), id), sessionLifetime).Err(); err != nil {
			return err
		}
		s.countSession("started")
		index := s.prefix + "sessions:" + digest(apiKey)
		oldest, err := indexSession.Run(ctx, s.client, []string{index}, s.sessionKey(id), sessionsPerKey, sessionLifetime.Milliseconds()).Text()
		if oldest == "" {
			return err
		}
		return s.client.Del(ctx, oldest).Err() // outside the script: in a cluster it lives on another node
	})
}

var indexSession = redis.NewScript(`
redis.call('LREM', KEYS[1], 0, ARGV[1])
local length = redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return length > tonumber(ARGV[2]) and redis.call('RPOP', KEYS[1]) or ''`)

// SharedSession returns the same session for apiKey for as long as it lives.
// It is for callers that never initialize and may never send the id back.
func (s *Space) SharedSession(apiKey string) (id string, err error) {
	err = s.do(opSession, func(ctx context.Context) error {
		pointer := s.prefix + "shared-session:" + digest(apiKey)
		current, err := s.client.GetEx(ctx, pointer, sessionLifetime).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		if known, ok := unseal(current, apiKey); ok {
			if alive, err := s.client.Expire(ctx, s.sessionKey(string(known)), sessionLifetime).Result(); alive || err != nil {
				id = string(known)
				return err
			}
		}

		// The session exists before the pointer does, so that whoever reads the
		// pointer finds it alive. Of several first calls at once, one wins.
		id = newToken()
		if err := s.client.Set(ctx, s.sessionKey(id), seal([]byte(apiKey), id), sessionLifetime).Err(); err != nil {
			return err
		}
		sealed, err := swap.Run(ctx, s.client, []string{pointer}, current, seal([]byte(id), apiKey), sessionLifetime.Milliseconds()).Text()
		if winner, ok := unseal(sealed, apiKey); ok && string(winner) != id {
			err = s.client.Del(ctx, s.sessionKey(id)).Err()
			id = string(winner)
		} else if err == nil {
			s.countSession("started")
		}
		return err
	})
	return id, err
}

// swap sets a key if it still holds what was read, and returns what it holds now.
var swap = redis.NewScript(`
local current = redis.call('GET', KEYS[1])
if current and current ~= ARGV[1] then return current end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return ARGV[2]`)

// Session returns the API key that a session stands for, and renews the session.
func (s *Space) Session(id string) (apiKey string, _ error) {
	var stored string
	err := s.do(opSession, func(ctx context.Context) (err error) {
		stored, err = s.client.GetEx(ctx, s.sessionKey(id), sessionLifetime).Result()
		return err
	})
	if err != nil && !errors.Is(err, redis.Nil) {
		return "", err
	}
	key, ok := unseal(stored, id)
	if !ok {
		s.countSession("missing")
		return "", ErrNoSession
	}
	s.countSession("resumed")
	return string(key), nil
}

// EndSession ends a session, if it exists.
func (s *Space) EndSession(id string) error {
	return s.do(opSession, func(ctx context.Context) error {
		ended, err := s.client.Del(ctx, s.sessionKey(id)).Result()
		if ended > 0 {
			s.countSession("ended")
		}
		return err
	})
}
