package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// Forbidding returns a Guard whose [Options.Forbidden] are these.
func (g *Guard) Forbidding(addresses []string) *Guard {
	forbidding := *g
	forbidding.forbidden = addresses
	return &forbidding
}

// Forbidden returns its [Options.Forbidden].
func (g *Guard) Forbidden() []string { return g.forbidden }

// AddressesOf returns each host:port at which a listener of this machine is reached. A Unix socket has none.
func AddressesOf(listener net.Addr) (addresses []string) {
	tcp, ok := listener.(*net.TCPAddr)
	if !ok {
		return nil
	}
	if tcp.IP.IsUnspecified() {
		interfaces, _ := net.InterfaceAddrs() // without them, loopback is still covered
		for _, address := range interfaces {
			if network, ok := address.(*net.IPNet); ok {
				addresses = append(addresses, net.JoinHostPort(network.IP.String(), strconv.Itoa(tcp.Port)))
			}
		}
	}
	return append(addresses, tcp.String())
}

// An addressSet takes all of loopback, and the unspecified address that leads there, as one address.
type addressSet []netip.Addr

func (s addressSet) has(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	return slices.ContainsFunc(s, func(member netip.Addr) bool {
		member = member.Unmap().WithZone("")
		return member == ip || isLocal(member) && isLocal(ip)
	})
}

func isLocal(ip netip.Addr) bool { return ip.IsLoopback() || ip.IsUnspecified() }

// forbiddenAt returns the addresses that are forbidden at a port, or an error if host is forbidden by name.
// It resolves names at each dial, since a database can move.
func (g *Guard) forbiddenAt(ctx context.Context, host, port string) (all addressSet, _ error) {
	if len(g.forbidden) == 0 {
		return nil, nil
	}
	number, err := net.DefaultResolver.LookupPort(ctx, "tcp", port) // as the dialer reads it: 080 and http are 80
	if err != nil {
		return nil, err
	}
	for _, address := range g.forbidden {
		name, at, _ := net.SplitHostPort(address)
		if n, _ := strconv.Atoi(at); n != number {
			continue
		}
		if canonicalHost(name) == canonicalHost(host) {
			return nil, ErrNotPublic
		}
		ips, err := g.lookup(ctx, "ip", name)
		if lookup, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !lookup.IsNotFound) {
			return nil, err
		}
		all = append(all, ips...)
	}
	return all, nil
}
