package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Certificate is self-signed, so its CertFile also serves as a CA file.
type Certificate struct {
	tls.Certificate
	CertFile, KeyFile string
	// Roots trusts this certificate alone.
	Roots *x509.CertPool
}

// NewCertificate makes a certificate for a DNS name, an IP address or a spiffe:// id.
func NewCertificate(t testing.TB, host string) Certificate {
	t.Helper()
	key := must(t, func() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) })
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "mcpgate test"},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(time.Hour),
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else if id, err := url.Parse(host); err == nil && id.Scheme == "spiffe" {
		template.URIs = []*url.URL{id}
	} else {
		template.DNSNames = []string{host}
	}
	certDER := must(t, func() ([]byte, error) {
		return x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	})
	keyDER := must(t, func() ([]byte, error) { return x509.MarshalPKCS8PrivateKey(key) })

	c := Certificate{CertFile: writePEM(t, "CERTIFICATE", certDER), KeyFile: writePEM(t, "PRIVATE KEY", keyDER), Roots: x509.NewCertPool()}
	c.Certificate = must(t, func() (tls.Certificate, error) { return tls.LoadX509KeyPair(c.CertFile, c.KeyFile) })
	c.Roots.AddCert(c.Leaf)
	return c
}

// Served reports whether a new connection to address is shown this certificate.
func (c Certificate) Served(address string) bool {
	conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true}) // it is compared byte for byte
	if err != nil {
		return false
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].Equal(c.Leaf)
}

// Files returns the contents of a Kubernetes TLS Secret.
func (c Certificate) Files(t testing.TB) map[string]string {
	t.Helper()
	read := func(file string) string { return string(must(t, func() ([]byte, error) { return os.ReadFile(file) })) }
	return map[string]string{"tls.crt": read(c.CertFile), "tls.key": read(c.KeyFile)}
}

func writePEM(t testing.TB, kind string, der []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "tls.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}
