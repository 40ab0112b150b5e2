package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/internal/connect"
	"mcpgate/internal/packaged"
	"mcpgate/internal/printable"
	"mcpgate/internal/review/diff"
	"mcpgate/internal/server"
	"mcpgate/internal/server/config"
)

func lockCommand() *cobra.Command {
	var file string
	var f surveyFlags
	cmd := &cobra.Command{
		Use:   "lock [--config] FILE",
		Short: "Pin the tools and packages of a config's MCP servers",
		Long: `Ask each MCP server for its tools, write them to its endpoint's lock file, and print what changed.
The gateway then withholds a tool that is new or has changed, until you run this again.
To begin, add the line "lock: mcpgate.lock" to the endpoint.

For a source with package and record, it first has the notary check the package, if the record is missing, or is for another version or other arguments.

It starts the config's commands, and needs no Envoy or Redis. A source that fails keeps its entries, and the exit code is 1.`,
		Example: "  mcpgate diff --live mcpgate.yaml\n  mcpgate lock --config mcpgate.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				file = args[0]
			}
			if file == "" {
				return errors.New("name the config, as in: mcpgate lock --config mcpgate.yaml")
			}
			cfg, err := config.LoadToLock(file)
			if err != nil {
				return unusable(file, err)
			}
			hasRecords, err := f.writeRecords(cmd.Context(), cfg)
			if hasRecords && len(cfg.Locks()) == 0 {
				return err
			}
			return errors.Join(err, f.survey(cmd.Context(), file, updateLock))
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "`file` of the endpoints")
	fromEnvironment(cmd.Flags(), "config", "MCPGATE_CONFIG")
	f.register(cmd.Flags())
	return cmd
}

// writeRecords reports whether any source names a record.
func (f *surveyFlags) writeRecords(ctx context.Context, cfg *config.Config) (found bool, failures error) {
	done := map[string]bool{}
	for _, source := range cfg.Packages() {
		p := source.Package()
		if p.RecordFile == "" || done[p.RecordFile] {
			continue
		}
		done[p.RecordFile] = true
		switch written, err := f.packages.Lock(ctx, p, func(stage string) { fmt.Fprintln(os.Stderr, printable.Escape(stage), "...") }); {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %s", source.Name, printable.Line(err.Error())))
		case written:
			fmt.Printf("Wrote %s. Commit it; a gateway that reads it must trust this notary's key.\n", p.RecordFile)
		default:
			fmt.Printf("Left %s as it was. To check %s again, delete it first.\n", p.RecordFile, p.Spec)
		}
	}
	return len(done) > 0, failures
}

func updateLock(lock *config.Lock, survey server.Survey, report *diff.Report) error {
	if survey.Err != nil && len(report.Findings) == 0 {
		fmt.Printf("Left %s as it was.\n", lock.Path)
		return nil
	}
	fmt.Print(report)
	if lock.Pinned != nil && bytes.Equal(lock.Pinned.Text(), survey.Live.Text()) {
		return nil
	}
	if err := survey.Live.Save(lock.Path); err != nil {
		return fmt.Errorf("cannot write %s: %w", lock.Path, err)
	}
	fmt.Printf("Wrote %s. Review it and commit it; a gateway that reads it needs no restart.\n", lock.Path)
	return nil
}

// surveyFlags are shared by the commands that ask a config's MCP servers for their tools.
type surveyFlags struct {
	keyVariables []string
	packages     packaged.Installer
}

func (f *surveyFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.keyVariables, "key-env", nil, "environment `variables` that hold callers' keys, for the sources with forwardKey")
	f.packages.Notary.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	registerNotaryFlags(flags, "notary-", &f.packages.Notary)
	_ = flags.MarkHidden("notary-public-url")
}

// survey calls use for each lock file of a config, with what its servers list now and how that differs.
// It returns the failures of the servers too.
func (f *surveyFlags) survey(ctx context.Context, file string, use func(*config.Lock, server.Survey, *diff.Report) error) error {
	cfg, err := config.LoadToLock(file)
	if err != nil {
		return unusable(file, err)
	}
	if err := checkHasLock(file, cfg); err != nil {
		return err
	}
	var keys []string
	for _, variable := range f.keyVariables {
		key, err := keyFrom("--key-env", variable)
		if err == nil {
			key, err = connect.CleanKey(key)
		}
		if err != nil {
			return err
		}
		keys = append(keys, key)
	}

	var failures []error
	for _, lock := range cfg.Locks() {
		survey := server.SurveySources(ctx, lock, keys, &f.packages, buildVersion())
		report := diff.CompareLocks(lock.Pinned, survey.Live)
		report.Caveats = survey.Caveats
		failures = append(failures, use(lock, survey, report), survey.Err)
	}
	return errors.Join(failures...)
}

// checkHasLock refuses a config that pins nothing, and notes each endpoint that could and does not.
func checkHasLock(file string, cfg *config.Config) error {
	for _, e := range cfg.Endpoints {
		if e.Lock != nil || !slices.ContainsFunc(e.Sources, func(s config.Source) bool { return s.MCP != nil }) {
			continue
		}
		if len(cfg.Locks()) == 0 {
			return fmt.Errorf("the endpoint %s has no lock file: in %s, add the line \"lock: mcpgate.lock\" beside its path, and run `mcpgate lock --config %[2]s`", e.Name, file)
		}
		// Standard output may be JSON.
		fmt.Fprintf(os.Stderr, "Note: the endpoint %s is not pinned, so it is left out. To pin it, add the line \"lock: mcpgate.lock\" beside its path.\n", e.Name)
	}
	if len(cfg.Locks()) == 0 {
		return fmt.Errorf("%s has no MCP server, so there is nothing to pin: a catalog changes only when you edit it", file)
	}
	return nil
}

// compareLive reports how a config's servers differ from its lock files. The report is nil only if no server was asked.
func (f *surveyFlags) compareLive(ctx context.Context, file string) (all *diff.Report, err error) {
	err = f.survey(ctx, file, func(_ *config.Lock, _ server.Survey, report *diff.Report) error {
		all = cmp.Or(all, new(diff.Report))
		all.Add(report)
		return nil
	})
	return all, err
}
