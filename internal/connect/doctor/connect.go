package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"mcpgate/mcpcore/client"
)

// connect checks the connection and TLS with one request, which carries no key.
// It returns the health route's response, or nil if there is no going on.
func (e *exam) connect(ctx context.Context) *client.Response {
	u := e.client.URL()
	r, err := e.client.Health(ctx)
	fault, _ := errors.AsType[*client.Fault](err)
	e.Connection = pass("%s", u.Host)
	switch {
	case fault != nil && fault.TLS:
		e.TLS = diagnose(fault)
	case fault != nil && fault.Sent && u.Scheme == "http" && speaksTLS(ctx, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))):
		e.TLS = fail(u.Host+" speaks TLS, and the URL does not", "write https:// in the URL")
	case fault != nil:
		e.Connection = diagnose(fault)
	case r.TLS != nil:
		e.TLS = pass("%s; the certificate is good until %s", tls.VersionName(r.TLS.Version), r.TLS.PeerCertificates[0].NotAfter.Format(time.DateOnly))
	case e.client.Exposed():
		e.TLS = fail("the key would cross the network unencrypted", "write https:// in the URL, and start the gateway with --tls-cert and --tls-key")
	default:
		e.TLS = skip("the URL is http://")
	}
	return r
}

// speaksTLS explains a dropped connection, which is all that Envoy gives plain HTTP on such a port.
func speaksTLS(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err == nil || untrusted
}
