// Package client speaks to an MCP endpoint over HTTP, in either era.
//
// [Client.Post] sends one message as it is, once, and [Client.Connect] opens a
// conversation on top of that. Messages stay raw JSON, so ids and numbers keep
// their digits. No error holds the key, and no redirect is followed.
package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
)

// Options say who is calling, and whom to trust. All may be empty.
type Options struct {
	// Key is an API key or an access token, as it was typed: see [CleanKey].
	Key string
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
}

// A Client is safe for concurrent use.
type Client struct {
	url  *url.URL
	key  string
	http *http.Client
	// heard is set by the first response, which shows that the URL has the right scheme.
	heard atomic.Bool
}

// New checks the URL and the options. It does not connect.
func New(endpoint string, o Options) (*Client, error) {
	u, err := ParseURL(endpoint)
	if err != nil {
		return nil, err
	}
	key, err := CleanKey(o.Key)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	transport.MaxIdleConnsPerHost = 16
	if transport.TLSClientConfig, err = o.tls(); err != nil {
		return nil, err
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{url: u, key: key, http: &http.Client{Transport: transport, CheckRedirect: stay}}, nil
}

func (o Options) tls() (*tls.Config, error) {
	config := new(tls.Config)
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("%w; give --ca-file a file of PEM certificates", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, fmt.Errorf("%s holds no PEM certificate; give --ca-file a file that does", o.CAFile)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w; give --tls-cert and --tls-key a PEM file each", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// ParseURL reads an endpoint's URL. Its errors do not repeat the text, which
// may be a key in the wrong place.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(unwrap(text))
	switch {
	case strings.Contains(text, "${"):
		return nil, errors.New("the URL holds a ${VARIABLE} that nothing expanded; set that variable, or write the URL out")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("that is not an endpoint's URL; write it in full, as in https://mcp.example.com/mcp/v1")
	case u.User != nil:
		return nil, errors.New("the URL holds a user name or a password; take it out, and put the key in KENWEA_API_KEY")
	}
	u.Fragment, u.RawQuery = "", strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

// URL returns a copy of the endpoint's URL.
func (c *Client) URL() *url.URL {
	u := *c.url
	return &u
}

// HasKey reports whether requests carry a key.
func (c *Client) HasKey() bool { return c.key != "" }

// WithoutKey returns a client of the same endpoint that sends no key.
func (c *Client) WithoutKey() *Client { return &Client{url: c.url, http: c.http} }

// Exposed reports whether the key would cross a network unencrypted.
func (c *Client) Exposed() bool {
	host := c.url.Hostname()
	return c.HasKey() && c.url.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// Printable makes a server's text fit for a terminal or a log: one short line,
// without the key, which some servers echo.
func (c *Client) Printable(text string) string {
	if c.HasKey() {
		text = strings.ReplaceAll(text, c.key, "[the key]")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.400s", strings.Join(words, " "))
}
