package config

import (
	_ "embed"
	"fmt"
	"net/url"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/host/api"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

//go:embed host.yaml
var hostConfig []byte

// BuiltinHost returns the config that serves only the host.
func BuiltinHost() (*Config, error) {
	config, err := load(yamlfile.Parse("builtin config", hostConfig), filewatch.Snapshot{}, func(string) (string, bool) { return "", false })
	if err != nil {
		return nil, err
	}
	config.Version = "builtin"
	return config, nil
}

// HostPath returns the path at which tenants' keys work: that of the first endpoint with auth: host.
// With none, it is that of the first to have the host as a source. It is "" if no endpoint uses the host.
func (c *Config) HostPath() string {
	for _, uses := range []func(Endpoint) bool{Endpoint.HasHostAuth, Endpoint.hasHostSource} {
		if i := slices.IndexFunc(c.Endpoints, uses); i >= 0 {
			return c.Endpoints[i].Path
		}
	}
	return ""
}

// HasHostAuth reports whether the endpoint's callers are the host's tenants.
func (e Endpoint) HasHostAuth() bool { return e.Auth.Identify != nil && e.Auth.Identify.Hosted }

func (e Endpoint) hasHostSource() bool {
	return slices.ContainsFunc(e.Sources, func(s Source) bool { return s.Upstream.Hosted })
}

// hostIdentify is what auth: host stands for. No request to its URL leaves the process.
func hostIdentify(path string) *Identify {
	return &Identify{
		Hosted: true, URL: "http://host/identify", QuoteRefusals: true, DelegatedKey: []string{"delegated_key"},
		KeyArgument: "tenant_key", KeyPath: "/u/" + gate.KeySegment + path, TokenPath: "/i/" + gate.KeySegment + path,
		Mapping: identity.Mapping{Actor: map[string][]string{"id": {"id"}, "plan": {"plan"}}, Policy: map[string]identity.Test{}},
	}
}

// hostSource is what mcp: host stands for. [loader.fitHost] adds what depends on the endpoint's auth.
func hostSource() (*MCP, Upstream) {
	return &MCP{
			// A call may wait 20 seconds for its packages and run for 60, and a publish may lock them for 120.
			Timeout: 3 * time.Minute,
			// The host has no sessions, so this only forgets the handshake of an idle tenant.
			IdleTimeout:    time.Minute,
			AcceptUnlisted: true, ChecksArguments: true, ClientHeaders: []string{"x-mcphost-synthetic"},
		},
		Upstream{Hosted: true, URL: &url.URL{Scheme: "http", Host: "host", Path: "/mcp"}, ClientAddressHeader: api.AddressHeader}
}

// admitDocuments makes room for the host's largest document, unless the config sets a limit for all requests.
func (e *Endpoint) admitDocuments() {
	if e.hasHostSource() && e.Limits.RequestBytes == 0 {
		// JSON can write each byte as six.
		e.Limits.RequestBytes = 6*api.MaxDocumentBytes + mcpcore.DefaultRequestBytes
		e.Limits.UploadTools = []string{"host.docs.put", "host_docs_put"}
	}
}

// fitHost lets strangers, and callers' keys, reach the host only if those keys are its own.
func (l *loader) fitHost(endpoint *yamlfile.Node, e Endpoint) {
	auth, shared := endpoint.Get("auth"), l.auths[e.Auth.SameAs].Identify
	for i, n := range sourceNodes(endpoint) {
		s := &e.Sources[i]
		switch {
		case s.Upstream.Hosted:
			refuse(n, "on the host, which gets keys only with auth: host: remove it", "forwardKey")
			if s.Prefix != "" {
				n.Get("prefix").Mistakef("the host's texts name its tools, so they cannot have a prefix: remove it, and give one to the other sources")
			}
			s.ForwardKey, s.MCP.Public = e.HasHostAuth(), e.HasHostAuth()
			if auth.Text() == "none" || shared != nil && shared.Hosted {
				auth.Mistakef("the host must know whose tools to serve: write auth: host, with which anyone can connect and sign up")
			}
		case (e.HasHostAuth() || shared != nil && shared.Hosted) && e.isOpenToNewTenants(*s):
			l.warnings = append(l.warnings, fmt.Sprintf("%s:%d: anyone who signs up at the host can call %s; an override with require can limit it, as by actor.id or actor.plan", l.file, n.Line, s.Name))
		}
	}
}

// isOpenToNewTenants reports whether the overrides leave anything of a source to a tenant whom they do not name.
func (e Endpoint) isOpenToNewTenants(s Source) bool {
	stranger := catalog.Caller{Actor: map[string]string{"id": "t_", "plan": "free"}}
	if s.Catalog == nil {
		return !e.Overrides.LimitCallers() || e.Overrides.MayUse(s.Origin(), stranger)
	}
	tools, err := s.Catalog.WithPrefix(s.Prefix)
	if err != nil { // checkNames reports it
		return false
	}
	served, _ := e.Overrides.Apply(s.Origin(), tools)
	return slices.ContainsFunc(served.Tools, func(t *catalog.Tool) bool { return t.Admit(stranger) == nil })
}
