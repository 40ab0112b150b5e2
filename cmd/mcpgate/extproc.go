package main

import (
	"github.com/spf13/cobra"

	"mcpgate/internal/server"
)

const processorPort = 9002

func extprocCommand() *cobra.Command {
	var (
		endpoints  configFlags
		processor  serverFlags
		address    = loopback(processorPort)
		hostPages  addressFlag
		envoyAdmin string
	)
	cmd := &cobra.Command{
		Use:   "extproc",
		Short: "Run the processor alone, for an Envoy of your own",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			serving, draining := signals()
			o := server.ProcessorOptions{Options: processor.options(), Listen: address.Address, EnvoyAdmin: envoyAdmin}
			if err := processor.complete(&o.Options, &endpoints); err != nil {
				return err
			}
			o.Host.PagesListen = hostPages.Address
			return server.RunProcessor(serving, draining, o)
		},
	}
	flags := cmd.Flags()
	endpoints.register(flags)
	processor.register(flags)
	_ = flags.MarkHidden("notary-public-url") // Here the notary only checks the sources' packages.
	registerHeapFlag(flags, &processor.values.MaxHeapMiB)
	flags.Var(&address, "listen", "where Envoy connects: host:port or unix:PATH")
	flags.Var(&hostPages, "host-pages", "where Envoy reaches the host's pages; by default port 9004 of --listen, or its socket with .pages added")
	flags.StringVar(&envoyAdmin, "envoy-admin", "", "`path` of the admin socket of an Envoy that serves only this processor: relay writes through it, change its upstreams, serve its metrics, and drain it on a signal")
	return cmd
}
