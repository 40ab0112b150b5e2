package main

import (
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
)

func doctorCommand() *cobra.Command {
	var f connectFlags
	var tool string
	cmd := &cobra.Command{
		Use:     "doctor [URL]",
		Short:   "Find out why an agent cannot use an endpoint",
		Long:    "Check the connection, TLS, health, both eras of MCP, the key and the tool list.\nNo tool is called, except one that --call names." + connectHelp,
		Example: "  mcpgate doctor http://127.0.0.1:8083/mcp --call list_orders",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := connect.Doctor(cmd.Context(), endpointURL(args), tool, f.optionsFor(args))
			if err != nil {
				return err
			}
			if healthy := report.Print(os.Stdout); !healthy {
				return exitCode(1)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&tool, "call", "", "also call this `tool`, with no arguments, to test the API behind the endpoint")
	f.register(cmd.Flags())
	return cmd
}
