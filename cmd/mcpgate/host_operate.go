package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/host"
	"mcpgate/host/account"
	"mcpgate/host/status"
	"mcpgate/internal/printable"
)

// confirm prints a line if a change was made.
func confirm(err error, format string, args ...any) error {
	if err == nil {
		fmt.Printf(format+"\n", args...)
	}
	return err
}

func hostDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TENANT", Short: "Erase a tenant and all that it made, for good", Args: cobra.ExactArgs(1)}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, args []string) error {
		id, err := store.Tenants.MarkForErasing(ctx, args[0])
		return confirm(err, "%s is disabled for good. A running host now erases it, or else the next to start; until then `mcpgate host tenants` lists it.", id)
	})
}

func hostSyntheticCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "synthetic TENANT [LABEL]", Short: "Label a test tenant, or without a label make it a real one", Args: cobra.RangeArgs(1, 2)}
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, args []string) error {
		label := strings.Join(args[1:], "")
		return confirm(store.Tenants.SetSynthetic(ctx, args[0], label), "%s is now counted as %s.", args[0], cmp.Or(label, "real"))
	})
}

func hostSignupCommand() *cobra.Command {
	pause := &cobra.Command{Use: "pause", Short: "Make no new tenants, by any way in", Args: cobra.NoArgs}
	message := pause.Flags().String("message", "", "`text` for those who are refused")
	retryAfter := pause.Flags().Duration("retry-after", time.Hour, "when they are told to try again")
	resume := &cobra.Command{Use: "resume", Short: "Make new tenants again", Args: cobra.NoArgs}
	return group("signup", "Pause signup on all replicas, or resume it",
		onHostStore(pause, func(ctx context.Context, store *host.Store, _ []string) error {
			return confirm(store.Tenants.PauseSignup(ctx, *message, *retryAfter), "Signup is paused, until `mcpgate host signup resume`.")
		}),
		onHostStore(resume, func(ctx context.Context, store *host.Store, _ []string) error {
			return confirm(store.Tenants.ResumeSignup(ctx), "Signup is no longer paused.")
		}),
	)
}

func hostIncidentCommand() *cobra.Command {
	open := &cobra.Command{
		Use: "open TITLE", Short: "Announce an incident on the status page, and in errors", Args: cobra.ExactArgs(1),
		Example: `  mcpgate host incident open "Python tools are slow" --components exec`,
	}
	impact := open.Flags().String("impact", string(status.Partial), "partial or major")
	components := open.Flags().StringSlice("components", []string{"mcp"}, "`names` among mcp, exec, billing and claim")
	end := &cobra.Command{Use: "close ID", Short: "End an incident", Args: cobra.ExactArgs(1)}
	return group("incident", "Open an incident, or close it",
		onHostStore(open, func(ctx context.Context, store *host.Store, args []string) error {
			incident, err := status.New(status.Options{DB: store.DB}).Open(ctx, args[0], status.Impact(*impact), *components)
			return confirm(err, "%s is open, until `mcpgate host incident close %[1]s`.", incident.ID)
		}),
		onHostStore(end, func(ctx context.Context, store *host.Store, args []string) error {
			return confirm(status.New(status.Options{DB: store.DB}).Close(ctx, args[0]), "%s is closed.", args[0])
		}),
	)
}

func hostFeedbackCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "feedback", Short: "Print what callers have sent with host.feedback.send, newest first", Args: cobra.NoArgs}
	limit := cmd.Flags().Uint16("limit", 50, "how many to print")
	return onHostStore(cmd, func(ctx context.Context, store *host.Store, _ []string) error {
		list, err := account.AllFeedback(ctx, store.DB, "", max(1, int(*limit)))
		if err == nil && len(list.Feedback) == 0 {
			fmt.Println("There is no feedback.")
		}
		for _, f := range list.Feedback {
			fmt.Printf("%s  %s  %s\n", time.Unix(f.Created, 0).UTC().Format(time.RFC3339), cmp.Or(f.Tenant, "no key"), f.Kind)
			for line := range strings.Lines(f.Text + "\n" + string(f.Context)) {
				fmt.Println("  " + printable.Escape(strings.TrimRight(line, "\r\n")))
			}
		}
		return err
	})
}
