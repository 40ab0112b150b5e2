// Command mcpgate puts an MCP endpoint in front of a REST API.
// docs/running.md is its manual.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/sandbox"
)

// An exitCode ends a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	sandbox.Init()

	// Whatever fails before a command begins is a mistake in how it was typed.
	began := false
	root := &cobra.Command{
		Use:           "mcpgate",
		Short:         "An MCP gateway for REST APIs, on Envoy",
		Example:       "  mcpgate run --demo",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			began = true
			return applyEnvironment(cmd.Flags())
		},
	}
	root.SetVersionTemplate("mcpgate {{.Version}}\n")
	root.AddCommand(runCommand(), extprocCommand(), envoyConfigCommand(), checkCommand(), importCommand(), notaryCommand(), versionCommand())
	root.AddCommand(bridgeCommand(), initCommand(), doctorCommand(), manifestCommand())
	root.AddCommand(diffCommand(), reviewCommand())

	if cmd, err := root.ExecuteC(); err != nil {
		if code, ok := errors.AsType[exitCode](err); ok {
			os.Exit(int(code))
		}
		fmt.Fprintln(os.Stderr, "mcpgate:", err)
		if !began {
			fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		}
		os.Exit(1)
	}
}
