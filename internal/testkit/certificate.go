package testkit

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
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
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
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)

	c := Certificate{CertFile: writePEM(t, "CERTIFICATE", certDER), KeyFile: writePEM(t, "PRIVATE KEY", keyDER), Roots: x509.NewCertPool()}
	c.Certificate, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	check(t, err)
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
	return map[string]string{"tls.crt": ReadFile(t, c.CertFile), "tls.key": ReadFile(t, c.KeyFile)}
}

func writePEM(t testing.TB, kind string, der []byte) string {
	t.Helper()
	return WriteFile(t, t.TempDir(), "tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
}
