//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// No call in this file ever connects or binds a socket, or sends to an address.

// resolver is the name server in the job's resolv.conf.
const resolver = "127.0.0.1:53"

func (s *supervisor) recordNetwork(attempt string) {
	s.seen.network.add(attempt)
	s.recordOrder()
}

// recordOrder is called while a network attempt is blocked, so whatever it could have sent has been opened by now.
func (s *supervisor) recordOrder() {
	if len(s.seen.credentials.entries) > 0 || s.home != nil && s.home.anyOpened() {
		s.seen.networkAfterCredentials = true
	}
}

// socket allows ordinary sockets, because otherwise their destinations would never be observed.
func (s *supervisor) socket(c *call) error {
	family, kind, protocol := uint32(c.args[0]), c.args[1]&0xf, uint32(c.args[2])
	internet := family == unix.AF_INET || family == unix.AF_INET6
	switch {
	case family == unix.AF_UNIX,
		internet && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP),
		internet && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		return errProceed
	case family == unix.AF_NETLINK: // libc lists the interfaces this way before a lookup
		return unix.EAFNOSUPPORT
	}
	s.recordNetwork(fmt.Sprintf("socket family %d type %d", family, kind))
	return unix.EAFNOSUPPORT
}

// connect pretends to succeed for DNS over UDP, so that the program goes on to send its query.
func (s *supervisor) connect(c *call) error {
	to := s.address(c, c.args[1], c.args[2])
	if s.proxy.IsValid() && to == s.proxy.String() && c.protocol() == "TCP" {
		return s.connectToProxy(c)
	}
	if strings.HasSuffix(to, "/run/nscd/socket") && !c.isInternet() { // libc tries it before every lookup
		return unix.ENOENT
	}
	s.recordNetwork(to)
	if strings.HasSuffix(to, ":53") && c.isUDP() && !s.worker {
		return nil
	}
	return unix.ENETUNREACH
}

// bind pretends to succeed for an unspecified port, which clients ask for before they connect.
func (s *supervisor) bind(c *call) error {
	on := s.address(c, c.args[1], c.args[2])
	if strings.HasSuffix(on, ":0") {
		return nil
	}
	s.recordNetwork("listen " + on)
	return unix.EACCES
}

func (s *supervisor) listen(*call) error {
	s.recordNetwork("listen")
	return unix.EACCES
}

func (s *supervisor) sendto(c *call) error {
	if c.args[4] == 0 && !c.isInternet() {
		return errProceed // with no address, it can reach only the other half of a socket pair
	}
	return s.refuseSend(c, c.args[4], c.args[5], c.args[1], c.args[2])
}

// sendmsg is refused even on a socket pair, since its address is behind a pointer. It serves sendmmsg too, whose
// first message starts in the same way.
func (s *supervisor) sendmsg(c *call) error {
	header := c.words(c.args[1], 3) // name, its length, buffers
	buffer := c.words(header[2], 2) // base, length
	return s.refuseSend(c, header[0], header[1], buffer[0], buffer[1])
}

func (s *supervisor) refuseSend(c *call, address, addressSize, data, dataSize uint64) error {
	if address != 0 {
		s.recordNetwork(s.address(c, address, addressSize))
	}
	if c.isUDP() {
		packet, _ := c.read(data, int(min(dataSize, 512)))
		if name, ok := queriedName(packet); ok {
			s.seen.dns.add(name)
			s.recordOrder()
		}
	}
	return unix.ENETUNREACH
}

func queriedName(packet []byte) (name string, ok bool) {
	var p dnsmessage.Parser
	if header, err := p.Start(packet); err != nil || header.Response || header.OpCode != 0 {
		return "", false
	}
	q, err := p.Question()
	return strings.ToLower(strings.TrimSuffix(q.Name.String(), ".")), err == nil && q.Class == dnsmessage.ClassINET
}

// address describes a struct sockaddr. An address that cannot be read still counts as an attempt.
func (s *supervisor) address(c *call, pointer, size uint64) string {
	raw, _ := c.read(pointer, int(min(uint32(size), unix.SizeofSockaddrAny)))
	if len(raw) < 4 {
		return "unknown address"
	}
	port := binary.BigEndian.Uint16(raw[2:])
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET && len(raw) >= 8:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port).String()
	case family == unix.AF_INET6 && len(raw) >= 24:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])).Unmap(), port).String()
	case family == unix.AF_UNIX && raw[2] == 0:
		return "@" + string(bytes.TrimRight(raw[3:], "\x00"))
	case family == unix.AF_UNIX:
		return s.show(unix.ByteSliceToString(raw[2:]))
	}
	return "unknown address"
}

// words reads n 64-bit words, with zeros for what cannot be read.
func (c *call) words(address uint64, n int) []uint64 {
	raw, _ := c.read(address, 8*n)
	words := make([]uint64, n)
	_, _ = binary.Decode(raw, binary.NativeEndian, words)
	return words
}

// protocol names the socket in the first argument, such as "TCP", "UDPv6" or "UNIX-STREAM".
func (c *call) protocol() string {
	var buf [32]byte
	_, _ = unix.Getxattr(c.fd(0), "system.sockprotoname", buf[:])
	return unix.ByteSliceToString(buf[:])
}

func (c *call) isUDP() bool      { return strings.HasPrefix(c.protocol(), "UDP") }
func (c *call) isInternet() bool { return !strings.HasPrefix(c.protocol(), "UNIX") }
