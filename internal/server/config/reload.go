package config

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"mcpgate/internal/filewatch"
)

// Changes loads the config again each time one of its files has changed and
// settled, until ctx ends. The built-in config never changes.
func (c *Config) Changes(ctx context.Context, interval time.Duration) iter.Seq2[*Config, error] {
	if c.file == "" {
		return func(func(*Config, error) bool) {}
	}
	return filewatch.Changes(ctx, interval, c.files, func(files filewatch.Snapshot) (*Config, error) {
		return loadFile(c.file, files)
	})
}

// CheckReload returns an error if c cannot replace the running config without a restart of Envoy.
func (c *Config) CheckReload(running *Config) error {
	for _, e := range c.Endpoints {
		i := slices.IndexFunc(running.Endpoints, func(old Endpoint) bool { return old.Path == e.Path })
		if i < 0 {
			return fmt.Errorf("endpoint %s: Envoy has no route for %s", e.Name, e.Path)
		}
		if e.Auth.SPIFFE != nil && !slices.ContainsFunc(running.Endpoints, func(old Endpoint) bool { return old.Auth.SPIFFE != nil }) {
			return fmt.Errorf("endpoint %s: Envoy must be started with --tls-client-ca to ask for certificates", e.Name)
		}
		old, next := running.Endpoints[i].Upstream, e.Upstream
		if old.URL.Scheme != next.URL.Scheme || old.URL.Host != next.URL.Host || old.Notary != next.Notary {
			return fmt.Errorf("endpoint %s: Envoy sends %s to %s://%s", e.Name, e.Path, old.URL.Scheme, old.URL.Host)
		}
		if old.CAFile != next.CAFile || !old.Roots.Equal(next.Roots) {
			return fmt.Errorf("endpoint %s: Envoy reads the upstream's caFile only when it starts", e.Name)
		}
	}
	return nil
}
