package egress

import (
	"context"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"mcpgate/internal/testkit/fake"
)

// Every connection here ends at the test's proxy, and no name is looked up.
func TestTheGuardHoldsBehindACompanysProxy(t *testing.T) {
	proxy := fake.NewProxy(t, "any.example", http.NotFoundHandler())
	base, _ := New(Options{Allow: []string{"allowed.example"}})
	base.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		known := map[string]string{"public.example": "93.184.216.34", "intranet.example": "10.0.0.1", "10.0.0.1": "10.0.0.1"}
		if ip, err := netip.ParseAddr(known[host]); err == nil {
			return []netip.Addr{ip}, nil
		}
		return nil, &net.DNSError{IsNotFound: true}
	}
	const refused, unresolved = "refused", "unresolved"
	for host, want := range map[string][2]string{ // without and with Resolves
		"public.example":      {"93.184.216.34:443", "public.example:443"},
		"unknown.example":     {unresolved, "unknown.example:443"},
		"allowed.example":     {"allowed.example:443", "allowed.example:443"},
		"intranet.example":    {refused, refused},
		"10.0.0.1":            {refused, refused},
		"10.1":                {unresolved, unresolved},
		"0xa.0x1":             {unresolved, unresolved},
		"wiki":                {unresolved, refused},
		"wiki.corp.local":     {unresolved, refused},
		"wiki.CORP.internal.": {unresolved, refused},
	} {
		for i, resolves := range []bool{false, true} {
			g, _ := base.Through(Proxy{URL: proxy.URL, Resolves: resolves})
			conn, err := g.Dial(t.Context(), "tcp", host+":443")
			got := strings.Join(proxy.Targets(), " ")
			switch {
			case err == nil:
				conn.Close()
			case errors.Is(err, ErrNotPublic):
				got += refused
			case errors.Is(err, ErrUnresolved):
				got += unresolved
			}
			if got != want[i] {
				t.Errorf("%s, resolves=%t: got %q, %v; want %s", host, resolves, got, err, want[i])
			}
		}
	}

	g, _ := base.Through(Proxy{URL: proxy.URL, Except: "a.example, .corp.example,10.0.0.0/8"})
	for address, want := range map[string]bool{"a.example:443": false, "npm.corp.example:8443": false, "10.0.0.1:443": false, "localhost:443": false, "b.example:443": true} {
		if g.proxy.serves(address) != want {
			t.Errorf("%s: want proxied=%t", address, want)
		}
	}
}

func TestAProxyOverTLS(t *testing.T) {
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer proxy.Close()
	g, _ := New(Options{Allow: []string{"a.example"}, Proxy: proxy.URL})
	g, _ = g.WithAuthorities(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}))
	if _, err := g.Dial(t.Context(), "tcp", "a.example:443"); !errors.Is(err, ProxyError{Status: http.StatusForbidden}) {
		t.Errorf("got %v", err)
	}
}
