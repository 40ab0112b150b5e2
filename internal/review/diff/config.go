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
	"mcpgate/mcpcore"
)

// An endpoint is one endpoint of a config. Its settings may hold secrets.
type endpoint struct {
	config.Endpoint
	settings settings
	// file is the config's top level, without its endpoints.
	file    settings
	sources []source
}

// A source is one source of an endpoint. Its settings may hold secrets.
type source struct {
	config.Source
	settings settings
	// tools do not have the prefix. They are nil for an MCP server.
	tools *toolset
}

func (r Reader) readConfig(f *yamlfile.File) (*side, error) {
	// A pipe has no folder. Resolving its catalogs against the working directory
	// would load the other side's files, and so hide the edits to them.
	info, err := os.Stat(f.Name)
	piped := err != nil || !info.Mode().IsRegular()
	if piped {
		for _, e := range f.Root.Get("endpoints").Items() {
			for _, s := range append([]*yamlfile.Node{e}, e.Get("sources").Items()...) {
				if name := s.Get("catalog").Text(); name != "" && !strings.HasPrefix(name, "builtin:") && !filepath.IsAbs(name) {
					return nil, fmt.Errorf("a config from a pipe has no %q beside it: check out its folder, as with `git worktree add ../old main`", name)
				}
			}
		}
	}
	c, err := config.Outline(f)
	if err != nil {
		return nil, fmt.Errorf("%w\nCorrect this and try again", err)
	}
	result, file := new(side), decode(f.Root)
	for i, written := range as[[]any](file["endpoints"]) {
		e, err := r.readEndpoint(c.Endpoints[i], as[settings](written))
		if err != nil {
			return nil, fmt.Errorf("%w: try again", err)
		}
		if piped && e.Auth.Keys != nil {
			e.Auth.Keys = &config.KeyFile{}
		}
		e.file = file
		result.endpoints = append(result.endpoints, e)
	}
	delete(file, "endpoints")
	dropAnchors(file)
	return result, nil
}

func (r Reader) readEndpoint(c config.Endpoint, written settings) (e endpoint, err error) {
	entries := as[[]any](written["sources"])
	if c.ShortForm {
		entries = []any{settings{"upstream": written["upstream"]}}
	}
	for i, s := range c.Sources {
		next := source{Source: s, settings: sourceSettings(s, as[settings](entries[i]))}
		if s.Catalog != nil {
			if next.tools, err = rereadCatalog(s.Catalog); err != nil {
				return endpoint{}, err
			}
		}
		e.sources = append(e.sources, next)
	}
	e.Endpoint, e.settings = c, r.endpointSettings(c, written)
	return e, nil
}

func sourceSettings(c config.Source, s settings) settings {
	// The catalog's tools are compared, and its path is not. The other three depend on the endpoint.
	drop(s, "catalog", "name", "prefix", "forwardKey")
	if c.MCP == nil {
		if c.Upstream.Notary {
			s["upstream"] = settings{"url": "notary"}
		}
		normalizeUpstream(group(s, "upstream"), c.Upstream)
		return s
	}
	s["trusted"] = c.Trusted
	if c.Upstream.Hosted {
		s["mcp"] = settings{"url": "host"}
	}
	mcp := group(s, "mcp")
	maps.Copy(mcp, settings{"timeout": c.MCP.Timeout, "idleTimeout": c.MCP.IdleTimeout, "acceptUnlisted": c.MCP.AcceptUnlisted})
	mcp["public"], mcp["argumentChecks"] = c.MCP.Public, c.MCP.ChecksArguments
	if !c.MCP.IsProcess() {
		exact := normalizeHost(as[string](mcp["url"]))
		normalizeUpstream(mcp, c.Upstream)
		mcp["url"] = exact
		return s
	}
	if p := c.MCP.Package; p != nil {
		maps.Copy(mcp, settings{"package": p.String(), "bin": p.Bin, "args": c.MCP.Args, "record": p.RecordFile != ""}) // Its content is compared, and its path is not.
	} else {
		mcp["command"] = c.MCP.Command
	}
	maps.Copy(mcp, settings{
		"env": settingsOf(c.MCP.Env), "shared": c.MCP.Shared, "maxProcesses": c.MCP.MaxProcesses,
		"dir": filepath.Clean(as[string](mcp["dir"])), // as written, since the two configs lie in different folders
	})
	return s
}

func normalizeUpstream(s settings, u config.Upstream) {
	normalizeService(s, u.Headers)
	drop(s, "basicAuth") // It is among the headers.
	s["query"], s["callerKey"] = group(s, "query"), u.CallerKey.String()
	s["clientAddressHeader"] = strings.ToLower(u.ClientAddressHeader)
	normalizeUpstreamOAuth(s, u.OAuth)
}

func (r Reader) endpointSettings(e config.Endpoint, s settings) settings {
	drop(s, "sources", "catalog", "upstream", "overrides") // Overrides are compared with the sources.
	s["default"] = e.Overrides != nil && e.Overrides.Deny
	s["lock"], group(s, "audit")["actor"] = e.Lock != nil, e.AuditedAttributes // A lock file's tools are compared, and its path is not.
	s["list"], s["listed"], s["names"] = e.Search, e.Listed, e.PortableNames
	s["path"], s["sessions"] = e.Path, e.Sessions
	s["origins"] = slices.DeleteFunc(slices.Clone(e.Origins), gate.AlwaysAllowsOrigin)
	if e.Limits.UploadTools != nil { // that room comes and goes with its source
		e.Limits.RequestBytes = 0
	}
	maps.Copy(group(s, "limits"), settings{
		"rate":           cmp.Or(e.Limits.Rate, r.Limits.Rate),
		"inFlight":       cmp.Or(e.Limits.InFlight, r.Limits.InFlight),
		"callerInFlight": cmp.Or(e.Limits.CallerInFlight, r.Limits.CallerInFlight),
		"requestBytes":   cmp.Or(e.Limits.RequestBytes, mcpcore.DefaultRequestBytes),
	})

	normalizeApproval(group(s, "approval"), e.Approval)

	auth := as[settings](s["auth"])
	switch a := e.Auth; {
	case e.HasHostAuth(): // it has no settings
	case a.Keys != nil:
		auth["keys"] = filepath.Clean(as[string](auth["keys"]))
	case a.Identify != nil:
		id := group(auth, "identify")
		drop(id, "source", "forwardKey") // These are compared with the sources.
		normalizeService(id, a.Identify.Headers)
		id["callerKey"], id["anonymousId"] = a.Identify.CallerKey.String(), cmp.Or(a.Identify.AnonymousID, identity.DefaultAnonymousID)
		id["keyArgument"], id["keyPath"], id["quoteRefusals"] = a.Identify.KeyArgument, a.Identify.KeyPath, a.Identify.QuoteRefusals
		id["delegatedKey"] = strings.Join(a.Identify.DelegatedKey, ".")
		normalizeMapping(id, a.Identify.Mapping)
	case a.OAuth != nil:
		normalizeOAuth(group(auth, "oauth"), a.OAuth)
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

// normalizeURL is normalizeHost for a URL whose trailing slash does not matter.
func normalizeURL(text string) string {
	return normalizeHost(strings.TrimRight(strings.TrimSpace(text), "/"))
}

// normalizeHost removes a URL's default port, and lowercases its host.
func normalizeHost(text string) string {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "${") {
		return text
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
	return u.String()
}
