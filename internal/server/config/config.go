// Package config reads the file that describes a gateway's endpoints, in the
// format of docs/configuration.md, together with the catalogs that it names.
package config

import (
	"crypto/x509"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/gate/upstream"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/packaged"
	"mcpgate/internal/yamlfile"
)

// A Config is everything that one gateway serves.
type Config struct {
	Endpoints []Endpoint
	// Version is a digest of the files that it was read from.
	Version string

	file  string // empty for the built-in config
	files filewatch.Snapshot
	// keyFiles are by path.
	keyFiles map[string]*KeyFile
	// warnings are what is probably a mistake, but must not stop a reload.
	warnings []string
	// written is the config's text, in which no variable is expanded.
	written *yamlfile.Node
	// unrotated has each value that holds a secret from a file, with how it is written.
	unrotated map[string]string
}

// AbsolutePath returns the path of the config's file, or "" for the built-in config.
func (c *Config) AbsolutePath() string {
	if path, err := filepath.Abs(c.file); err == nil && c.file != "" {
		return path
	}
	return c.file
}

// UsesNotary reports whether the notary is the upstream of any source.
func (c *Config) UsesNotary() bool {
	return slices.ContainsFunc(c.Endpoints, func(e Endpoint) bool {
		return slices.ContainsFunc(e.Sources, func(s Source) bool { return s.Upstream.Notary })
	})
}

// An Endpoint is a path at which the tools of its sources are served.
type Endpoint struct {
	// Name labels the endpoint's metrics and its keys in Redis.
	Name, Path string
	// Sources is never empty.
	Sources []Source
	// ShortForm is set if the endpoint has catalog and upstream in place of
	// sources. Its one source then has the endpoint's name, and no prefix.
	ShortForm bool
	// Search lists the tools for searching, and only those others that match a pattern in Listed.
	Search bool
	Listed []string
	// PortableNames lists tools with underscores for dots.
	PortableNames bool
	Auth          Auth
	Sessions      bool
	// Approval is nil if the endpoint says nothing of approval.
	Approval *Approval
	Limits   Limits
	// Overrides is nil if there are none, and the default is to allow.
	Overrides *catalog.Overrides
	// Lock is nil unless the tools of the MCP sources are pinned.
	Lock *Lock
	// AuditedAttributes name those of the actor that go into each audit line.
	AuditedAttributes []string
	// Origins are the lower-case hosts whose web pages may call, in addition to loopback.
	Origins []string
	// Kenwea turns on the dialect that Kenwea's own clients speak.
	Kenwea bool
}

// Source returns the source with a name, or nil.
func (e Endpoint) Source(name string) *Source {
	if i := slices.IndexFunc(e.Sources, func(s Source) bool { return s.Name == name }); i >= 0 {
		return &e.Sources[i]
	}
	return nil
}

// ForwardsKey reports whether any source gets each caller's own key.
func (e Endpoint) ForwardsKey() bool {
	return slices.ContainsFunc(e.Sources, func(s Source) bool { return s.ForwardKey })
}

// A Source is a REST API or an MCP server. Exactly one of Catalog and MCP is set.
type Source struct {
	// Prefix is the whole text that goes before the name of each tool.
	Name, Prefix string
	// Catalog's names do not have the prefix.
	Catalog *catalogfile.File
	MCP     *MCP
	// Upstream has only its secrets for a command.
	Upstream Upstream
	// ForwardKey sends each caller's key to this source.
	ForwardKey bool
	// Trusted lets overrides believe what an MCP server says of its tools.
	Trusted bool
}

// MCP is how an MCP server is run and called, with the defaults filled in.
type MCP struct {
	// A server that the gateway runs has a Command, or a Package with Args. Those and the values of Env may hold secrets.
	Command []string
	Package *packaged.Package
	Args    []string
	Env     map[string]string
	// Dir is the folder in which the command runs.
	Dir string
	// Shared runs one process for all callers.
	Shared               bool
	MaxProcesses         int
	IdleTimeout, Timeout time.Duration
	// AcceptUnlisted passes on calls to tools that the server does not list.
	AcceptUnlisted bool
	// Public lets anonymous callers call, and ChecksArguments leaves the refusal of arguments to the server.
	Public, ChecksArguments bool
	// ClientHeaders are passed on with each call. Only the host has any.
	ClientHeaders []string
	// Realm names the key file, or the endpoint with identify, that gives callers their ids.
	Realm string
}

// IsProcess reports whether the gateway runs the server.
func (m *MCP) IsProcess() bool { return m.Command != nil || m.Package != nil }

// Program is the words that say what runs: the command, or the package with its command and arguments.
func (m *MCP) Program() []string {
	if m.Package == nil {
		return m.Command
	}
	return append([]string{"package " + m.Package.String(), m.Package.Bin}, m.Args...)
}

// Limits override the flags for one endpoint. A zero field keeps the flag's value.
type Limits struct {
	Rate                     catalog.Rate
	InFlight, CallerInFlight int
	// RequestBytes has no flag. Zero is the default.
	RequestBytes int
	// UploadTools, if there are any, are the only ones that RequestBytes is for. Only the host has any.
	UploadTools []string
}

// An Upstream is the HTTP server behind a source.
type Upstream struct {
	// URL has no trailing slash for a REST API. For an MCP server it is as written, and may hold a secret.
	URL *url.URL
	// CAPEM is the text of the caFile, and Roots are the authorities in it. Both are unset for the system's authorities.
	CAPEM []byte
	Roots *x509.CertPool
	// Headers are sent with every request. Their values are secrets.
	Headers map[string]string
	upstream.Credentials
	// ClientAddressHeader, if set, names the header for the client's address.
	ClientAddressHeader string
	// OAuth is nil unless the gateway gets tokens for this upstream.
	OAuth *UpstreamOAuth
	// Notary is set when the upstream is the notary sidecar, wherever that listens.
	Notary bool
	// Hosted is set when it is the host, which runs in the processor.
	Hosted bool
}
