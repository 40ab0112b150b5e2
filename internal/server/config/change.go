package config

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"time"
)

// files are the digests of what a load read, by name. A file that could not be
// read is there too, since its return is a change.
type files map[string][sha256.Size]byte

func (f files) read(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	f[name] = sha256.Sum256(data)
	if err != nil {
		return nil, fmt.Errorf("%w: check the path", err)
	}
	return data, nil
}

func (f files) reread() files {
	now := files{}
	for name := range f {
		_, _ = now.read(name)
	}
	return now
}

// version is the same on every host that has the same contents, wherever they lie.
func (f files) version() string {
	digests := slices.SortedFunc(maps.Values(f), func(a, b [sha256.Size]byte) int { return slices.Compare(a[:], b[:]) })
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, digests)))
}

// Changes loads the config again whenever one of its files has changed, until ctx ends.
//
// It compares contents, which works alike for editors, network disks and the
// links of a ConfigMap. A change counts once it has stood for an interval,
// because a file that is half written can be valid and lack a rule.
func (c *Config) Changes(ctx context.Context, interval time.Duration) iter.Seq2[*Config, error] {
	return func(yield func(*Config, error) bool) {
		loaded, seen := c.files, c.files
		for tick := time.Tick(interval); c.file != ""; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			before := seen
			if seen = seen.reread(); maps.Equal(seen, loaded) || !maps.Equal(seen, before) {
				continue
			}
			read := files{}
			next, err := read.load(c.file)
			if !maps.Equal(read, seen) { // it changed just now, or names a new file
				seen = read
				continue
			}
			if loaded = read; !yield(next, err) {
				return
			}
		}
	}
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
