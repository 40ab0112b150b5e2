package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"syscall"

	"mcpgate/internal/egress"
)

// ErrNotPublic means that the address guard refused to connect.
var ErrNotPublic = egress.ErrNotPublic

// ErrTooLarge means that a response is past its size limit.
var ErrTooLarge = errors.New("the download is larger than the limit")

// StatusError is an HTTP status other than 200.
type StatusError int

func (e StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %s", int(e), http.StatusText(int(e))))
}

// A refusal is an error of this package's, which explain recovers after net/http has wrapped it.
type refusal string

func (r refusal) Error() string { return string(r) }

// An outage is a failure of the network.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// IsTransient reports whether a request that failed with err is worth sending again. The statuses are those that npm retries.
func IsTransient(err error) bool {
	status, _ := errors.AsType[StatusError](err)
	return is[outage](err) || status >= 500 || status == http.StatusRequestTimeout || status == 420 || status == http.StatusTooManyRequests
}

// explain replaces an error, whose text may hold addresses and paths, with a safe description of its cause.
func explain(err error) error {
	if own, ok := errors.AsType[refusal](err); ok {
		return own
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the download could not be stored: %w", file.Err)
	}
	if proxy, ok := errors.AsType[egress.ProxyError](err); ok && !errors.Is(err, context.Canceled) {
		return explainProxy(proxy)
	}
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, ErrNotPublic):
		return ErrNotPublic
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("the download was stopped: %w", context.Canceled)
	case errors.Is(err, egress.ErrUnresolved):
		return fmt.Errorf("%w; if only the proxy can resolve it, set the notary's allow or proxy-resolves flag", egress.ErrUnresolved)
	case is[*net.DNSError](err):
		return outage{errors.New("the host name could not be resolved")}
	case network != nil && network.Timeout():
		return outage{fmt.Errorf("the server took too long: %w", context.DeadlineExceeded)}
	case is[*tls.CertificateVerificationError](err):
		return errors.New("the server's TLS certificate is expired, for another name or from an unknown authority")
	case errors.Is(err, http.ErrSchemeMismatch), is[tls.RecordHeaderError](err):
		return errors.New("the server does not speak TLS")
	case errors.Is(err, syscall.ECONNREFUSED):
		return outage{errors.New("the server refused the connection")}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return outage{errors.New("the server broke off before the end")}
	}
	return outage{errors.New("the connection to the server failed")}
}

func explainProxy(err egress.ProxyError) error {
	switch {
	case is[*tls.CertificateVerificationError](err):
		return errors.New("the proxy's TLS certificate is expired, for another name or from an unknown authority")
	case err.Status == 0:
		return outage{errors.New("the proxy could not be reached; correct its URL, or set the notary's proxy flag to none")}
	case err.Status == http.StatusProxyAuthRequired:
		return errors.New("the proxy answered 407; give its login in its URL, as in http://user:password@proxy.example:3128")
	case err.Status >= 500:
		return outage{fmt.Errorf("the proxy answered %d; if it cannot reach this host, add the host to NO_PROXY", err.Status)}
	}
	return fmt.Errorf("the proxy answered %d; it may not allow this host, or may want names, which the notary's proxy-resolves flag gives it", err.Status)
}

func is[E error](err error) bool {
	var target E
	return errors.As(err, &target)
}
