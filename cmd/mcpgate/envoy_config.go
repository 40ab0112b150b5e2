package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/envoy"
)

func envoyConfigCommand() *cobra.Command {
	var (
		endpoints configFlags
		listener  envoyFlags
		processor = loopback(processorPort)
		notary    = loopback(notaryPort)
		admin     addressFlag
		hostPages addressFlag
		out       string
	)
	cmd := &cobra.Command{
		Use:     "envoy-config",
		Short:   "Print the Envoy configuration that goes with extproc",
		Example: "  mcpgate envoy-config > envoy.yaml && envoy -c envoy.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := endpoints.load()
			if err != nil {
				return err
			}
			bootstrap, err := listener.options().Bootstrap(cfg, processor.Address, notary.Address)
			if err != nil {
				return err
			}
			bootstrap.HostPagesAt = cmp.Or(hostPages.Address, bootstrap.HostPagesAt)
			if cmd.Flags().Changed("admin") {
				bootstrap.Admin = &admin.Address
			}
			if out != "" {
				if err := bootstrap.WriteFile(out); err != nil {
					return fmt.Errorf("%w\nGive --out a file in a writable folder", err)
				}
				return nil
			}
			err = bootstrap.Render(os.Stdout)
			if errors.Is(err, envoy.ErrNeedsFile) {
				return fmt.Errorf("%w: add --out FILE", err)
			}
			return err
		},
	}
	endpoints.register(cmd.Flags())
	listener.register(cmd.Flags())
	cmd.Flags().Var(&processor, "processor", "where extproc listens: host:port or unix:PATH")
	cmd.Flags().Var(&notary, "notary", "where notary serve listens: host:port or unix:PATH")
	cmd.Flags().Var(&hostPages, "host-pages", "where extproc serves the host's pages; by default port 9004 of --processor, or its socket with .pages added")
	cmd.Flags().Var(&admin, "admin", "where to serve Envoy's admin interface, which has no authentication: ip:port or unix:PATH")
	cmd.Flags().StringVar(&out, "out", "", "write to this `file`, and to others beside it what Envoy reloads: TLS secrets and, with --admin unix:PATH, upstreams")
	return cmd
}
