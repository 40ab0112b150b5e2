package server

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

// Listen opens a TCP or Unix listener. Its errors name flag as the setting to change.
func Listen(flag string, a envoy.Address) (net.Listener, error) {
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
		if err := allowGroup(a.Socket); err != nil {
			l.Close()
			return nil, fmt.Errorf("%w\nChoose another address with %s", err, flag)
		}
	}
	return l, nil
}

// allowGroup lets the group connect to a socket in a setgid folder. That is how
// the containers of a pod, each with its own user, share a volume.
func allowGroup(socket string) error {
	folder, err := os.Stat(filepath.Dir(socket))
	if err != nil {
		return err
	}
	if folder.Mode()&os.ModeSetgid == 0 {
		return nil
	}
	return os.Chmod(socket, 0o660)
}

// removeIfStale removes a socket file that a killed process has left behind.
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

// resolve replaces the host of a TCP address with its IP address, which Envoy requires of a listener.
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

// baseURL returns the URL at which a client on this host reaches a listener.
func baseURL(scheme string, a netip.AddrPort) string {
	host := a.Addr().Unmap().String()
	if a.Addr().Unmap().IsUnspecified() {
		host = "localhost"
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(a.Port())))
}
