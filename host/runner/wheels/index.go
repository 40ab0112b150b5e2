package wheels

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"mcpgate/internal/certs"
	"mcpgate/internal/pip"
)

// Variables are those of the environment that say where the index is, and how to reach it.
var Variables = []string{
	"PIP_INDEX_URL", "PIP_CERT", "PIP_CONFIG_FILE", "REQUESTS_CA_BUNDLE", "HOME", "XDG_CONFIG_HOME",
	"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy",
}

// An index is the operator's package index.
type index struct {
	url    *url.URL // it may hold a password
	client *http.Client
}

// newIndex takes its authorities from pip's configuration, and its address too if that is empty.
func newIndex(address string) (*index, error) {
	settings := pip.Settings()
	parsed, err := url.Parse(cmp.Or(address, settings["index-url"], pip.PublicIndex))
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Host == "" {
		return nil, errors.New("the package index must be an http or https URL, such as https://pypi.org/simple")
	}
	authorities, err := certs.LoadWithSystem(cmp.Or(settings["cert"], os.Getenv("REQUESTS_CA_BUNDLE")))
	if err != nil {
		return nil, fmt.Errorf("read the authorities that pip is configured with: %w", err)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: authorities}
	return &index{parsed, &http.Client{Transport: transport}}, nil
}
