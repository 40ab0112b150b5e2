// Command mcpgate puts an MCP endpoint in front of REST APIs and MCP servers.
// docs/running.md is its manual.
package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/host/runner"
)

// An exitCode is the error of a command that has already printed its result. It sets the exit status, and is not printed.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	runner.Init()

	// An error before the command begins is a usage error, and gets a pointer to --help.
	began := false
	root := rootCommand(func() { began = true })
	root.AddCommand(runCommand(nil), extprocCommand(), envoyConfigCommand(), checkCommand(), importCommand(), notaryCommand(), hostCommand(), versionCommand())
	root.AddCommand(bridgeCommand(), initCommand(), doctorCommand(), manifestCommand())
	root.AddCommand(diffCommand(), explainCommand(), lockCommand(), reviewCommand(), writesCommand(), approvalsCommand(), keysCommand())

	cmd, err := root.ExecuteC()
	code, printed := errors.AsType[exitCode](err)
	switch {
	case err == nil, printed:
		exit(int(code), "")
	case began:
		exit(1, fmt.Sprintf("mcpgate: %v\n", err))
	default:
		exit(1, fmt.Sprintf("mcpgate: %v\nSee `%s --help`.\n", err, cmd.CommandPath()))
	}
}

func rootCommand(onBegin func()) *cobra.Command {
	root := &cobra.Command{
		Use:           "mcpgate",
		Short:         "An MCP gateway for REST APIs and MCP servers, on Envoy",
		Example:       "  mcpgate run --demo",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			onBegin()
			return applyEnvironment(cmd.Flags())
		},
	}
	root.SetVersionTemplate("mcpgate {{.Version}}\n")
	return root
}
