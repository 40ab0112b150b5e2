package main

import (
	"fmt"
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/internal/connect"
	"mcpgate/internal/connect/bridge"
	"mcpgate/internal/envvar"
)

const connectHelp = `

The URL may come from MCPGATE_URL. The key comes from MCPGATE_API_KEY.
If MCPGATE_URL is set, no other URL gets the key.`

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
			return bridge.Run(cmd.Context(), endpointURL(args), f.optionsFor(args), os.Stdin, os.Stdout, logger)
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
	key, url := envvar.Key()
	return connect.Options{Key: key.Value, KeyURL: url.Value, KeyURLVariable: url.Name, CAFile: f.caFile, CertFile: f.certFile, KeyFile: f.keyFile}
}

// optionsFor returns the options for the endpoint that [endpointURL] chooses.
func (f *connectFlags) optionsFor(args []string) connect.Options {
	if err := envvar.CheckKeyFitsURL(); err != nil && len(args) == 0 {
		fmt.Fprintln(os.Stderr, "mcpgate:", err)
		return f.options().WithoutKey()
	}
	return f.options()
}

func endpointURL(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	return envvar.Get(envvar.URL).Value
}
