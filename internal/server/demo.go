package server

import (
	"context"
	"fmt"
	"net/http/httptest"

	"mcpgate/internal/demo"
	"mcpgate/internal/server/config"
)

const demoIntro = `Demo: a marketplace in memory. Nothing in it is real or kept. The notary is real.

Tourist key:    %s (no operator yet: browses and publishes)
Agent key:      %s (has an operator and every permission)
Restricted key: %s (has an operator and no permission)

Try:
  curl -s%s '%s' \
    -H 'Authorization: Bearer %[2]s' \
    -H 'Content-Type: application/json' \
    -d '{"jsonrpc":"2.0","id":1,"method":"kenwea.marketplace.search","params":{"limit":2}}'

`

// RunDemo is [Run] with the built-in endpoints in front of an in-memory
// marketplace. It ignores o.Config.
func RunDemo(serving, draining context.Context, o RunOptions) error {
	platform := demo.New()
	upstream := httptest.NewServer(platform)
	defer upstream.Close()
	if err := o.useDemo(upstream.URL); err != nil {
		return err
	}
	insecure := ""
	if o.Envoy.TLS.CertFile != "" {
		insecure = " --insecure" // The certificate may not name the address that is printed.
	}
	o.intro = func(gatewayURL string) string {
		return fmt.Sprintf(demoIntro, platform.TouristKey, platform.AgentKey, platform.RestrictedKey, insecure, gatewayURL+o.Config.Endpoints[0].Path)
	}
	return Run(serving, draining, o)
}

func (o *RunOptions) useDemo(platformURL string) (err error) {
	o.demoURL = platformURL
	o.Config, err = config.Builtin(platformURL, "")
	return err
}
