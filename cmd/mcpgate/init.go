package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
	"mcpgate/internal/envvar"
)

const localEndpoint = "http://127.0.0.1:8083/mcp/v1"

func initCommand() *cobra.Command {
	o := connect.HostOptions{Auth: connect.AuthKey}
	cmd := &cobra.Command{
		Use:   "init CLIENT [URL]",
		Short: "Print the configuration that connects a host to an endpoint",
		Long: "Print the command or the configuration for one of: " + strings.Join(connect.HostNames(), ", ") + ".\n" +
			"It changes no file, and never prints a key.\n\nThe URL may come from MCPGATE_URL, and is otherwise " + localEndpoint + ".",
		Example:   "  mcpgate init claude-code https://mcp.example.com/mcp/v1",
		ValidArgs: connect.HostNames(),
		Args:      cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("name the client: one of %s", strings.Join(connect.HostNames(), ", "))
			}
			if o.Auth != connect.AuthKey && cmd.Flags().Changed("key-env") {
				return fmt.Errorf("--auth %s sends no key: drop it, or drop --key-env", o.Auth)
			}
			// Someone who keeps the key under Kenwea's name gets a setup that reads it there, unless the URL is another's.
			if key, url := envvar.Key(); !cmd.Flags().Changed("key-env") && url.Value != "" && connect.SameEndpoint(url.Value, endpointURL(args[1:])) {
				o.KeyVariable = key.Name
			}
			setup, err := connect.HostSetup(args[0], cmp.Or(endpointURL(args[1:]), localEndpoint), o)
			if err != nil {
				return err
			}
			fmt.Println(setup.Text)
			fmt.Fprintln(os.Stderr, "\n"+setup.Guidance)
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Name, "name", "mcpgate", "what the host will call the server")
	cmd.Flags().StringVar(&o.KeyVariable, "key-env", envvar.APIKey, "the environment `variable` that will hold the key")
	cmd.Flags().Var(&o.Auth, "auth", "how callers authenticate")
	return cmd
}
