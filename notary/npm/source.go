package npm

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"strings"

	"mcpgate/notary/fetch"
)

// A source is one registry's server. The operator chose its host and port, so
// its own requests pass the address guard.
type source struct {
	base   string // ends in a slash
	client *fetch.Client
}

// newSource never quotes the URL in an error, since it may hold a token.
func newSource(rawURL string, guarded *fetch.Client) (source, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	switch {
	case err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "":
		return source{}, errors.New("the registry's URL is not well formed; give one such as https://npm.example.com/")
	case u.User != nil:
		return source{}, errors.New("the registry's URL holds credentials, which the notary never sends; give it without them")
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())):
		return source{}, errors.New("only a registry on loopback may do without TLS; give an https URL")
	}
	return source{strings.TrimRight(u.String(), "/") + "/", guarded.Trusting(u)}, nil
}

// document reads a package's metadata, or what is at subpath below it.
func (s source) document(ctx context.Context, name, subpath, accept string) ([]byte, error) {
	return s.client.Document(ctx, s.base+strings.Replace(name, "/", "%2f", 1)+subpath, accept, maxDocumentBytes)
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
