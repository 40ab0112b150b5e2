package diff

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/internal/server/config"
	"mcpgate/internal/yamlfile"
)

// An endpoint is one endpoint of a config. Its settings may hold secrets.
type endpoint struct {
	config.Endpoint
	settings settings
	// file is the config's top level, without its endpoints.
	file  settings
	tools *toolset
}

func (r Reader) readConfig(f *yamlfile.File) (*side, error) {
	// A pipe has no folder. Resolving its catalogs against the working directory
	// would load the other side's files, and so hide the edits to them.
	if info, err := os.Stat(f.Name); err != nil || !info.Mode().IsRegular() {
		for _, e := range f.Root.Get("endpoints").Items() {
			if name := e.Get("catalog").Text(); !strings.HasPrefix(name, "builtin:") && !filepath.IsAbs(name) {
				return nil, fmt.Errorf("a config from a pipe has no %q beside it: check out its folder, as with `git worktree add ../old main`", name)
			}
		}
	}
	c, err := config.Outline(f)
	if err != nil {
		return nil, fmt.Errorf("%w\nCorrect this and try again", err)
	}
	result, file := new(side), decode(f.Root)
	for i, written := range as[[]any](file["endpoints"]) {
		e := c.Endpoints[i]
		tools, err := rereadCatalog(e.Sources[0].Catalog)
		if err != nil {
			return nil, fmt.Errorf("%w: try again", err)
		}
		result.endpoints = append(result.endpoints, endpoint{e, r.endpointSettings(e, as[settings](written)), file, tools})
	}
	delete(file, "endpoints")
	dropAnchors(file)
	return result, nil
}

func (r Reader) endpointSettings(e config.Endpoint, s settings) settings {
	delete(s, "catalog") // The catalog's tools are compared, and its path is not.
	s["path"], s["sessions"] = e.Path, e.Sessions
	s["origins"] = slices.DeleteFunc(slices.Clone(e.Origins), gate.AlwaysAllowsOrigin)
	maps.Copy(group(s, "limits"), settings{
		"rate":           cmp.Or(e.Limits.Rate, r.Limits.Rate),
		"inFlight":       cmp.Or(e.Limits.InFlight, r.Limits.InFlight),
		"callerInFlight": cmp.Or(e.Limits.CallerInFlight, r.Limits.CallerInFlight),
	})
	if e.Sources[0].Upstream.Notary {
		s["upstream"] = settings{"url": "notary"}
	}
	upstream := group(s, "upstream")
	normalizeService(upstream, e.Sources[0].Upstream.Headers)
	upstream["clientAddressHeader"] = strings.ToLower(e.Sources[0].Upstream.ClientAddressHeader)

	auth := as[settings](s["auth"])
	switch a := e.Auth; {
	case a.Identify != nil:
		id := group(auth, "identify")
		id["forwardKey"] = a.Identify.ForwardKey
		normalizeService(id, a.Identify.Headers)
		normalizeMapping(id, a.Identify.Mapping)
	case a.OAuth != nil:
		oauth := group(auth, "oauth")
		oauth["resource"] = normalizeURL(as[string](oauth["resource"]))
		oauth["audience"], oauth["scopes"] = cmp.Or(a.OAuth.Audience, as[string](oauth["resource"])), a.OAuth.Scopes
		normalizeMapping(oauth, a.OAuth.Mapping)
	case a.SPIFFE != nil:
		group(auth, "spiffe")["allow"] = a.SPIFFE.Allow
	}
	return s
}

func normalizeService(s settings, headers map[string]string) {
	s["url"], s["caFile"] = normalizeURL(as[string](s["url"])), filepath.Clean(as[string](s["caFile"]))
	lower := settings{}
	for name, value := range headers {
		lower[strings.ToLower(name)] = value
	}
	s["headers"] = lower
}

func normalizeMapping(s settings, m identity.Mapping) {
	s["actor"], s["policy"] = settingsOf(m.Actor), settingsOf(m.Policy)
}

// normalizeURL removes a trailing slash and a default port, and lowercases the host.
func normalizeURL(text string) string {
	text = strings.TrimRight(strings.TrimSpace(text), "/")
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "${") {
		return text
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
	return u.String()
}
