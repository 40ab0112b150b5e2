package main

import (
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/review/toolserver"
)

func reviewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "review",
		Short: "Serve four tools on stdio that judge changes to grants, aliases and tool definitions",
		Long:  "An MCP server on standard input and output. Its tools judge the facts that they are given, and call nothing.\ndocs/reviewing.md describes them.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return toolserver.Serve(os.Stdin, os.Stdout, buildVersion())
		},
	}
}
