package main

import (
	"cmp"
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/internal/connect"
	"mcpgate/internal/connect/bridge"
)

const connectHelp = `

The URL may come from KENWEA_MCP_URL. The key comes from KENWEA_API_KEY, or else KENWEA_AGENT_KEY.
If KENWEA_MCP_URL is set, no other URL gets the key.`

func bridgeCommand() *cobra.Command {
	var f connectFlags
	cmd := &cobra.Command{
		Use:     "bridge [URL]",
		Short:   "Serve an endpoint on stdio, for hosts that only start commands",
		Long:    "Relay MCP between standard input and output and an HTTP endpoint." + connectHelp,
		Example: "  mcpgate bridge https://mcp.example.com/mcp/v1",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			logger := log.New(os.Stderr, "mcpgate: ", 0)
			return bridge.Run(cmd.Context(), endpointURL(args), f.options(), os.Stdin, os.Stdout, logger)
		},
	}
	f.register(cmd.Flags())
	return cmd
}

// connectFlags are shared by the commands that are clients of an endpoint.
type connectFlags struct{ caFile, certFile, keyFile string }

func (f *connectFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.caFile, "ca-file", "", "trust the PEM certificates in this `file`, in place of the system's")
	flags.StringVar(&f.certFile, "tls-cert", "", "show the client certificate in this PEM `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the PEM `file` with that certificate's key")
}

// options adds the API key. That is never a flag, which other users of the machine could read.
func (f *connectFlags) options() connect.Options {
	key := cmp.Or(getenv("KENWEA_API_KEY"), getenv("KENWEA_AGENT_KEY"))
	return connect.Options{Key: key, KeyURL: endpointURL(nil), CAFile: f.caFile, CertFile: f.certFile, KeyFile: f.keyFile}
}

func endpointURL(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	return getenv("KENWEA_MCP_URL")
}
