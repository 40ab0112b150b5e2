// Package config reads the file that describes a gateway's endpoints, in the
// format of docs/configuration.md, together with the catalogs that it names.
package config

import (
	"net/url"
	"slices"

	"mcpgate/mcpcore/catalog"
)

// A Config is everything that one gateway serves.
type Config struct {
	Endpoints []Endpoint
}

// UsesNotary reports whether some endpoint needs the sidecar.
func (c *Config) UsesNotary() bool {
	return slices.ContainsFunc(c.Endpoints, func(e Endpoint) bool { return e.Upstream.Notary })
}

// An Endpoint is a path at which a catalog's tools are served.
type Endpoint struct {
	// Name labels the endpoint's metrics and its keys in Redis.
	Name, Path string
	Catalog    *catalog.Catalog
	Upstream   Upstream
	Auth       Auth
	Sessions   bool
	// Origins are the lower-case hosts whose pages may call, beside loopback.
	Origins []string
	// Kenwea turns on the dialect that Kenwea's own clients speak.
	Kenwea bool
}

// An Upstream is the REST API behind an endpoint.
type Upstream struct {
	// URL's path has no trailing slash.
	URL    *url.URL
	CAFile string
	// Headers go with every request. Their values are secrets.
	Headers map[string]string
	// ClientAddressHeader, if set, names the header for the client's address.
	ClientAddressHeader string
	// Notary is set when the upstream is the notary sidecar, wherever that listens.
	Notary bool
}

// Auth is how callers are told apart. With no field set, all are anonymous.
type Auth struct {
	Identify *Identify
	// SameAs names an earlier endpoint whose callers these are. Their keys
	// belong to that endpoint's upstream, and are not sent to this one.
	SameAs string
}

// Identify is a route of the upstream that says whom a key belongs to.
type Identify struct {
	Path string
	// Actor and Policy map each attribute to its path in the answer.
	Actor, Policy map[string][]string
}
