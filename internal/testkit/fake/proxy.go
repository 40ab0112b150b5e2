package fake

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"mcpgate/internal/testkit"
)

// A Proxy is a company's outbound proxy. Whatever it is asked for, it connects to one server on loopback.
type Proxy struct {
	URL    string // with its login
	CAFile string // the authority of the server behind it

	mu      sync.Mutex
	targets []string
}

// ProxyPassword is the password in a [Proxy]'s URL.
const ProxyPassword = "proxy-s3cret"

// NewProxy serves handler under a name that only the proxy knows.
func NewProxy(t testing.TB, name string, handler http.Handler) *Proxy {
	certificate, server := testkit.NewCertificate(t, name), httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	p := &Proxy{CAFile: certificate.CertFile}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.targets = append(p.targets, r.Host)
		p.mu.Unlock()
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if _, password, _ := r.BasicAuth(); password != ProxyPassword {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnel(w, server.Listener.Addr().String())
	}))
	t.Cleanup(proxy.Close)
	p.URL = "http://me:" + ProxyPassword + "@" + proxy.Listener.Addr().String()
	return p
}

// Targets returns each host:port that it was asked for, and forgets them.
func (p *Proxy) Targets() (targets []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	targets, p.targets = p.targets, nil
	return targets
}

func tunnel(w http.ResponseWriter, address string) {
	to, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer to.Close()
	from, _, _ := http.NewResponseController(w).Hijack()
	defer from.Close()
	_, _ = io.WriteString(from, "HTTP/1.1 200 OK\r\n\r\n")
	go io.Copy(to, from) //nolint:errcheck // it ends with the connections
	_, _ = io.Copy(from, to)
}
