package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"mcpgate/internal/origin"
)

// ErrUnresolved means that a name was not sent to the proxy, because its address could not be checked first.
var ErrUnresolved = errors.New("the host name could not be resolved, so its address could not be checked")

// A ProxyError is a failure to get through the proxy.
type ProxyError struct {
	Status int // of its answer to CONNECT, or 0 if it gave none
	cause  error
}

func (e ProxyError) Error() string {
	if e.Status == 0 {
		return "the egress proxy failed: " + e.cause.Error()
	}
	return fmt.Sprintf("the egress proxy answered %d", e.Status)
}

func (e ProxyError) Unwrap() error { return e.cause }

// A Proxy is a company's way out of its network.
type Proxy struct {
	URL string // empty for none
	// Except lists the hosts to reach directly, as NO_PROXY does. Loopback is always among them.
	Except string
	// Resolves says that the proxy itself refuses private addresses, so that it may be given names.
	Resolves bool
}

type nextHop struct {
	url      *url.URL
	serves   func(address string) bool
	resolves bool
}

// Through returns a Guard whose next hop is p.
func (g *Guard) Through(p Proxy) (_ *Guard, err error) {
	through := *g
	if through.proxy, err = parseProxy(p.URL); through.proxy != nil {
		choose := (&httpproxy.Config{HTTPSProxy: through.proxy.url.String(), NoProxy: p.Except}).ProxyFunc()
		through.proxy.resolves = p.Resolves
		through.proxy.serves = func(address string) bool {
			proxy, _ := choose(&url.URL{Scheme: "https", Host: address})
			return proxy != nil
		}
	}
	return &through, err
}

func parseProxy(text string) (*nextHop, error) {
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || proxy.Scheme != "http" && proxy.Scheme != "https" || proxy.Hostname() == "" {
		// The text may hold a password.
		return nil, errors.New("cannot use the egress proxy: give a URL such as http://proxy.example:3128, with any password percent-encoded")
	}
	return &nextHop{url: proxy, serves: func(string) bool { return true }}, nil
}

// looksPrivate is the check of a name that the proxy will resolve: it catches what can be known without the proxy.
func (g *Guard) looksPrivate(ctx context.Context, host string) bool {
	host = canonicalHost(host)
	isLocalName := slices.ContainsFunc([]string{"internal", "local", "localhost", "arpa"}, func(domain string) bool { return isUnder(host, domain) })
	if isLocalName || g.isOwn(host) || !strings.Contains(host, ".") {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, _ := g.lookup(ctx, "ip", host)
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !g.Permits(ip) })
}

// tunnelByName is for an allowed name, which perhaps only the proxy can resolve.
func (g *Guard) tunnelByName(ctx context.Context, host, port string, forbidden addressSet) (net.Conn, error) {
	if len(forbidden) > 0 {
		if ips, _ := g.lookup(ctx, "ip", host); slices.ContainsFunc(ips, forbidden.has) {
			return nil, ErrNotPublic
		}
	}
	return g.tunnel(ctx, net.JoinHostPort(host, port))
}

// tunnelChecked gives the proxy an address, because it might resolve a name to another.
func (g *Guard) tunnelChecked(ctx context.Context, host, port string, forbidden addressSet) (conn net.Conn, _ error) {
	ips, err := g.resolve(ctx, host)
	if err != nil && !errors.Is(err, ErrNotPublic) {
		return nil, fmt.Errorf("%w: %w", ErrUnresolved, err)
	}
	if slices.ContainsFunc(ips, forbidden.has) {
		return nil, ErrNotPublic
	}
	for _, ip := range ips {
		if conn, err = g.tunnel(ctx, net.JoinHostPort(ip.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

func (g *Guard) tunnel(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", origin.HostPort(g.proxy.url))
	if err != nil {
		return nil, ProxyError{cause: err}
	}
	if g.proxy.url.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{RootCAs: g.roots, ServerName: g.proxy.url.Hostname()})
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reader := bufio.NewReader(conn)
	if err := g.connect(conn, reader, address); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return bufferedConn{conn, reader}, nil
}

func (g *Guard) connect(conn net.Conn, reader *bufio.Reader, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := g.proxy.url.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return ProxyError{cause: err}
	}
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	switch {
	case err != nil:
		return ProxyError{cause: err}
	case response.StatusCode != http.StatusOK:
		return ProxyError{Status: response.StatusCode}
	}
	return nil
}

// A bufferedConn keeps what a server sent right behind the proxy's answer.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
