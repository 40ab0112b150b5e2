package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/host"
	"mcpgate/host/tenant"
	"mcpgate/internal/printable"
)

func hostCommand() *cobra.Command {
	return group("host", "Manage the host, on which agents publish tools",
		hostInviteCommand(),
		hostTenantsCommand(),
		hostPlanCommand(),
		hostSwitchCommand("disable", "Refuse a tenant's calls, and erase nothing", true),
		hostSwitchCommand("enable", "Accept a disabled tenant's calls again", false),
		hostDeleteCommand(),
		hostSyntheticCommand(),
		hostResetKeyCommand(),
		hostSignupCommand(),
		hostIncidentCommand(),
		hostFeedbackCommand(),
		hostRotateKeyCommand(),
		hostEmitMeterCommand(),
		hostBackupCommand(),
		hostRestoreCommand(),
		hostRunnerCommand(),
	)
}

// onHostStore completes a command that works on the data of a host, which may be running.
func onHostStore(cmd *cobra.Command, run func(ctx context.Context, store *host.Store, args []string) error) *cobra.Command {
	var data hostStoreFlags
	data.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		store, err := host.OpenStore(cmd.Context(), data.options())
		if err != nil {
			return err
		}
		return errors.Join(run(cmd.Context(), store, args), store.DB.Close())
	}
	return cmd
}

func hostInviteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "invite", Short: "Print a code that signup takes as invite", Args: cobra.NoArgs}
	uses := cmd.Flags().Int("uses", 1, "how many tenants can sign up with it")
	lifetime := cmd.Flags().Duration("expires", 7*24*time.Hour, "how long it is good for")
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, _ []string) error {
		code, err := store.Tenants.NewInvitation(ctx, *uses, *lifetime)
		if err == nil {
			fmt.Println(code)
		}
		return err
	})
}

func hostTenantsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tenants", Short: "List the tenants, oldest first", Args: cobra.NoArgs}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, _ []string) error {
		tenants, _, err := store.Tenants.List(ctx, tenant.Query{Limit: math.MaxInt32})
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "TENANT\tPLAN\tSTATE\tCREATED\tSOURCE\tSYNTHETIC\tOWNER\tNAME")
		for _, t := range tenants {
			state := map[tenant.Reason]string{"": "enabled", tenant.ByOperator: "disabled", tenant.ByItself: "offboarded", tenant.ForErasing: "erasing"}[t.DisabledReason]
			created := time.UnixMilli(t.CreatedAt).UTC().Format(time.RFC3339)
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", t.ID, t.Plan, state, created, printable.Escape(t.Source), t.Synthetic, t.OwnerEmail, printable.Escape(t.Name))
		}
		return table.Flush()
	})
}

func hostPlanCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "plan TENANT PLAN", Short: "Move a tenant to another plan", Example: "  mcpgate host plan t_4kq8w2xz pro", Args: cobra.ExactArgs(2)}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, args []string) error {
		return confirm(store.Tenants.SetPlan(ctx, args[0], args[1]), "%s is now on %s.", args[0], args[1])
	})
}

func hostSwitchCommand(verb, short string, disabled bool) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " TENANT", Short: short, Args: cobra.ExactArgs(1)}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, args []string) error {
		return confirm(store.Tenants.SetDisabled(ctx, args[0], disabled), "%s is now %sd. A running gateway may take up to five seconds to notice.", args[0], verb)
	})
}

func hostResetKeyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reset-key TENANT", Short: "Print a new key for a tenant, and end its other keys, URLs and invites", Args: cobra.ExactArgs(1)}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, args []string) error {
		key, err := store.Tenants.ResetKey(ctx, args[0])
		if err == nil {
			fmt.Println(key)
		}
		return err
	})
}

func hostRotateKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rotate-key", Short: "Seal every tenant's secrets under a new master key", Args: cobra.NoArgs,
		Long: "Seal every tenant's secrets under a new master key. The key file gets one as its first line.\n" +
			"With MCPHOST_SECRET_KEY, first restart every replica with NEW,OLD, and give this command the same.",
	}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, _ []string) error {
		id, resealed, err := store.Secrets.Rotate(ctx)
		return confirm(err, "The master key is now %s. Secrets sealed again: %d.", id, resealed)
	})
}
