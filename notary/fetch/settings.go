package fetch

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"mcpgate/internal/egress"
)

// Settings say how an installer, such as npm, reaches its registries.
type Settings struct {
	Proxy, NoProxy string   // in place of HTTPS_PROXY and NO_PROXY
	CAFiles        []string // an empty name or a missing file is skipped
	CAText         string   // certificates in PEM
	// FileHosts are names that the public registry keeps its files under. A proxy may resolve them.
	FileHosts []string
	// Logins is called for each request, so that a renewed token needs no restart. It may be nil.
	Logins func(registry *url.URL) []Login
	// HowToLogIn completes the error of a registry that wants a login. It must name no host.
	HowToLogIn string
}

// With returns a Client that follows an installer's settings. They were not
// written for the notary, so one that it cannot use is logged and left out.
func (c *Client) With(s Settings) *Client {
	client := *c
	client.settings, client.guard = s, c.guard.Allowing(s.FileHosts...)
	trust := func(name string, pem []byte, err error) {
		var guard *egress.Guard
		if err == nil {
			guard, err = client.guard.WithAuthorities(pem)
		}
		if err == nil {
			client.guard = guard
		} else if !errors.Is(err, fs.ErrNotExist) {
			c.options.Log.Warn("certificate authorities in an installer's settings are ignored", "from", name, "error", err)
		}
	}
	for _, file := range s.CAFiles {
		pem, err := os.ReadFile(file)
		trust(file, pem, err)
	}
	if s.CAText != "" {
		trust("ca", []byte(s.CAText), nil)
	}
	if s.Proxy != "" || s.NoProxy != "" {
		client.guard, _ = client.routed(client.guard) // New has accepted the operator's proxy
	}
	client.guarded = newHTTPClient(client.guard)
	return &client
}

// routed gives a guard its proxy. Only the operator's own can be an error.
func (c *Client) routed(guard *egress.Guard) (*egress.Guard, error) {
	environment := httpproxy.FromEnvironment()
	proxy := egress.Proxy{
		URL:      strings.TrimSpace(cmp.Or(c.options.Proxy, c.settings.Proxy, environment.HTTPSProxy)),
		Except:   cmp.Or(c.settings.NoProxy, environment.NoProxy),
		Resolves: c.options.ProxyResolves,
	}
	if proxy.URL == "none" {
		proxy.URL = ""
	}
	routed, err := guard.Through(proxy)
	if err != nil && c.options.Proxy == "" {
		c.options.Log.Warn("the proxy in HTTPS_PROXY or in an installer's settings is ignored", "error", err)
		return guard, nil
	}
	return routed, err
}
