// Package config reads the file that describes a gateway's endpoints, in the
// format of docs/configuration.md, together with the catalogs that it names.
package config

import (
	"crypto/x509"
	"net/url"
	"path/filepath"
	"slices"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/filewatch"
)

// A Config is everything that one gateway serves.
type Config struct {
	Endpoints []Endpoint
	// Version is a digest of the files that it was read from.
	Version string

	file  string // empty for the built-in config
	files filewatch.Snapshot
}

// AbsolutePath returns the path of the config's file, or "" for the built-in config.
func (c *Config) AbsolutePath() string {
	if path, err := filepath.Abs(c.file); err == nil && c.file != "" {
		return path
	}
	return c.file
}

// UsesNotary reports whether the notary is the upstream of any endpoint.
func (c *Config) UsesNotary() bool {
	return slices.ContainsFunc(c.Endpoints, func(e Endpoint) bool { return e.Upstream.Notary })
}

// An Endpoint is a path at which a catalog's tools are served.
type Endpoint struct {
	// Name labels the endpoint's metrics and its keys in Redis.
	Name, Path string
	Catalog    *catalogfile.File
	Upstream   Upstream
	Auth       Auth
	Sessions   bool
	Limits     Limits
	// Origins are the lower-case hosts whose web pages may call, in addition to loopback.
	Origins []string
	// Kenwea turns on the dialect that Kenwea's own clients speak.
	Kenwea bool
}

// ForwardsKey reports whether the upstream gets each caller's own key.
func (e Endpoint) ForwardsKey() bool { return e.Auth.Identify != nil && e.Auth.Identify.ForwardKey }

// Limits override the flags for one endpoint. A zero field keeps the flag's value.
type Limits struct {
	Rate                     catalog.Rate
	InFlight, CallerInFlight int
}

// An Upstream is the REST API behind an endpoint.
type Upstream struct {
	// URL's path has no trailing slash.
	URL *url.URL
	// CAPEM is the text of the caFile, and Roots are the authorities in it. Both are unset for the system's authorities.
	CAPEM []byte
	Roots *x509.CertPool
	// Headers are sent with every request. Their values are secrets.
	Headers map[string]string
	// ClientAddressHeader, if set, names the header for the client's address.
	ClientAddressHeader string
	// Notary is set when the upstream is the notary sidecar, wherever that listens.
	Notary bool
}
