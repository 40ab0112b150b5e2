package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/server/config"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Report every mistake in a configuration or a catalog",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			summary, err := config.Check(args[0])
			if err != nil {
				return unusable(args[0], err)
			}
			fmt.Println(summary)
			return nil
		},
	}
}

// unusable wraps the mistakes in a file. Each file:line stays at the start of a line, where editors look for it.
func unusable(file string, mistakes error) error {
	return fmt.Errorf("cannot use %s:\n%w\nCorrect this and try again; docs/configuration.md and docs/catalog.md describe the formats", file, mistakes)
}
