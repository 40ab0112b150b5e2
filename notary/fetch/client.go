// Package fetch downloads from untrusted URLs, without letting them reach the
// notary's private network, and from registries, with their logins.
//
// Errors from a Client are safe to show to an untrusted caller: they name no
// URL, resolved address, local path or credential.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/origin"
)

const (
	headerTimeout  = 30 * time.Second
	requestTimeout = 90 * time.Second
	maxRedirects   = 5
)

// Options are the operator's settings.
type Options struct {
	Allow  []string // IP addresses, CIDR ranges and host names to fetch from although they are not public
	CAFile string   // PEM certificates to trust beside the system's
	// Proxy is a URL, or "none". If it is empty, an installer's [Settings] and then HTTPS_PROXY apply.
	Proxy string
	// ProxyResolves says that the proxy itself refuses private addresses, so that it may be given any name.
	ProxyResolves bool
	UserAgent     string
	Log           *slog.Logger // for settings that were found and cannot be used; may be nil
}

// Client fetches https URLs at public addresses. It is safe for concurrent use.
type Client struct {
	options  Options
	settings Settings
	guard    *egress.Guard
	guarded  *http.Client

	// These are set only in a registry's Client.
	registry *url.URL
	urlLogin []Login      // the one in its URL, if any
	exempt   *http.Client // for requests that start at the registry

	anonymous bool
}

// New returns a Client, or an error for the operator if the options are wrong.
func New(o Options) (*Client, error) {
	o.UserAgent, o.Log = cmp.Or(o.UserAgent, "mcpgate-notary"), cmp.Or(o.Log, slog.Default())
	guard, err := egress.New(egress.Options{Allow: o.Allow, CAFile: o.CAFile})
	if err != nil {
		return nil, err
	}
	c := &Client{options: o}
	if c.guard, err = c.routed(guard); err != nil {
		return nil, err
	}
	c.guarded = newHTTPClient(c.guard)
	return c, nil
}

// ForRegistry returns the Client for a registry that the operator chose, and the registry's URL without its login.
// That Client reaches the registry whatever its address, and only it sends logins. Anywhere else is guarded as before.
func (c *Client) ForRegistry(rawURL string) (*Client, *url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	switch { // the URL is never quoted, since it may hold a token
	case err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "":
		return nil, nil, errors.New("the registry's URL is not well formed; give one such as https://registry.example.com/, with any password percent-encoded")
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())):
		return nil, nil, errors.New("only a registry on loopback may do without TLS; give an https URL")
	}
	client := *c
	if password, _ := u.User.Password(); u.User != nil {
		client.urlLogin = []Login{BasicLogin(u, u.User.Username(), password)}
		u.User = nil
	}
	// It has connections of its own, so that one made under the exemption never serves a request that lacks it.
	client.registry, client.exempt = u, newHTTPClient(c.guard.Exempting(origin.HostPort(u)))
	return &client, u, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// atRegistry reports whether u has the scheme, host and port of the Client's registry.
func (c *Client) atRegistry(u *url.URL) bool { return c.registry != nil && origin.Same(u, c.registry) }

func newHTTPClient(guard *egress.Guard) *http.Client {
	transport := guard.Transport()
	transport.DisableCompression = true // the hash is of what was served
	transport.ResponseHeaderTimeout = headerTimeout
	return &http.Client{Timeout: requestTimeout, Transport: transport}
}

// get returns a response with status 200, or an error.
func (c *Client) get(ctx context.Context, rawURL string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(rawURL), nil)
	if err != nil {
		return nil, refusal("the URL is not well formed")
	}
	if why := c.urlProblem(request.URL); why != "" {
		return nil, refusal("the URL " + why)
	}
	request.Header = header
	request.Header.Set("User-Agent", c.options.UserAgent)
	login := c.loginFor(request.URL)
	if login.Authorization != "" && !c.anonymous {
		request.Header.Set("Authorization", login.Authorization)
	}
	client := *c.guarded
	if c.atRegistry(request.URL) {
		client = *c.exempt
	}
	client.CheckRedirect = c.checkRedirect
	response, err := client.Do(request)
	if err != nil {
		return nil, explain(err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, c.explainStatus(response, login)
	}
	return response, nil
}

func (c *Client) checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return refusal("the URL redirects too many times")
	}
	next.Header.Del("Referer")
	// net/http would keep the login for a subdomain or another port, and on the way back from there.
	if slices.ContainsFunc(via, func(earlier *http.Request) bool { return !origin.Same(earlier.URL, next.URL) }) {
		next.Header.Del("Authorization")
	}
	if why := c.urlProblem(next.URL); why != "" {
		return refusal("the URL redirects to one that " + why)
	}
	return nil
}

// urlProblem says why u may not be fetched, or returns "".
func (c *Client) urlProblem(u *url.URL) string {
	switch {
	case u.Scheme != "https" && !c.atRegistry(u):
		return "does not start with https://"
	case u.User != nil:
		return "holds a user name or password"
	case u.Hostname() == "":
		return "names no host"
	}
	return ""
}
