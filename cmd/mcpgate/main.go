// Command mcpgate puts an MCP endpoint in front of a REST API.
// docs/running.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"mcpgate/sandbox"
)

// An exitCode is the error of a command that has already printed its result. It sets the exit status, and is not printed.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	sandbox.Init()

	// An error before the command begins is a usage error, and gets a pointer to --help.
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

// signals returns a context that ends at the first SIGINT or SIGTERM, and one
// that ends at the second.
func signals() (serving, draining context.Context) {
	draining, abort := context.WithCancel(context.Background())
	serving, drain := context.WithCancel(draining)
	received := make(chan os.Signal, 2)
	signal.Notify(received, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-received
		drain()
		<-received
		abort()
	}()
	return serving, draining
}

func newLog() *slog.Logger { return slog.New(slog.NewJSONHandler(os.Stderr, nil)) }
