package main

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/server"
)

// runCommand has a parent only inside Envoy, where it is the second half of that process's `run --in-process`.
func runCommand(parent *server.Parent) *cobra.Command {
	var (
		endpoints configFlags
		listener  envoyFlags
		processor serverFlags
		notary    addressFlag
		o         server.RunOptions
		demo      bool
	)
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run the gateway: Envoy, the processor and the notary",
		Example: "  mcpgate run --demo\n  mcpgate run --host\n  mcpgate run --config mcpgate.yaml --redis embedded",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var serving, draining context.Context
			if parent == nil {
				serving, draining = signals()
			}
			o.Options, o.Envoy, o.NotaryAddress = processor.options(), listener.options(), notary.Address
			if cmd.Flags().Changed("module") && !o.InProcess {
				return errors.New("only --in-process uses the module: add that, or drop --module")
			}
			if file, err := os.Stat(endpoints.file); err == nil && o.InProcess && !demo && file.Mode()&fs.ModeNamedPipe != 0 {
				return errors.New("with --in-process the config is read twice, so it cannot come from a pipe: save it to a file")
			}
			run := server.Run
			if demo {
				// The demo ignores the upstream, token and Redis in the environment, which may be a real deployment's.
				if cmd.Flags().Changed("config") || cmd.Flags().Changed("api-url") || endpoints.host {
					return errors.New("--demo brings its own platform: drop --demo, or drop --config, --api-url and --host")
				}
				if !cmd.Flags().Changed("redis") {
					o.Redis = "embedded"
				}
				run = server.RunDemo
			} else if err := processor.complete(&o.Options, &endpoints); err != nil {
				return err
			}
			if parent != nil {
				return parent.Run(o)
			}
			return run(serving, draining, o)
		},
	}
	flags := cmd.Flags()
	endpoints.register(flags)
	listener.register(flags)
	processor.register(flags)
	registerLoginsFor(flags, "notary-", &processor.values.Notary)
	flags.BoolVar(&demo, "demo", false, "serve a demo marketplace from memory, and print keys to try")
	flags.StringVar(&o.EnvoyBinary, "envoy", "", "Envoy `binary`; by default the one on PATH or from make envoy")
	flags.BoolVar(&o.InProcess, "in-process", false, "run the gate inside Envoy, which is faster; needs Linux, Envoy 1.40 and the module")
	flags.StringVar(&o.Module, "module", "", "the module's `file`, for --in-process; by default the one beside this program or from make module")
	flags.Var(&notary, "notary", "where notary serve listens: host:port or unix:PATH; by default the notary runs here")
	fromEnvironment(flags, "envoy", "MCPGATE_ENVOY")
	fromEnvironment(flags, "in-process", "MCPGATE_IN_PROCESS")
	fromEnvironment(flags, "module", "MCPGATE_MODULE")
	return cmd
}
