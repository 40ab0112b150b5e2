package notary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"mcpgate/notary/fetch"
	"mcpgate/notary/npm"
	"mcpgate/notary/pypi"
)

// An access is a way to reach artifacts: with the operator's logins, or without. The two share
// no metadata, no record and no check in progress, so nothing that took a login reaches a stranger.
type access struct {
	anonymous bool
	// onlyPrivate keeps the logins for a package that cannot be had without them.
	onlyPrivate bool

	fetcher  *fetch.Client // for an artifactRef; it never sends a login
	registry *npm.Registry
	index    *pypi.Index
}

// newAccesses returns the access that has the logins, and the one that has none.
func newAccesses(cfg Config) (own, anonymous access, err error) {
	flag := cfg.Keys.flag
	own.fetcher, err = fetch.New(fetch.Options{
		Allow: cfg.Allow, CAFile: cfg.CAFile, Proxy: cfg.Proxy, ProxyResolves: cfg.ProxyResolves,
		UserAgent: "mcpgate-notary/" + cfg.Version, Log: cfg.Log,
	})
	if err != nil {
		return own, anonymous, fmt.Errorf("%w\nCorrect %s, %s or %s", err, flag("allow"), flag("ca"), flag("proxy"))
	}
	for name, file := range map[string]string{"npmrc": cfg.Npmrc, "netrc": cfg.Netrc} {
		if _, err := os.ReadFile(file); file != "" && err != nil {
			return own, anonymous, fmt.Errorf("%w\nCorrect %s", err, flag(name))
		}
	}
	forNpm := npm.Configured(cfg.Npmrc)
	if cfg.Registry != "" {
		forNpm.Registry, forNpm.Scopes = cfg.Registry, nil
	}
	anonymous = access{anonymous: true, fetcher: own.fetcher.Anonymous()}
	for _, a := range []*access{&own, &anonymous} {
		if a.registry, err = npm.NewRegistry(forNpm.Registry, forNpm.Scopes, a.fetcher.With(forNpm.Settings)); err != nil {
			return own, anonymous, fmt.Errorf("%w\nName the npm registry with %s", err, flag("registry"))
		}
		if a.index, err = pypi.NewIndex(cfg.Indexes, a.fetcher.With(pypi.Settings(cfg.Netrc))); err != nil {
			return own, anonymous, fmt.Errorf("%w\nName the Python package index with %s", err, flag("index"))
		}
	}
	return own, anonymous, nil
}

// forCaller returns the notary that answers a request over HTTP. An artifactRef may be anyone's, so its dependencies get no login.
func (n *Notary) forCaller(h http.Header, r Request) *Notary {
	if !n.loginsFor.includes(h) || strings.TrimSpace(r.ArtifactRef) != "" {
		return n.withoutLogins()
	}
	member := *n
	member.onlyPrivate = true
	return &member
}

// withoutLogins returns the notary as a stranger may use it.
func (n *Notary) withoutLogins() *Notary {
	stranger := *n
	stranger.access = n.strangers
	return &stranger
}

// leaveLoginsIfPublic continues without logins if the release that spec resolved to needs none. Anyone
// may publish a package that depends on a private one, and whose scripts print that one's files.
func (c *check) leaveLoginsIfPublic(ctx context.Context, spec string) error {
	public := *c
	public.Notary, public.ecosystem = c.withoutLogins(), npm.Installer{Registry: c.strangers.registry}
	switch err := public.resolve(ctx, spec); {
	case err == nil && cmp.Or(public.release.Digest(), public.ref) == cmp.Or(c.release.Digest(), c.ref):
		*c = public
	case errors.Is(err, errBusy) || fetch.IsTransient(err):
		return err
	}
	return nil
}

// An audience is the callers for whom a server uses its logins: those with any of these attributes.
type audience []attribute

type attribute struct{ header, value string }

var attributeForm = regexp.MustCompile(`^(?:actor\.)?(\w[\w-]*) *= *([^*]+)$`)

func parseAudience(entries []string) (a audience, _ error) {
	for _, entry := range entries {
		parts := attributeForm.FindStringSubmatch(strings.TrimSpace(entry))
		if parts == nil {
			return nil, fmt.Errorf("%q is not an attribute of callers and its exact value, such as id=alice or team=platform", entry)
		}
		a = append(a, attribute{"X-Mcpgate-Actor-" + strings.ReplaceAll(parts[1], "_", "-"), parts[2]})
	}
	return a, nil
}

// includes reads the headers in which the gate names a caller that it has authenticated. It forwards none of a client's own.
func (a audience) includes(h http.Header) bool {
	return slices.ContainsFunc(a, func(wanted attribute) bool {
		value, _ := url.PathUnescape(h.Get(wanted.header))
		return value == wanted.value
	})
}
