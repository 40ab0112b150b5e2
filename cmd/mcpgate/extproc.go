package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/envoy"
)

const processorPort = 9002

func extprocCommand() *cobra.Command {
	var (
		endpoints endpointFlags
		flags     serviceFlags
		address   = loopback(processorPort)
	)
	cmd := &cobra.Command{
		Use:   "extproc",
		Short: "Run the processor alone, for an Envoy of your own",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			serving, draining := signals()
			cfg, err := endpoints.load()
			if err != nil {
				return err
			}
			l, err := listen("--listen", address.Address)
			if err != nil {
				return err
			}
			defer l.Close()
			s, err := flags.start(draining, cfg, l)
			if err != nil {
				return err
			}
			defer s.stop(draining, longestCall)

			if err := s.serve(serving, fmt.Sprintf("Processor:    %s\n", l.Addr())); err != nil {
				return err
			}
			if flags.envoyAdmin != "" {
				ctx, cancel := context.WithTimeout(draining, flags.drainDelay+longestCall)
				defer cancel()
				if err := envoy.NewAdmin(flags.envoyAdmin).Drain(ctx, flags.drainDelay); err != nil {
					s.log.Warn("stopping before Envoy's drain is complete", "error", err)
				}
				return nil
			}
			select {
			case <-time.After(flags.drainDelay):
			case <-draining.Done():
			}
			return nil
		},
	}
	endpoints.register(cmd.Flags())
	flags.register(cmd.Flags())
	cmd.Flags().Var(&address, "listen", "where Envoy connects: host:port or unix:PATH")
	cmd.Flags().StringVar(&flags.envoyAdmin, "envoy-admin", "", "`path` of the admin socket of an Envoy that serves only this processor: serve its metrics, and drain it on a signal")
	return cmd
}
