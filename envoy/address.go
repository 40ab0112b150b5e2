package envoy

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// An Address is a host and port, or a Unix socket.
type Address struct {
	Host   string
	Port   uint16
	Socket string
}

// ParseAddress reads host:port, :port (every IPv4 interface) or unix:PATH.
func ParseAddress(text string) (Address, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok && path != "" {
		return Address{Socket: path}, nil
	}
	host, digits, splitErr := net.SplitHostPort(text)
	port, err := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || err != nil {
		return Address{}, fmt.Errorf("%q is not an address: write host:port, such as 127.0.0.1:8083", text)
	}
	if host == "" {
		host = "0.0.0.0"
	}
	return Address{Host: host, Port: uint16(port)}, nil
}

// IsIP reports whether the host needs no DNS.
func (a Address) IsIP() bool {
	_, err := netip.ParseAddr(a.Host)
	return err == nil
}

// Network and String make an Address a [net.Addr].
func (a Address) Network() string {
	if a.Socket != "" {
		return "unix"
	}
	return "tcp"
}

func (a Address) String() string {
	if a.Socket != "" {
		return a.Socket
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}
