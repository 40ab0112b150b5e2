package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/review/diff"
	"mcpgate/internal/server"
)

func diffCommand() *cobra.Command {
	var f connectFlags
	var live surveyFlags
	var asJSON bool
	var endpoint, failOn, liveConfig, oldKeyVariable, newKeyVariable string
	cmd := &cobra.Command{
		Use:   "diff (OLD NEW | --live CONFIG)",
		Short: "Report what a change breaks or loosens",
		Long: `Each side is a config, a catalog, a lock file, builtin:NAME, a saved tools/list, - for standard input, or an endpoint's URL.
The key in MCPGATE_API_KEY goes only to the URL in MCPGATE_URL or, if that is not set, to the only URL given.
A config's variables and CA files are not needed.

With --live, a config's lock files are compared with what its MCP servers list now. That starts its commands.

The exit code is 2 if a change breaks callers or loosens a gate, else 3 if one needs review, and 1 on an error.`,
		Example: "  mcpgate diff <(git show main:shop.yaml) shop.yaml\n  mcpgate diff approved.json https://mcp.example.com/mcp",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case liveConfig != "":
				return cobra.ExactArgs(0)(cmd, args)
			case live.keyVariables != nil:
				return errors.New("--key-env goes with --live: for a URL, use --old-key-env or --new-key-env")
			}
			return cobra.ExactArgs(2)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			failing, err := diff.FailingLevels(failOn)
			if err != nil {
				return err
			}
			oldKey, oldErr := keyFrom("--old-key-env", oldKeyVariable)
			newKey, newErr := keyFrom("--new-key-env", newKeyVariable)
			if err := cmp.Or(oldErr, newErr); err != nil {
				return err
			}
			reader := diff.Reader{Client: f.options(), OldKey: oldKey, NewKey: newKey, Limits: server.DefaultLimits()}
			var report *diff.Report
			if liveConfig != "" {
				report, err = live.compareLive(cmd.Context(), liveConfig)
			} else {
				report, err = reader.Compare(cmd.Context(), args[0], args[1], endpoint)
			}
			if report == nil || err != nil && len(report.Findings) == 0 {
				return err
			}
			if asJSON {
				fmt.Print(report.JSON())
			} else {
				fmt.Print(report)
			}
			if code := report.ExitCode(failing); code != 0 && err == nil {
				return exitCode(code)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringVar(&failOn, "fail-on", "review", "the least `change` that fails: breaking (or looser), review or any")
	flags.StringVar(&endpoint, "endpoint", "", "the `name` of the config's endpoint to compare with a catalog or a list")
	flags.StringVar(&oldKeyVariable, "old-key-env", "", "the environment `variable` that holds the key for OLD's URL")
	flags.StringVar(&newKeyVariable, "new-key-env", "", "the environment `variable` that holds the key for NEW's URL")
	flags.StringVar(&liveConfig, "live", "", "the `config` whose lock files to compare with its MCP servers")
	live.register(flags)
	f.register(flags)
	return cmd
}

// keyFrom reads the variable that a flag names, if any. The error does not repeat
// the name, which may be a key that was passed by mistake.
func keyFrom(flag, variable string) (string, error) {
	key := strings.TrimSpace(os.Getenv(variable)) // Not through envvar, which could stand another key in for it.
	if variable != "" && key == "" {
		return "", fmt.Errorf("the variable that %s names is not set: export it, and give its name without a $", flag)
	}
	return key, nil
}
