package config

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"

	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

//go:embed kenwea.yaml
var kenwea []byte

// Builtin returns the Kenwea endpoint. With a forward token, the Platform API
// is also told each client's address, which it trusts only beside the token.
func Builtin(apiURL, forwardToken string) (*Config, error) {
	if _, err := parseURL(apiURL); err != nil {
		return nil, fmt.Errorf("--api-url (KENWEA_API_BASE_URL) %w", err)
	}
	token := strings.TrimSpace(forwardToken)
	if !httpguts.ValidHeaderFieldValue(token) {
		return nil, errors.New("KENWEA_INTERNAL_FORWARD_TOKEN holds a line break or a control character: set it to the token alone")
	}
	config, err := load(yamlfile.Parse("builtin config", kenwea), filewatch.Snapshot{}, func(string) (string, bool) { return apiURL, true })
	if err != nil {
		return nil, err
	}
	config.Version = "builtin"
	if token != "" {
		upstream := &config.Endpoints[0].Upstream
		upstream.Headers = map[string]string{"X-Kenwea-Forward-Token": token}
		upstream.ClientAddressHeader = "X-Kenwea-Client-IP"
	}
	return config, nil
}
