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
	"time"
)

// An Admin is a client of Envoy's admin interface.
type Admin struct{ client *http.Client }

// NewAdmin reaches the interface on a Unix socket.
func NewAdmin(socket string) Admin {
	return Admin{&http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// ServeMetrics answers with Envoy's statistics in Prometheus's format. Nothing
// of the request reaches the admin interface.
func (a Admin) ServeMetrics(w http.ResponseWriter, r *http.Request) {
	stats, err := a.ask(r.Context(), http.MethodGet, "/stats/prometheus")
	if err != nil {
		http.Error(w, "Envoy is not answering: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(w, stats) // the scraper has gone
}

// Drain asks clients to close their connections, goes on accepting new ones for
// delay, then closes the listener and waits until no call is in flight.
func (a Admin) Drain(ctx context.Context, delay time.Duration) error {
	if err := a.discourageClients(ctx); err != nil {
		return err
	}
	if err := sleep(ctx, delay); err != nil {
		return err
	}
	if err := a.closeListener(ctx); err != nil {
		return err
	}
	// One quiet reading is not enough: a client that has just connected has yet to send its request.
	for quiet := 0; quiet < 4; quiet++ {
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
		busy, err := a.busy(ctx)
		if err != nil {
			return err
		}
		if busy {
			quiet = -1
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// listener returns the bound address, or an error while Envoy is not ready.
func (a Admin) listener(ctx context.Context) (netip.AddrPort, error) {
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
func (a Admin) discourageClients(ctx context.Context) error {
	_, err := a.ask(ctx, http.MethodPost, "/drain_listeners?graceful&skip_exit")
	return err
}

func (a Admin) closeListener(ctx context.Context) error {
	_, err := a.ask(ctx, http.MethodPost, "/drain_listeners")
	return err
}

// busy reports whether a request is open, or an answer is still being written.
func (a Admin) busy(ctx context.Context) (bool, error) {
	const gauges = `^(http\.mcp\.downstream_(rq_active|cx_tx_bytes_buffered)|http2\.streams_active)$`
	stats, err := a.ask(ctx, http.MethodGet, "/stats?filter="+url.QueryEscape(gauges))
	for line := range strings.Lines(stats) {
		if !strings.HasSuffix(line, ": 0\n") {
			return true, nil
		}
	}
	return false, err
}

func (a Admin) ask(ctx context.Context, method, path string) (string, error) {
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
