package main

import (
	"errors"

	"github.com/spf13/cobra"

	"mcpgate/internal/server"
)

func runCommand() *cobra.Command {
	var (
		endpoints configFlags
		listener  envoyFlags
		processor serverFlags
		binary    string
		demo      bool
	)
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run the gateway: Envoy, the processor and the notary",
		Example: "  mcpgate run --demo\n  mcpgate run --host\n  mcpgate run --config mcpgate.yaml --redis embedded",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			serving, draining := signals()
			o := server.RunOptions{Options: processor.options(), Envoy: listener.options(), EnvoyBinary: binary}
			if demo {
				// The demo ignores the upstream, token and Redis in the environment, which may be a real deployment's.
				if cmd.Flags().Changed("config") || cmd.Flags().Changed("api-url") || endpoints.host {
					return errors.New("--demo brings its own platform: drop --demo, or drop --config, --api-url and --host")
				}
				if !cmd.Flags().Changed("redis") {
					o.Redis = "embedded"
				}
				return server.RunDemo(serving, draining, o)
			}
			if err := processor.complete(&o.Options, &endpoints); err != nil {
				return err
			}
			return server.Run(serving, draining, o)
		},
	}
	flags := cmd.Flags()
	endpoints.register(flags)
	listener.register(flags)
	processor.register(flags)
	registerLoginsFor(flags, "notary-", &processor.values.Notary)
	flags.BoolVar(&demo, "demo", false, "serve a demo marketplace from memory, and print keys to try")
	flags.StringVar(&binary, "envoy", "", "Envoy `binary`; by default the one on PATH or from make envoy")
	fromEnvironment(flags, "envoy", "MCPGATE_ENVOY")
	return cmd
}
