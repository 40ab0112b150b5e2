package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"mcpgate/envoy"
)

// addressFlag is an address as a pflag.Value.
type addressFlag struct{ envoy.Address }

func loopback(port uint16) addressFlag {
	return addressFlag{envoy.Address{Host: "127.0.0.1", Port: port}}
}

func (a *addressFlag) Set(text string) (err error) {
	a.Address, err = envoy.ParseAddress(text)
	return err
}

func (a *addressFlag) String() string {
	if a.Address == (envoy.Address{}) {
		return ""
	}
	return a.Address.String()
}

func (*addressFlag) Type() string { return "address" }

// resolve turns the host into the IP address that a listener needs.
func resolve(flag string, a envoy.Address) (envoy.Address, error) {
	if a.Socket != "" {
		return a, fmt.Errorf("%s cannot be a Unix socket: write host:port", flag)
	}
	tcp, err := net.ResolveTCPAddr("tcp", a.String())
	if err != nil {
		return a, fmt.Errorf("%w\nGive %s an IP address of this host", err, flag)
	}
	return envoy.Address{Host: tcp.IP.String(), Port: a.Port}, nil
}

// listen opens the address that flag gave.
func listen(flag string, a envoy.Address) (net.Listener, error) {
	if a.Socket != "" {
		removeIfStale(a.Socket)
	}
	l, err := net.Listen(a.Network(), a.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use: stop what listens there, or choose another address with %s", a, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nChoose another address with %s", err, flag)
	}
	if a.Socket != "" {
		if err := shareWithGroup(a.Socket); err != nil {
			l.Close()
			return nil, fmt.Errorf("%w\nChoose another address with %s", err, flag)
		}
	}
	return l, nil
}

// shareWithGroup opens a socket to the group of a setgid folder. That is how the
// containers of a pod, each under its own user, share a volume.
func shareWithGroup(socket string) error {
	folder, err := os.Stat(filepath.Dir(socket))
	if err != nil || folder.Mode()&os.ModeSetgid == 0 {
		return err
	}
	return os.Chmod(socket, 0o660)
}

// removeIfStale clears the socket that a killed processor leaves behind.
func removeIfStale(socket string) {
	if info, err := os.Lstat(socket); err != nil || info.Mode().Type() != os.ModeSocket {
		return
	}
	conn, err := net.Dial("unix", socket)
	if err == nil {
		conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		os.Remove(socket)
	}
}

// baseURL is how a client on this host reaches a listener.
func baseURL(scheme string, a netip.AddrPort) string {
	host := a.Addr().Unmap().String()
	if a.Addr().Unmap().IsUnspecified() {
		host = "localhost"
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(a.Port())))
}
