package store

import (
	"context"
	"crypto/rand"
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
// caller's credential, sealed under that id.
func (n *Namespace) sessionKey(id string) string { return n.prefix + "session:" + digest(id) }

// NewSession starts a session that stands for credential.
func (n *Namespace) NewSession(ctx context.Context, credential string) (id string, _ error) {
	id = rand.Text()
	return id, n.do(ctx, opSession, func(ctx context.Context) error {
		if err := n.putSession(ctx, id, credential); err != nil {
			return err
		}
		n.countSession("started")
		index := n.prefix + "sessions:" + digest(credential)
		oldest, err := indexSession.Run(ctx, n.client, []string{index}, n.sessionKey(id), sessionsPerKey, sessionLifetime.Milliseconds()).Text()
		if oldest == "" {
			return err
		}
		return n.client.Del(ctx, oldest).Err() // outside the script: in a cluster it lives on another node
	})
}

// indexSession adds a session to its credential's list, and returns the one that no longer fits.
var indexSession = redis.NewScript(`
redis.call('LREM', KEYS[1], 0, ARGV[1])
local length = redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return length > tonumber(ARGV[2]) and redis.call('RPOP', KEYS[1]) or ''`)

// SharedSession returns the same session for credential for as long as it lives.
// It is for callers that never initialize and may never send the id back.
func (n *Namespace) SharedSession(ctx context.Context, credential string) (id string, err error) {
	err = n.do(ctx, opSession, func(ctx context.Context) error {
		pointer := n.prefix + "shared-session:" + digest(credential)
		current, err := n.getAndRenew(ctx, pointer)
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		if known, ok := unseal(current, credential); ok {
			if alive, err := n.client.Expire(ctx, n.sessionKey(string(known)), sessionLifetime).Result(); alive || err != nil {
				id = string(known)
				return err
			}
		}

		// The session exists before the pointer does, so that whoever reads the
		// pointer finds it alive. Of several first calls at once, one wins.
		id = rand.Text()
		if err := n.putSession(ctx, id, credential); err != nil {
			return err
		}
		sealed, err := compareAndSet.Run(ctx, n.client, []string{pointer}, current, seal([]byte(id), credential), sessionLifetime.Milliseconds()).Text()
		if winner, ok := unseal(sealed, credential); ok && string(winner) != id {
			err = n.client.Del(ctx, n.sessionKey(id)).Err()
			id = string(winner)
		} else if err == nil {
			n.countSession("started")
		}
		return err
	})
	return id, err
}

// compareAndSet sets a key if it still holds what was read, and returns what it holds now.
var compareAndSet = redis.NewScript(`
local current = redis.call('GET', KEYS[1])
if current and current ~= ARGV[1] then return current end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return ARGV[2]`)

// Session returns the credential that a session stands for, and renews the session.
func (n *Namespace) Session(ctx context.Context, id string) (credential string, _ error) {
	var stored string
	err := n.do(ctx, opSession, func(ctx context.Context) (err error) {
		stored, err = n.getAndRenew(ctx, n.sessionKey(id))
		return err
	})
	if err != nil && !errors.Is(err, redis.Nil) {
		return "", err
	}
	key, ok := unseal(stored, id)
	if !ok {
		n.countSession("missing")
		return "", ErrNoSession
	}
	n.countSession("resumed")
	return string(key), nil
}

// getAndRenew does the job of GETEX, which Redis 6.0 lacks.
func (n *Namespace) getAndRenew(ctx context.Context, key string) (string, error) {
	return n.runScript(ctx, getAndRenewScript, []string{key}, sessionLifetime.Milliseconds()).Text()
}

var getAndRenewScript = redis.NewScript(`
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return redis.call('GET', KEYS[1])`)

// EndSession ends a session, if it exists.
func (n *Namespace) EndSession(ctx context.Context, id string) error {
	return n.do(ctx, opSession, func(ctx context.Context) error {
		ended, err := n.client.Del(ctx, n.sessionKey(id)).Result()
		if ended > 0 {
			n.countSession("ended")
		}
		return err
	})
}

func (n *Namespace) putSession(ctx context.Context, id, credential string) error {
	return n.client.Set(ctx, n.sessionKey(id), seal([]byte(credential), id), sessionLifetime).Err()
}

func (n *Namespace) countSession(event string) {
	n.metrics.sessions.WithLabelValues(n.endpoint, event).Inc()
}
