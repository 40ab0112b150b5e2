package main

import (
	"errors"
	"fmt"
	"net/http/httptest"

	"github.com/spf13/pflag"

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

// runDemo takes no upstream, token or Redis from the environment, where those
// of a real deployment may be.
func (f *runFlags) runDemo(flags *pflag.FlagSet) error {
	if flags.Changed("config") || flags.Changed("api-url") {
		return errors.New("--demo brings its own platform: drop --demo, or drop --config and --api-url")
	}
	if !flags.Changed("redis") {
		f.service.options.Redis = "embedded"
	}
	platform := demo.New()
	server := httptest.NewServer(platform)
	defer server.Close()
	cfg, err := config.Builtin(server.URL, "")
	if err != nil {
		return err
	}
	insecure := ""
	if f.edge.tls.CertFile != "" {
		insecure = " --insecure" // The certificate need not name the address that is printed.
	}
	return f.run(cfg, func(base string) string {
		return fmt.Sprintf(demoIntro, platform.TouristKey, platform.AgentKey, platform.RestrictedKey, insecure, base+cfg.Endpoints[0].Path)
	})
}
