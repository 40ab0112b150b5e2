package envoy

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An Endpoint is the routes of one MCP endpoint and the cluster behind them.
type Endpoint struct {
	Cluster string
	Paths   []string
	// OpenPaths may be read with GET by anyone, past the processor.
	OpenPaths []string
	Upstream  Address
	Authority string // the Host header that the upstream sees
	CAFile    string // empty for plain HTTP
}

// NewEndpoint routes path to upstream. An https upstream is verified against
// caFile or, if that is empty, the system's roots.
func NewEndpoint(name, path string, upstream *url.URL, caFile string) (Endpoint, error) {
	base := strings.TrimSuffix(path, "/")
	e := Endpoint{
		Cluster:   "upstream_" + name,
		Paths:     slices.Compact([]string{cmp.Or(base, "/"), base + "/", base + "/health", "/.well-known/oauth-protected-resource" + base}),
		Authority: upstream.Host,
	}
	port := "80"
	var err error
	if upstream.Scheme == "https" {
		port = "443"
		if e.CAFile, err = roots(caFile); err != nil {
			return Endpoint{}, err
		}
	}
	e.Upstream, err = ParseAddress(net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), port)))
	return e, err
}

// Envoy has no notion of system roots, and must be given a file.
var systemRoots = []string{
	"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine, Envoy's image
	"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora
	"/etc/ssl/ca-bundle.pem",             // SUSE
	"/etc/ssl/cert.pem",                  // macOS
}

func roots(caFile string) (string, error) {
	if file := cmp.Or(caFile, os.Getenv("SSL_CERT_FILE")); file != "" {
		return filepath.Abs(file)
	}
	for _, file := range systemRoots {
		if _, err := os.Stat(file); err == nil {
			return file, nil
		}
	}
	return "", errors.New("no system certificates to verify an https upstream with: install ca-certificates, or set SSL_CERT_FILE")
}
