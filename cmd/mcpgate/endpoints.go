package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"mcpgate/catalog"
	"mcpgate/internal/server/config"
)

// endpointFlags choose what is served.
type endpointFlags struct {
	flags        *pflag.FlagSet
	file, apiURL string
}

func (f *endpointFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.file, "config", "", "`file` of your own endpoints, in place of the built-in ones")
	flags.StringVar(&f.apiURL, "api-url", "http://127.0.0.1:8080", "`URL` of the Kenwea Platform API")
	fromEnvironment(flags, "config", "MCPGATE_CONFIG")
	fromEnvironment(flags, "api-url", "KENWEA_API_BASE_URL")
}

func (f *endpointFlags) load() (*config.Config, error) {
	if f.file == "" {
		cfg, err := config.Builtin(f.apiURL, getenv("KENWEA_INTERNAL_FORWARD_TOKEN"))
		if err != nil {
			return nil, fmt.Errorf("%w\nCheck --api-url, KENWEA_API_BASE_URL and KENWEA_INTERNAL_FORWARD_TOKEN", err)
		}
		return cfg, nil
	}
	if f.flags.Changed("api-url") {
		return nil, errors.New("a configuration file names its own upstreams: drop --api-url, or drop --config and MCPGATE_CONFIG")
	}
	cfg, err := config.Load(f.file)
	if err != nil {
		return nil, unusable(f.file, err)
	}
	return cfg, nil
}

// longestCall is a time that no request outlasts, whatever catalog a reload
// brings: a tool's limit, and a minute for the request to arrive and be checked.
const longestCall = catalog.MaxTimeout + time.Minute
