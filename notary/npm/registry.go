// Package npm finds and downloads what npm install would, without running npm
// or any of a package's code, and without the operator's credentials.
//
// Errors from a Registry are fit to show to whoever named the package.
package npm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"mcpgate/notary/fetch"
)

const (
	acceptAbbreviated = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8"
	acceptFull        = "application/json"

	maxDocumentBytes = 128 << 20
	cacheBytes       = 64 << 20
	cacheLifetime    = time.Minute
)

// Registry reads from one npm registry. It is safe for concurrent use.
type Registry struct {
	base      string        // ends in a slash
	own       *fetch.Client // reaches the registry, wherever it is
	elsewhere *fetch.Client
	cache     *otter.Cache[string, packument]
	loading   singleflight.Group
}

// NewRegistry returns a client for the registry at rawURL. The operator chose
// that host and port, so the registry's own requests to it pass the address guard.
func NewRegistry(rawURL string, o fetch.Options) (*Registry, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	switch {
	case err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the registry's URL is not well formed; give one such as https://npm.example.com/")
	case u.User != nil:
		return nil, errors.New("the registry's URL holds credentials, which the notary never sends; give it without them")
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())):
		return nil, errors.New("only a registry on loopback may do without TLS; give an https URL")
	}
	guarded, err := fetch.New(o)
	if err != nil {
		return nil, err
	}
	return &Registry{
		base:      strings.TrimRight(u.String(), "/") + "/",
		own:       guarded.Trusting(u),
		elsewhere: guarded,
		cache: otter.Must(&otter.Options[string, packument]{
			MaximumWeight:    cacheBytes,
			Weigher:          weigh,
			ExpiryCalculator: otter.ExpiryWriting[string, packument](cacheLifetime),
		}),
	}, nil
}

// Resolve returns the release that npm install would choose for spec under the
// given version of Node, or under any if that is empty. It may answer from
// metadata that is up to a minute old.
func (r *Registry) Resolve(ctx context.Context, spec, nodeVersion string) (Release, error) {
	s, err := parseArgument(spec)
	if err != nil {
		return Release{}, err
	}
	brief, err := r.pick(ctx, s, nodeVersion)
	if err != nil {
		return Release{}, err
	}
	// The abbreviated list has no scripts, so ask again for this version in full.
	version := brief.Manifest.Version
	full, err := r.cached(ctx, s.name+"@"+version, func(ctx context.Context) (packument, error) {
		return r.readVersion(ctx, s.name, version)
	})
	if err != nil {
		return Release{}, describe(s.name, err)
	}
	return parseRelease(s.name, version, full.Versions[version])
}

func (r *Registry) pick(ctx context.Context, s spec, nodeVersion string) (Release, error) {
	versions, err := r.cached(ctx, s.name, func(ctx context.Context) (packument, error) {
		return r.readPackument(ctx, s.name, acceptAbbreviated)
	})
	if err != nil {
		return Release{}, describe(s.name, err)
	}
	return versions.pick(s, nodeVersion)
}

// cached shares one read among all who want key. The read outlives a caller
// that gives up, so that the others do not fail with it.
func (r *Registry) cached(ctx context.Context, key string, read func(context.Context) (packument, error)) (packument, error) {
	if p, ok := r.cache.GetIfPresent(key); ok {
		return p, nil
	}
	if err := ctx.Err(); err != nil {
		return packument{}, err
	}
	done := r.loading.DoChan(key, func() (any, error) {
		p, err := read(context.WithoutCancel(ctx))
		if err == nil {
			r.cache.Set(key, p)
		}
		return p, err
	})
	select {
	case result := <-done:
		return result.Val.(packument), result.Err
	case <-ctx.Done():
		return packument{}, ctx.Err()
	}
}

func (r *Registry) readPackument(ctx context.Context, name, accept string) (packument, error) {
	body, err := r.own.Document(ctx, r.packageURL(name), accept, maxDocumentBytes)
	if err != nil {
		return packument{}, err
	}
	var p packument
	if json.Unmarshal(body, &p, likeJavaScript) != nil {
		return packument{}, errors.New("the answer is not npm metadata")
	}
	return p, nil
}

// readVersion returns a packument of that one version. Not every registry
// serves versions singly; the full list, which is far larger, has them too.
func (r *Registry) readVersion(ctx context.Context, name, version string) (packument, error) {
	body, err := r.own.Document(ctx, r.packageURL(name)+"/"+url.PathEscape(version), acceptFull, maxDocumentBytes)
	if err != nil || lenient[object](body)["dist"] == nil {
		all, err := r.readPackument(ctx, name, acceptFull)
		if err != nil {
			return packument{}, err
		}
		body = all.Versions[version]
	}
	return packument{Versions: object{version: body}}, nil
}

func (r *Registry) packageURL(name string) string {
	return r.base + strings.Replace(name, "/", "%2f", 1)
}

func describe(name string, err error) error {
	if errors.Is(err, fetch.StatusError(http.StatusNotFound)) {
		return fmt.Errorf("the registry has no package named %s", name)
	}
	return fmt.Errorf("cannot read %s from the registry: %w", name, err)
}

func weigh(key string, p packument) uint32 {
	const overhead = 128
	size := len(key) + overhead
	for _, members := range []object{p.Tags, p.Versions} {
		for name, raw := range members {
			size += len(name) + len(raw) + overhead
		}
	}
	return uint32(min(size, cacheBytes+1))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
