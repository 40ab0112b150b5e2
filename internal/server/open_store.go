package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/gate/store"
	"mcpgate/internal/server/config"
)

// OpenStore opens the store of the gateway that o describes. Another process can
// call it too, with the same Config, Redis and StateDir, and no registerer.
func (o Options) OpenStore(ctx context.Context, registerer prometheus.Registerer) (*store.Store, error) {
	secrets, err := store.ParseSecrets(o.ResultSecret)
	if err != nil {
		return nil, fmt.Errorf("--result-secret: %w", err)
	}
	options := store.Options{
		Address: o.Redis, StateDir: o.StateDir, Replicas: o.RedisReplicas, Timeout: o.RedisTimeout,
		Secrets: secrets, Log: o.Log, Registerer: registerer,
	}
	if store.IsEmbedded(o.Redis) {
		options.Owner = storeOwner(o.Config)
		return store.Open(ctx, options)
	}
	s, err := store.Open(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%w; correct --redis", err)
	}
	return s, nil
}

// HasEmbeddedStore reports whether the gateway that o describes has made its embedded store.
func (o Options) HasEmbeddedStore() bool { return storeOwner(o.Config).HasStore(o.StateDir) }

// relinkStore keeps the embedded store findable by the endpoints of a reloaded config.
func (o Options) relinkStore(cfg *config.Config) {
	if store.IsEmbedded(o.Redis) && o.StateDir != "" {
		storeOwner(cfg).Relink(o.StateDir)
	}
}

func storeOwner(cfg *config.Config) store.Owner {
	owner := store.Owner{ConfigFile: cfg.AbsolutePath()}
	for _, e := range cfg.Endpoints {
		for _, source := range e.Sources {
			owner.Endpoints = append(owner.Endpoints, e.Path+" "+destination(source))
		}
	}
	return owner
}

// destination leaves out a command's folder, which moves with the config.
func destination(s config.Source) string {
	switch {
	case s.Upstream.Notary:
		return "notary" // Its address differs from run to run.
	case s.Upstream.URL == nil:
		return strings.Join(s.MCP.Program(), " ")
	}
	return s.Upstream.URL.String()
}
