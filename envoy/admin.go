package envoy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// admin is a client of Envoy's admin interface.
type admin struct{ client *http.Client }

func newAdmin(socket string) admin {
	return admin{&http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// listener returns the bound address, or an error while Envoy is not ready.
func (a admin) listener(ctx context.Context) (netip.AddrPort, error) {
	if _, err := a.ask(ctx, http.MethodGet, "/ready"); err != nil {
		return netip.AddrPort{}, err
	}
	line, err := a.ask(ctx, http.MethodGet, "/listeners")
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.ParseAddrPort(strings.TrimPrefix(strings.TrimSpace(line), "mcp::"))
}

// discourageClients makes every answer end its connection, by Connection: close or GOAWAY.
func (a admin) discourageClients(ctx context.Context) error {
	_, err := a.ask(ctx, http.MethodPost, "/drain_listeners?graceful&skip_exit")
	return err
}

func (a admin) closeListener(ctx context.Context) error {
	_, err := a.ask(ctx, http.MethodPost, "/drain_listeners")
	return err
}

// busy reports whether a request is open, or an answer is still being written.
func (a admin) busy(ctx context.Context) (bool, error) {
	const gauges = `^(http\.mcp\.downstream_(rq_active|cx_tx_bytes_buffered)|http2\.streams_active)$`
	stats, err := a.ask(ctx, http.MethodGet, "/stats?filter="+url.QueryEscape(gauges))
	for line := range strings.Lines(stats) {
		if !strings.HasSuffix(line, ": 0\n") {
			return true, nil
		}
	}
	return false, err
}

func (a admin) ask(ctx context.Context, method, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://envoy"+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: Envoy answered %s", method, path, resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}
