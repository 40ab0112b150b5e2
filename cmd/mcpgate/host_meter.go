package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/host"
	"mcpgate/host/billing"
	"mcpgate/internal/envvar"
)

func stripeSettings() billing.Settings {
	return billing.SettingsFrom(func(name string) string { return envvar.Get(name).Value })
}

func hostEmitMeterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "emit-meter", Short: "Send the billed calls to Stripe now; a running host does it every five minutes", Args: cobra.NoArgs}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, _ []string) error {
		meter, err := billing.New(ctx, billing.Options{DB: store.DB, Plans: store.Plans, Stripe: stripeSettings(), Log: slog.Default()})
		if err != nil {
			return err
		}
		sent, failures := meter.Emit(ctx, time.Now())
		waiting, err := meter.Lag(ctx)
		if err == nil {
			fmt.Printf("Calls sent: %d. Still to send: %d.\n", sent, waiting)
		}
		return errors.Join(failures, err)
	})
}
