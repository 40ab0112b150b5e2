package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
)

func manifestCommand() *cobra.Command {
	var f connectFlags
	var m connect.Manifest
	var auth connect.Auth
	cmd := &cobra.Command{
		Use:     "manifest [URL]",
		Short:   "Print an endpoint's server.json for the MCP registry",
		Long:    "Print a server.json. The endpoint is asked for whichever of --name, --description, --version and --auth is left out." + connectHelp,
		Example: "  mcpgate manifest https://mcp.example.com/mcp/v1 --version 1.0.0 > server.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := m.Complete(cmd.Context(), endpointURL(args), f.optionsFor(args), auth); err != nil {
				return err
			}
			if !m.Publishable() {
				fmt.Fprintln(os.Stderr, "mcpgate: the public registry takes only a public https:// URL; put that in \"url\" before you publish")
			}
			return printJSON(m)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&m.Name, "name", "", "the name in the registry, such as com.example/shop (default: from the URL's host and the server's name)")
	flags.StringVar(&m.Title, "title", "", "a name for people")
	flags.StringVar(&m.Description, "description", "", "at most 100 characters (default: the first sentence of the server's instructions)")
	flags.StringVar(&m.Version, "version", "", "the entry's version (default: the server's)")
	flags.Var(&auth, "auth", "how callers authenticate (default: oauth if the endpoint says so, or else key)")
	f.register(flags)
	return cmd
}
