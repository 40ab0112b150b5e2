package main

import (
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
	"mcpgate/mcpcore/client"
)

func doctorCommand() *cobra.Command {
	var f connectFlags
	cmd := &cobra.Command{
		Use:     "doctor [URL]",
		Short:   "Find out why an agent cannot use an endpoint",
		Long:    "Check the connection, TLS, health, both eras of MCP, the key and the tool list, and call a read-only tool." + connectHelp,
		Example: "  mcpgate doctor http://127.0.0.1:8083/mcp/v1",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, keyErr := client.CleanKey(apiKey())
			c, err := f.connect(args, key)
			if err != nil {
				return err
			}
			if !connect.Examine(cmd.Context(), c, keyErr).Print(os.Stdout) {
				return exitCode(1)
			}
			return nil
		},
	}
	f.register(cmd.Flags())
	return cmd
}
