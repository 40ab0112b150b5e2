package e2e

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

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
			tr := rig.Transport(t, enable)
			tr.TLSClientConfig = &tls.Config{RootCAs: edge.Roots}
			if r := gw.Client().Over(tr).Call(t, "kenwea.onboarding.registerSelf", `{"agentName":"a"}`).OK(t); r.Proto != proto {
				t.Errorf("responded over %s", r.Proto)
			}
			if got := up.One(t); got.URI != "/base/agent/self-registration" || !strings.HasPrefix(got.Host, "localhost:") {
				t.Errorf("the upstream got %s%s", got.Host, got.URI)
			}
		})
	}

	t.Run("TLS 1.1 is refused", func(t *testing.T) {
		tr := rig.Transport(t, (*http.Protocols).SetHTTP1)
		tr.TLSClientConfig = &tls.Config{RootCAs: edge.Roots, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
		if r, err := gw.Client().Over(tr).Try(t.Context(), http.MethodGet, nil); err == nil || !strings.Contains(err.Error(), "protocol version") {
			t.Errorf("got %v, %v", r, err)
		}
	})
}

func TestRenewedCertificatesAreServed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	served := testkit.NewCertificate(t, "127.0.0.1")
	testkit.WriteVolume(t, dir, served.Files(t))
	gw := rig.Run(t, "--demo", "--tls-cert", filepath.Join(dir, "tls.crt"), "--tls-key", filepath.Join(dir, "tls.key"))
	u, _ := url.Parse(gw.URL)

	each := func(put func(path, text string) error) func(map[string]string) {
		return func(files map[string]string) {
			for name, text := range files {
				if err := put(filepath.Join(dir, name), text); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	write := func(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	for _, c := range []struct {
		how     string
		install func(files map[string]string)
	}{
		{"swapped, as by Kubernetes", func(files map[string]string) { testkit.WriteVolume(t, dir, files) }},
		{"relinked, as by certbot", each(func(path, text string) error {
			return errors.Join(write(path+".2", text), os.Remove(path), os.Symlink(path+".2", path))
		})},
		{"renamed", each(func(path, text string) error {
			return errors.Join(write(path+".new", text), os.Rename(path+".new", path))
		})},
		{"rewritten", each(write)},
	} {
		served = testkit.NewCertificate(t, "127.0.0.1")
		c.install(served.Files(t))
		testkit.Eventually(t, "a certificate that was "+c.how+" is served", func() bool { return served.Served(u.Host) })
	}

	next := testkit.NewCertificate(t, "127.0.0.1")
	chain, key := next.Files(t)["tls.crt"], next.Files(t)["tls.key"]
	for message, incomplete := range map[string]map[string]string{
		"does not match":            {"tls.crt": chain, "tls.key": served.Files(t)["tls.key"]},
		"the middle of a PEM block": {"tls.crt": chain + chain[:100], "tls.key": key},
	} {
		each(write)(incomplete)
		testkit.Eventually(t, "the log says "+message, func() bool { return strings.Contains(gw.Log(), message) })
		if !served.Served(u.Host) {
			t.Errorf("the old certificate is gone, after %q", message)
		}
	}
	each(write)(next.Files(t))
	testkit.Eventually(t, "the complete pair is served", func() bool { return next.Served(u.Host) })
}
