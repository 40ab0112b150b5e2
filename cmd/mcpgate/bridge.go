package main

import (
	"cmp"
	"errors"
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/internal/connect/bridge"
	"mcpgate/mcpcore/client"
)

const connectHelp = `

The URL may come from KENWEA_MCP_URL. The key comes from KENWEA_API_KEY, or else KENWEA_AGENT_KEY.`

func bridgeCommand() *cobra.Command {
	var f connectFlags
	cmd := &cobra.Command{
		Use:     "bridge [URL]",
		Short:   "Serve an endpoint on stdio, for hosts that only start commands",
		Long:    "Relay MCP between standard input and output and an HTTP endpoint." + connectHelp,
		Example: "  mcpgate bridge https://mcp.example.com/mcp/v1",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			logger := log.New(os.Stderr, "mcpgate: ", 0)
			c, err := f.connect(args, apiKey())
			if errors.Is(err, client.ErrNotAKey) { // Listing and signing up need none.
				logger.Printf("going on without a key: %v", err)
				c, err = f.connect(args, "")
			}
			if err != nil {
				return err
			}
			if c.Exposed() {
				logger.Print("the key crosses the network unencrypted; use an https:// URL unless you trust that network")
			}
			return bridge.Run(c, os.Stdin, os.Stdout, logger)
		},
	}
	f.register(cmd.Flags())
	return cmd
}

// connectFlags are those of the commands that are clients of an endpoint.
type connectFlags struct{ options client.Options }

func (f *connectFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.options.CAFile, "ca-file", "", "trust the PEM certificates in this `file`, in place of the system's")
	flags.StringVar(&f.options.CertFile, "tls-cert", "", "show the client certificate in this PEM `file`")
	flags.StringVar(&f.options.KeyFile, "tls-key", "", "the PEM `file` with that certificate's key")
}

func (f *connectFlags) connect(args []string, key string) (*client.Client, error) {
	endpoint := endpointURL(args)
	if endpoint == "" {
		return nil, errors.New("no endpoint is named; give its URL as an argument, or in KENWEA_MCP_URL")
	}
	f.options.Key = key
	return client.New(endpoint, f.options)
}

func endpointURL(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	return getenv("KENWEA_MCP_URL")
}

// apiKey is never a flag, which other users of the machine could read.
func apiKey() string { return cmp.Or(getenv("KENWEA_API_KEY"), getenv("KENWEA_AGENT_KEY")) }
