// Package npm finds and downloads what npm install would, without running npm
// or any of a package's code.
//
// Errors from a Registry are safe to show to whoever named the package.
package npm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"mcpgate/notary/fetch"
)

const (
	// npmVersion is the release of npm that this package follows.
	npmVersion = "11.19.1"

	acceptAbbreviated = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8"
	acceptFull        = "application/json"

	maxDocumentBytes = 128 << 20
	cacheBytes       = 64 << 20
	cacheLifetime    = time.Minute
)

// Registry reads from an npm registry, and from those of scopes that have their
// own. It is safe for concurrent use.
type Registry struct {
	// RetryWaits are the pauses before each retry of a request that failed for a passing reason.
	RetryWaits []time.Duration

	main    source
	scopes  map[string]source
	cache   *otter.Cache[string, packument]
	loading singleflight.Group
}

// NewRegistry returns a client for the registry at rawURL. scopes maps a scope,
// such as @corp, to the URL of the only registry that is asked for its packages.
func NewRegistry(rawURL string, scopes map[string]string, guarded *fetch.Client) (_ *Registry, err error) {
	r := &Registry{
		RetryWaits: fetch.RetryWaits(),
		scopes:     map[string]source{},
		cache: otter.Must(&otter.Options[string, packument]{
			MaximumWeight:    cacheBytes,
			Weigher:          weigh,
			ExpiryCalculator: otter.ExpiryWriting[string, packument](cacheLifetime),
		}),
	}
	r.main, err = newSource(rawURL, guarded)
	if err != nil {
		return nil, err
	}
	for scope, rawURL := range scopes {
		r.scopes[scope], err = newSource(rawURL, guarded)
		if err != nil {
			return nil, fmt.Errorf("npm's setting %s:registry: %w", scope, err)
		}
	}
	return r, nil
}

func (r *Registry) sourceOf(name string) source {
	scope, _, _ := strings.Cut(name, "/")
	return cmp.Or(r.scopes[scope], r.main)
}

// Resolve returns the release that npm install would choose for spec under the
// given version of Node, or under any if that is empty. It may use cached
// metadata that is up to a minute old.
func (r *Registry) Resolve(ctx context.Context, spec, nodeVersion string) (Release, error) {
	s, err := parseArgument(spec)
	if err != nil {
		return Release{}, err
	}
	return r.resolve(ctx, s, nodeVersion)
}

func (r *Registry) resolve(ctx context.Context, s spec, nodeVersion string) (Release, error) {
	brief, err := r.pick(ctx, s, nodeVersion)
	if err != nil {
		return Release{}, err
	}
	// The abbreviated list has no scripts, so request this version in full.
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
	switch {
	case errors.Is(err, fetch.StatusError(http.StatusNotFound)) && !errors.Is(err, fetch.ErrConcealed): // with a login, npm might find it
		return Release{}, absentError{fmt.Errorf("the registry has no package named %s", s.name)}
	case err != nil:
		return Release{}, describe(s.name, err)
	}
	return versions.pick(s, nodeVersion)
}

// An absentError means that npm, too, would find nothing to install.
type absentError struct{ error }

func (r *Registry) cached(ctx context.Context, key string, read func(context.Context) (packument, error)) (packument, error) {
	return fetch.Retry(ctx, r.RetryWaits, func() (packument, error) { return r.readOnce(ctx, key, read) })
}

// readOnce shares one read among concurrent callers with the same key. The read outlives a caller
// that gives up, so that the others do not fail with it.
func (r *Registry) readOnce(ctx context.Context, key string, read func(context.Context) (packument, error)) (packument, error) {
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
	body, err := r.sourceOf(name).document(ctx, name, "", accept)
	if err != nil {
		return packument{}, err
	}
	var p packument
	if json.Unmarshal(body, &p, likeJavaScript) != nil {
		return packument{}, errors.New("the response is not npm metadata")
	}
	return p, nil
}

// readVersion returns a packument of that one version. Not every registry
// serves versions singly; the full list, which is far larger, has them too.
func (r *Registry) readVersion(ctx context.Context, name, version string) (packument, error) {
	body, err := r.sourceOf(name).document(ctx, name, "/"+url.PathEscape(version), acceptFull)
	if err != nil || lenient[object](body)["dist"] == nil {
		all, err := r.readPackument(ctx, name, acceptFull)
		if err != nil {
			return packument{}, err
		}
		body = all.Versions[version]
	}
	return packument{Versions: object{version: body}}, nil
}

func describe(name string, err error) error {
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

// A source is one registry's server.
type source struct {
	base   string // ends in a slash, and has no login
	client *fetch.Client
}

func newSource(rawURL string, guarded *fetch.Client) (source, error) {
	client, u, err := guarded.ForRegistry(rawURL)
	if err != nil {
		return source{}, err
	}
	return source{strings.TrimRight(u.String(), "/") + "/", client}, nil
}

// document reads a package's metadata, or what is at subpath below it.
func (s source) document(ctx context.Context, name, subpath, accept string) ([]byte, error) {
	document, err := s.client.Document(ctx, s.base+strings.Replace(name, "/", "%2f", 1)+subpath, accept, maxDocumentBytes)
	return document.Body, err
}
