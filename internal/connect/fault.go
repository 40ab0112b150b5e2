package connect

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"mcpgate/mcpcore/client"
)

// A Fault is a failure to reach an endpoint, with what the user can do about it.
type Fault struct {
	Problem, Fix string
	// Sent is false when the server cannot have seen the request.
	Sent bool
	// TLS is set when the TLS handshake failed, so a retry would fail too.
	TLS bool
}

func (f *Fault) Error() string { return f.Problem + "; " + f.Fix }

// Explain turns a [*client.TransportError] from c into a [*Fault]. It returns any
// other error, or nil, unchanged.
func Explain(c *client.Client, err error) error {
	if transport, ok := errors.AsType[*client.TransportError](err); ok {
		return faultOf(c.URL(), transport)
	}
	return err
}

func faultOf(u *url.URL, err *client.TransportError) *Fault {
	host, cause, connected := u.Host, err.Error(), err.Connected
	network, _ := errors.AsType[net.Error](err)
	handshake := func(problem, fix string) *Fault { return &Fault{Problem: problem, Fix: fix, TLS: true} }
	switch {
	case is[*net.DNSError](err):
		return &Fault{Problem: "the name of " + host + " does not resolve", Fix: "check its spelling, and this machine's DNS or VPN"}
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Fault{Problem: "the connection was refused (" + cause + ")", Fix: "start the gateway, or correct the URL's host and port", Sent: connected}
	case errors.Is(err, http.ErrSchemeMismatch), is[tls.RecordHeaderError](err) && !connected:
		return handshake(host+" does not speak TLS", "write http:// in the URL, or start the gateway with --tls-cert and --tls-key")
	case is[x509.HostnameError](err):
		return handshake("the certificate is for another name ("+cause+")", "use a name that the certificate has, or issue one for "+u.Hostname())
	case is[x509.UnknownAuthorityError](err):
		return handshake("the certificate is from an authority that is not trusted", "pass that authority's certificate with --ca-file")
	case is[*tls.CertificateVerificationError](err):
		return handshake("the certificate is not valid ("+cause+")", "renew it, or correct this machine's clock")
	case strings.Contains(cause, "remote error: tls:"): // crypto/tls has no error type for an alert.
		f := handshake("the server ended the TLS connection ("+cause+")", "if it wants a client certificate, pass one that it trusts with --tls-cert and --tls-key")
		f.Sent = connected
		return f
	case network != nil && network.Timeout():
		return &Fault{Problem: host + " did not answer in time", Fix: "check the URL's host and port, any firewall between, and the gateway's load", Sent: connected}
	case !connected:
		return &Fault{Problem: host + " cannot be reached (" + cause + ")", Fix: "check the URL, the network and any HTTPS_PROXY"}
	case u.Scheme == "http" && !err.EverResponded:
		return &Fault{Problem: "the connection broke (" + cause + ")", Fix: "if that port speaks TLS, write https:// in the URL; otherwise see the gateway's log", Sent: true}
	}
	return &Fault{Problem: "the connection broke (" + cause + ")", Fix: "see the log of the gateway, and of any proxy before it", Sent: true}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
