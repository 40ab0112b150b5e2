// Package egress connects to addresses that strangers choose, without letting them reach a private network.
package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"code.dny.dev/ssrf"

	"mcpgate/internal/certs"
)

const (
	dialTimeout   = 10 * time.Second
	lookupTimeout = 2 * time.Second
)

// ErrNotPublic means that a [Guard] refused to connect. It names no address.
var ErrNotPublic = errors.New("the host is at a private, loopback or otherwise non-public address, which the operator has not allowed")

var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*$`)

// Options are the operator's settings.
type Options struct {
	// Allow has IP addresses, CIDR ranges and host names to reach although they are not public.
	Allow []string
	// CAFile has PEM certificates to trust beside the system's.
	CAFile string
	// Proxy is the URL of a next hop. It is asked to CONNECT to an address that has been checked.
	Proxy string
	// OwnHosts are this service's names. They and their subdomains are refused, unless Allow has them.
	OwnHosts []string
	// Forbidden has the host:port of this service's listeners and stores. They are refused, whatever Allow has.
	Forbidden []string
}

// A Guard dials public addresses, and the operator's exceptions. It is safe for concurrent use.
type Guard struct {
	addresses *ssrf.Guardian
	hosts     []string // exempt on every port
	origin    string   // a host and port that is exempt, if any
	domains   []string // refused, with their subdomains
	forbidden []string
	roots     *x509.CertPool
	proxy     *nextHop // nil if there is none
	lookup    func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// New returns a Guard, or an error for the operator if the options are wrong.
func New(o Options) (_ *Guard, err error) {
	g := &Guard{forbidden: o.Forbidden, lookup: net.DefaultResolver.LookupNetIP}
	var prefixes []netip.Prefix
	for _, entry := range o.Allow {
		entry = canonicalHost(strings.TrimSpace(entry))
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			prefixes = append(prefixes, prefix)
		} else if ip, err := netip.ParseAddr(strings.Trim(entry, "[]")); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		} else if hostName.MatchString(entry) {
			g.hosts = append(g.hosts, entry)
		} else if entry != "" {
			return nil, fmt.Errorf("cannot allow %q: give an IP address, a CIDR range or a host name, with no scheme or port", entry)
		}
	}
	// A prefix only ever contains addresses of its own family, so one list serves both.
	g.addresses = ssrf.New(ssrf.WithAllowedV4Prefixes(prefixes...), ssrf.WithAllowedV6Prefixes(prefixes...))
	for _, host := range o.OwnHosts {
		g.domains = append(g.domains, canonicalHost(host))
	}
	if g.roots, err = certs.LoadWithSystem(o.CAFile); err != nil {
		return nil, fmt.Errorf("cannot use the CA file: %w; give a file of PEM certificates", err)
	}
	if g.proxy, err = parseProxy(o.Proxy); err != nil {
		return nil, err
	}
	return g, nil
}

// Exempting returns a Guard that also reaches one host:port, whatever its address.
func (g *Guard) Exempting(origin string) *Guard {
	exempting := *g
	exempting.origin = origin
	return &exempting
}

// Allowing returns a Guard that also reaches these names, as if [Options.Allow] had them.
func (g *Guard) Allowing(hosts ...string) *Guard {
	allowing := *g
	allowing.hosts = slices.Concat(g.hosts, hosts)
	return &allowing
}

// WithAuthorities returns a Guard that also trusts the certificates in some PEM text.
func (g *Guard) WithAuthorities(pem []byte) (_ *Guard, err error) {
	trusting := *g
	trusting.roots, err = certs.Extend(g.roots, "it", pem)
	return &trusting, err
}

// Permits reports whether an address may be dialled.
func (g *Guard) Permits(ip netip.Addr) bool {
	return g.addresses.SafeAddr(ip.Unmap()) == nil
}

// CheckHost returns [ErrNotPublic] for a host that [Guard.Dial] would refuse now. A name
// that does not resolve passes, since it may later. Names under .internal do not.
func (g *Guard) CheckHost(ctx context.Context, host string) error {
	host = canonicalHost(host)
	if g.allowsName(host) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	_, err := g.resolve(ctx, host)
	if errors.Is(err, ErrNotPublic) || err != nil && isUnder(host, "internal") {
		return ErrNotPublic
	}
	return nil
}

// resolve returns those of a host's addresses that may be dialled, which are at least one.
func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if g.isOwn(host) {
		return nil, ErrNotPublic
	}
	ips, err := g.lookup(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	ips = slices.DeleteFunc(ips, func(ip netip.Addr) bool { return !g.Permits(ip) })
	if len(ips) == 0 {
		return nil, ErrNotPublic
	}
	return ips, nil
}

// Dial checks the very address that it connects to, after DNS, so a name
// cannot resolve one way for the check and another way for the connection.
func (g *Guard) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	forbidden, err := g.forbiddenAt(ctx, host, port)
	if err != nil {
		return nil, err
	}
	exempt := strings.EqualFold(address, g.origin) || g.allowsName(host)
	switch proxied := g.proxy != nil && g.proxy.serves(address); {
	case proxied && exempt:
		return g.tunnelByName(ctx, host, port, forbidden)
	case proxied && g.proxy.resolves && hostName.MatchString(canonicalHost(host)):
		if g.looksPrivate(ctx, host) {
			return nil, ErrNotPublic
		}
		return g.tunnelByName(ctx, host, port, forbidden)
	case proxied:
		return g.tunnelChecked(ctx, host, port, forbidden)
	case !exempt && g.isOwn(host):
		return nil, ErrNotPublic
	}
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil || forbidden.has(target.Addr()) || !exempt && !g.Permits(target.Addr()) {
			return ErrNotPublic
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, address)
}

// Transport returns a new pool of connections that [Guard.Dial] makes. It ignores the
// environment's proxy, which would resolve names itself.
func (g *Guard) Transport() *http.Transport {
	return &http.Transport{
		DialContext:            g.Dial,
		TLSClientConfig:        &tls.Config{RootCAs: g.roots},
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    dialTimeout,
		MaxResponseHeaderBytes: 64 << 10,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        time.Minute,
	}
}

// Reason says why a request got no response. Unlike err, it names no URL and no address, so a stranger may see it.
func Reason(err error) string {
	if errors.Is(err, ErrNotPublic) {
		return ErrNotPublic.Error()
	} else if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return "the server did not answer in time"
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the URL's host name could not be resolved"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the server's TLS certificate is expired, for another name or from an unknown authority"
	}
	return "the connection to the server failed"
}

func (g *Guard) allowsName(host string) bool { return slices.Contains(g.hosts, canonicalHost(host)) }

// isOwn is only for names. An address is judged as one.
func (g *Guard) isOwn(host string) bool {
	host = canonicalHost(host)
	return hostName.MatchString(host) && slices.ContainsFunc(g.domains, func(domain string) bool { return isUnder(host, domain) })
}

func isUnder(host, domain string) bool { return strings.HasSuffix("."+host, "."+domain) }

func canonicalHost(host string) string {
	return strings.TrimSuffix(strings.ToLower(host), ".")
}
