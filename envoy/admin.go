package envoy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/wait"
)

// An Admin is a client of Envoy's admin interface.
type Admin struct{ client *http.Client }

// NewAdmin returns a client of the admin interface on a Unix socket.
func NewAdmin(socket string) Admin {
	return Admin{&http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// ServeMetrics responds with Envoy's statistics in Prometheus's format. No part
// of the request is passed to the admin interface.
func (a Admin) ServeMetrics(w http.ResponseWriter, r *http.Request) {
	stats, err := a.request(r.Context(), http.MethodGet, "/stats/prometheus")
	if err != nil {
		http.Error(w, "Envoy is not answering: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(w, stats) // An error means that the scraper has disconnected.
}

// Drain asks clients to close their connections, keeps accepting new ones for
// delay, then closes the listener and waits until no call is in flight.
func (a Admin) Drain(ctx context.Context, delay time.Duration) error {
	// A graceful drain makes every response close its connection, with Connection: close or GOAWAY.
	if _, err := a.request(ctx, http.MethodPost, "/drain_listeners?inboundonly&graceful&skip_exit"); err != nil {
		return err
	}
	if err := wait.Sleep(ctx, delay); err != nil {
		return err
	}
	if _, err := a.request(ctx, http.MethodPost, "/drain_listeners?inboundonly"); err != nil {
		return err
	}
	// Envoy must be idle several times in a row, because a client that has just
	// connected may not have sent its request yet.
	for idle := 0; idle < 4; {
		if err := wait.Sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
		busy, err := a.busy(ctx)
		if err != nil {
			return err
		}
		if busy {
			idle = 0
		} else {
			idle++
		}
	}
	return nil
}

// listenAddress returns the address that Envoy has bound, or an error while Envoy is not ready.
func (a Admin) listenAddress(ctx context.Context) (netip.AddrPort, error) {
	if _, err := a.request(ctx, http.MethodGet, "/ready"); err != nil {
		return netip.AddrPort{}, err
	}
	listeners, err := a.request(ctx, http.MethodGet, "/listeners")
	if err != nil {
		return netip.AddrPort{}, err
	}
	first, _, _ := strings.Cut(listeners, "\n")
	return netip.ParseAddrPort(strings.TrimPrefix(first, "mcp::"))
}

// Unread returns the bytes of replies that Envoy holds, because their clients have not read them yet.
func (a Admin) Unread(ctx context.Context) (int, error) {
	return a.sum(ctx, `http\.mcp\.downstream_cx_tx_bytes_buffered|http2\.pending_send_bytes`)
}

// CheckAccepting returns an error if Envoy refuses every request, or cannot be asked.
func (a Admin) CheckAccepting(ctx context.Context) error {
	const shedding, drained = "overload.envoy.overload_actions.stop_accepting_requests.active", "listener_manager.listener_stopped"
	stats, err := a.request(ctx, http.MethodGet, "/stats?filter="+url.QueryEscape("^("+shedding+"|"+drained+")$"))
	if err != nil {
		return fmt.Errorf("no answer from Envoy: %w", err)
	}
	switch {
	case strings.Contains(stats, shedding+": 1"):
		return errors.New("no memory is left in Envoy, which refuses every request")
	case strings.Contains(stats, drained) && !strings.Contains(stats, drained+": 0"):
		return errors.New("a drain has closed Envoy's listener: restart Envoy")
	}
	return nil
}

// busy reports whether a request is open, or a response is still being written.
func (a Admin) busy(ctx context.Context) (bool, error) {
	n, err := a.sum(ctx, `http\.(mcp|relay)\.downstream_(rq_active|cx_tx_bytes_buffered)|http2\.streams_active`)
	return n > 0, err
}

// sum adds up the gauges whose names match a pattern.
func (a Admin) sum(ctx context.Context, pattern string) (total int, _ error) {
	stats, err := a.request(ctx, http.MethodGet, "/stats?type=Gauges&filter="+url.QueryEscape("^("+pattern+")$"))
	for line := range strings.Lines(stats) {
		_, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		n, _ := strconv.Atoi(value)
		total += n
	}
	return total, err
}

func (a Admin) request(ctx context.Context, method, path string) (string, error) {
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
