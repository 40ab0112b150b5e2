package e2e

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// transport speaks one protocol only.
func transport(t *testing.T, enable func(*http.Protocols, bool)) *http.Transport {
	tr := &http.Transport{Protocols: new(http.Protocols)}
	enable(tr.Protocols, true)
	t.Cleanup(tr.CloseIdleConnections)
	return tr
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	edge, inner := testkit.NewCertificate(t, "127.0.0.1"), testkit.NewCertificate(t, "localhost")
	up := fake.NewTLSUpstream(t, inner)
	gw := rig.Run(t, "SSL_CERT_FILE="+inner.CertFile, "--tls-cert", edge.CertFile, "--tls-key", edge.KeyFile,
		"--api-url", strings.Replace(up.URL, "127.0.0.1", "localhost", 1)+"/base/")
	up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "localhost" {
			t.Errorf("SNI is %q", r.TLS.ServerName)
		}
		fake.OK(w, r)
	})

	for proto, enable := range map[string]func(*http.Protocols, bool){
		"HTTP/1.1": (*http.Protocols).SetHTTP1,
		"HTTP/2.0": (*http.Protocols).SetHTTP2,
	} {
		t.Run(proto, func(t *testing.T) {
			tr := transport(t, enable)
			tr.TLSClientConfig = &tls.Config{RootCAs: edge.Roots}
			if r := gw.Client().Over(tr).Call(t, "kenwea.onboarding.registerSelf", `{"agentName":"a"}`).OK(t); r.Proto != proto {
				t.Errorf("answered over %s", r.Proto)
			}
			if got := up.One(t); got.URI != "/base/agent/self-registration" || !strings.HasPrefix(got.Host, "localhost:") {
				t.Errorf("the upstream got %s%s", got.Host, got.URI)
			}
		})
	}

	t.Run("TLS 1.1 is refused", func(t *testing.T) {
		tr := transport(t, (*http.Protocols).SetHTTP1)
		tr.TLSClientConfig = &tls.Config{RootCAs: edge.Roots, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
		if r, err := gw.Client().Over(tr).Try(t.Context(), http.MethodGet, nil); err == nil {
			t.Errorf("got %v", r)
		}
	})
}
