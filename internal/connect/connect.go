// Package connect holds the commands that help an agent's host reach an endpoint:
// init ([HostSetup]), doctor ([Doctor]) and manifest ([Manifest]). The stdio bridge
// is in package bridge. docs/connecting.md is their manual.
//
// [NewClient] builds a client from what a user typed, and [Explain] adds a fix to
// its network errors. Error messages here name command-line flags and variables.
package connect

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"mcpgate/internal/bom"
	"mcpgate/internal/certs"
	"mcpgate/mcpcore/client"
)

// Options are a client's credentials, and the authorities that it trusts. All may be empty.
type Options struct {
	// Key is an API key or an access token, as it was typed: see [CleanKey].
	Key string
	// KeyURL, if set, is the only endpoint that gets the key.
	KeyURL string
	// KeyURLVariable names the environment variable that KeyURL came from.
	KeyURLVariable string
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
}

// WithoutKey returns the same options with no key.
func (o Options) WithoutKey() Options {
	o.Key = ""
	return o
}

// NewClient checks the URL and the options, and returns a client. It does not connect.
func NewClient(endpoint string, o Options) (*client.Client, error) {
	if endpoint == "" {
		return nil, errors.New("no endpoint is named; give its URL as an argument, or in MCPGATE_URL")
	}
	u, err := ParseURL(endpoint)
	if err != nil {
		return nil, err
	}
	if o.WithholdsKey(endpoint) {
		o = o.WithoutKey()
	}
	key, err := CleanKey(o.Key)
	if err != nil {
		return nil, err
	}
	roots, err := certs.Load(o.CAFile)
	if err != nil {
		return nil, fmt.Errorf("%w; give --ca-file a file of PEM certificates", err)
	}
	config := &tls.Config{RootCAs: roots}
	if o.CertFile != "" || o.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w; give --tls-cert and --tls-key a PEM file each", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return client.New(u, key, config), nil
}

// ParseURL reads an endpoint's URL as it was typed. Its errors do not repeat the
// text, which may be a key that was passed by mistake.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(trimPasted(text))
	switch {
	case strings.Contains(text, "${"):
		return nil, errors.New("the URL holds a ${VARIABLE} that nothing expanded; set that variable, or write the URL out")
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, errors.New("that is not an endpoint's URL; write it in full, as in https://mcp.example.com/mcp/v1")
	case u.User != nil:
		return nil, errors.New("the URL holds a user name or a password; take it out, and put the key in MCPGATE_API_KEY")
	}
	u.Fragment, u.RawQuery = "", strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

// keyPlaceholder marks where in a generated configuration the user puts the key.
const keyPlaceholder = "PASTE_YOUR_KEY_HERE"

// ErrKeyPlaceholder means that the key is a reference to a variable, which is what
// a host passes when that variable is not set, or a placeholder that was left in.
var ErrKeyPlaceholder error = &Fault{
	Problem: "the key is a placeholder, such as a ${VARIABLE} that nothing expanded",
	Fix:     "set that variable where the client starts, or write the key in its place",
}

var (
	bearerPrefix = regexp.MustCompile(`(?i)^(authorization:\s*)?bearer(\s+|$)`)
	// login is the key of an API that takes Basic, where a password may hold any text.
	login       = regexp.MustCompile(`^[^\s:\pC]+:[^\s\pC]\PC*$`)
	placeholder = regexp.MustCompile(`^(\$\{.*\}|\$[A-Z_][A-Z0-9_]*|%\w+%|` + keyPlaceholder + `)$`)
)

// CleanKey removes what often gets pasted along with a key: whitespace, quotes
// and "Bearer ". An error is a [*Fault].
func CleanKey(typed string) (string, error) {
	key := trimPasted(bearerPrefix.ReplaceAllString(trimPasted(typed), ""))
	switch {
	case placeholder.MatchString(key):
		return "", ErrKeyPlaceholder
	case !login.MatchString(key) && strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", &Fault{Problem: "the key holds a blank, a line break or a character outside ASCII", Fix: "copy it again"}
	}
	return key, nil
}

func trimPasted(typed string) string { return strings.Trim(typed, " \t\r\n\u00a0\"'"+bom.Mark) }

// An Auth is how an endpoint's callers authenticate. It is the value of --auth.
type Auth string

// The values of --auth.
const (
	AuthKey   Auth = "key"
	AuthOAuth Auth = "oauth"
	AuthNone  Auth = "none"
)

func (a Auth) String() string { return string(a) }

// Type names the flag's value in --help.
func (Auth) Type() string { return "key|oauth|none" }

// Set parses the flag's value.
func (a *Auth) Set(value string) error {
	auth := Auth(strings.ToLower(value))
	if auth != AuthKey && auth != AuthOAuth && auth != AuthNone {
		return errors.New("choose key, oauth or none")
	}
	*a = auth
	return nil
}
