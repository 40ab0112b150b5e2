package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
	"mcpgate/mcpcore/client"
)

func manifestCommand() *cobra.Command {
	var f connectFlags
	var m connect.Manifest
	var auth authKind
	cmd := &cobra.Command{
		Use:     "manifest [URL]",
		Short:   "Print an endpoint's server.json for the MCP registry",
		Long:    "Print a server.json. The endpoint is asked for whichever of --name, --description, --version and --auth is left out." + connectHelp,
		Example: "  mcpgate manifest https://mcp.example.com/mcp/v1 --version 1.0.0 > server.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := f.connect(args, "")
			if err != nil {
				return err
			}
			if auth == "" {
				if auth, err = detectAuth(cmd.Context(), c); err != nil {
					return cannotAsk(err)
				}
			}
			if m.Incomplete() {
				if auth == authOAuth { // Only such an endpoint hides its name from strangers.
					if c, err = f.connect(args, apiKey()); err != nil {
						return err
					}
					if c.Exposed() {
						c = c.WithoutKey()
					}
				}
				conn, err := c.Open(cmd.Context())
				if err != nil {
					return cannotAsk(err)
				}
				defer conn.Close()
				m.Learn(conn)
			}
			if err := m.Finish(c.URL(), auth == authKey); err != nil {
				return err
			}
			if !connect.Publishable(c.URL()) {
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

func detectAuth(ctx context.Context, c *client.Client) (authKind, error) {
	issuer, err := c.Issuer(ctx)
	if issuer != "" {
		return authOAuth, nil
	}
	return authKey, err
}

func cannotAsk(err error) error {
	return fmt.Errorf("cannot ask the endpoint: %w\nRun `mcpgate doctor` on it or, to go without it, pass --name, --description, --version and --auth", err)
}
