package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/review/diff"
	"mcpgate/internal/server"
)

// failingLevels are, by --fail-on, the levels that fail beside breaking and looser.
var failingLevels = map[string][]diff.Level{"breaking": {}, "review": {diff.Review}, "any": {diff.Review, diff.Note}}

func diffCommand() *cobra.Command {
	var f connectFlags
	var asJSON bool
	var endpoint, failOn string
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Report what a change breaks or loosens",
		Long: `Each side is a config, a catalog, builtin:NAME, a saved tools/list, - for standard input, or an endpoint's URL.
The key for a URL comes from KENWEA_API_KEY. If KENWEA_MCP_URL is set, only its host gets the key.
A config's variables and CA files are not needed.

The exit code is 2 if a change breaks callers or loosens a gate, else 3 if one needs review, and 1 on an error.`,
		Example: "  mcpgate diff <(git show main:shop.yaml) shop.yaml\n  mcpgate diff approved.json https://mcp.example.com/mcp",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			failing, known := failingLevels[failOn]
			if !known {
				return fmt.Errorf("--fail-on is %q: write breaking, review or any", failOn)
			}
			reader := diff.Reader{Client: f.options(), KeyURL: endpointURL(nil), Limits: server.DefaultLimits()}
			var sides [2]*diff.Side
			for i, name := range []string{"OLD", "NEW"} {
				var err error
				if sides[i], err = reader.Read(cmd.Context(), args[i]); err != nil {
					return errors.New("cannot use " + name + ":\n" + diff.Printable(err.Error()))
				}
			}
			report, err := diff.Compare(sides[0], sides[1], endpoint)
			if err != nil {
				return err
			}
			if asJSON {
				fmt.Print(report.JSON())
			} else {
				fmt.Print(report)
			}
			switch {
			case report.Count(diff.Breaking, diff.Looser) > 0:
				return exitCode(2)
			case report.Count(failing...) > 0:
				return exitCode(3)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringVar(&failOn, "fail-on", "review", "the least `change` that fails: breaking (or looser), review or any")
	flags.StringVar(&endpoint, "endpoint", "", "the `name` of the config's endpoint to compare with a catalog or a list")
	f.register(flags)
	return cmd
}
