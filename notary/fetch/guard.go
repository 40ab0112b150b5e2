package fetch

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"code.dny.dev/ssrf"
)

const dialTimeout = 10 * time.Second

var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*$`)

// guard decides which addresses may be dialled: public ones, and the operator's exceptions.
type guard struct {
	addresses *ssrf.Guardian
	hosts     []string // exempt on every port
	origin    string   // a host and port that is exempt, if any
}

func newGuard(allow []string) (guard, error) {
	var g guard
	var prefixes []netip.Prefix
	for _, entry := range allow {
		entry = canonicalHost(strings.TrimSpace(entry))
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			prefixes = append(prefixes, prefix)
		} else if ip, err := netip.ParseAddr(strings.Trim(entry, "[]")); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		} else if hostName.MatchString(entry) {
			g.hosts = append(g.hosts, entry)
		} else if entry != "" {
			return guard{}, fmt.Errorf("cannot allow %q: give an IP address, a CIDR range or a host name, with no scheme or port", entry)
		}
	}
	// A prefix only ever contains addresses of its own family, so one list serves both.
	g.addresses = ssrf.New(ssrf.WithAnyPort(), ssrf.WithAllowedV4Prefixes(prefixes...), ssrf.WithAllowedV6Prefixes(prefixes...))
	return g, nil
}

// dial checks the actual address that it connects to, after DNS, so a name
// cannot resolve one way for the check and another way for the connection.
func (g guard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if !g.exempts(address) {
		dialer.Control = g.addresses.Safe
	}
	return dialer.DialContext(ctx, network, address)
}

func (g guard) exempts(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && (strings.EqualFold(address, g.origin) || slices.Contains(g.hosts, canonicalHost(host)))
}

func canonicalHost(host string) string {
	return strings.TrimSuffix(strings.ToLower(host), ".")
}
