package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"
)

// registryKey holds the [registry], as JSON. The 1 is the format's version.
const registryKey = "mcpgate:endpoints1"

// registerInterval is how soon the replicas agree again after Redis has lost the registry.
const registerInterval = time.Second

// An Endpoint is what the store knows of one.
type Endpoint struct {
	Name string
	// Identity differs between the endpoints of a config, and is not changed by a
	// rename. Only its digest is stored.
	Identity string
}

// A Namespace is one endpoint's part of the store.
type Namespace struct {
	*Store
	// prefix starts the keys of its sessions and limits, which go by its name.
	endpoint, prefix string
	identity         string
	// space is the name under which its idempotency records are. It is nil until it is registered.
	space atomic.Pointer[string]
}

func keyPrefix(name string) string { return "mcpgate:" + name + ":" }

// Namespace returns the part of the store that goes by a name, whatever endpoint
// has it. An endpoint that makes claims gets its own from [Store.Namespaces].
func (s *Store) Namespace(name string) *Namespace {
	n := &Namespace{Store: s, endpoint: name, prefix: keyPrefix(name)}
	n.space.Store(&name)
	return n
}

// registration is this replica's progress in entering its endpoints in the registry.
type registration struct {
	lock    chan struct{} // a mutex that a claim can stop waiting for
	current []*Namespace
	// pending are the configs that Redis has not yet seen, oldest first. Each of
	// them counts, because a rename shows only against the config before it.
	pending [][]*Namespace
}

// Namespaces returns a namespace for each endpoint of a config, in which it finds
// its idempotency records even after a rename. If Redis is away, claims fail until it is back.
func (s *Store) Namespaces(ctx context.Context, endpoints ...Endpoint) []*Namespace {
	r := &s.registration
	r.lock <- struct{}{}
	var config []*Namespace
	for _, e := range endpoints {
		n := &Namespace{Store: s, endpoint: e.Name, prefix: keyPrefix(e.Name), identity: digest(e.Identity)}
		if i := slices.IndexFunc(r.current, func(old *Namespace) bool { return old.endpoint == n.endpoint && old.identity == n.identity }); i >= 0 {
			n = r.current[i]
		}
		config = append(config, n)
	}
	if !slices.Equal(config, r.current) {
		r.current, r.pending = config, append(r.pending, config)
	}
	<-r.lock
	s.keepRegistered(ctx)
	return config
}

// keepRegistered reports no failure: it runs again soon, and so does any claim that needs it.
func (s *Store) keepRegistered(ctx context.Context) {
	if s.Up() {
		_ = s.withTimeout(ctx, s.register)
	}
}

// recordsPrefix starts the keys of the endpoint's idempotency records.
func (n *Namespace) recordsPrefix(ctx context.Context) (string, error) {
	if n.space.Load() == nil {
		if err := n.do(ctx, opClaim, n.register); n.space.Load() == nil {
			return "", err
		}
	}
	return keyPrefix(*n.space.Load()), nil
}

// register brings the registry and this replica's namespaces into agreement.
func (s *Store) register(ctx context.Context) error {
	r := &s.registration
	select {
	case r.lock <- struct{}{}:
		defer func() { <-r.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	configs := r.pending
	if len(configs) == 0 {
		configs = [][]*Namespace{r.current}
	}
	spaces := map[*Namespace]string{}
	if len(r.current)+len(r.pending) > 0 {
		err := s.updateRegistry(ctx, func(reg registry) {
			for _, config := range configs {
				for i, space := range reg.assign(config, time.Now()) {
					spaces[config[i]] = space
				}
			}
		})
		if err != nil {
			return err
		}
	}
	for n, space := range spaces {
		n.space.Store(&space)
	}
	r.pending = nil
	return nil
}

// updateRegistry applies a change, and again if another replica has changed the registry meanwhile.
func (s *Store) updateRegistry(ctx context.Context, change func(registry)) error {
	for {
		reg, before, err := s.readRegistry(ctx)
		if err != nil {
			return err
		}
		change(reg)
		after, err := json.Marshal(reg, json.Deterministic(true))
		if err != nil || string(after) == before {
			return err
		}
		stored, err := compareAndSet.Run(ctx, s.client, []string{registryKey}, before, after, registryLifetime.Milliseconds()).Text()
		if err != nil || stored == string(after) {
			return err
		}
	}
}

func (s *Store) readRegistry(ctx context.Context) (reg registry, stored string, err error) {
	reg = registry{}
	stored, err = s.client.Get(ctx, registryKey).Result()
	if errors.Is(err, redis.Nil) {
		return reg, "", nil
	}
	if err != nil {
		return nil, "", err
	}
	if err := json.Unmarshal([]byte(stored), &reg); err != nil {
		return nil, "", fmt.Errorf("the Redis key %s: %w", registryKey, err)
	}
	return reg, stored, nil
}
