package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/printable"
)

func keysCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Create, list, rotate and revoke the gateway's own keys",
		Long: "Edit the file that an endpoint names in auth: {keys: FILE}. It holds only hashes, so a key is shown once.\n" +
			"A running gateway reloads the file by itself.",
		Example: "  mcpgate keys create alice --file keys.yaml --attr team=support --expires 90d",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{createKeyCommand(&file), listKeysCommand(&file), rotateKeyCommand(&file), revokeKeyCommand(&file)} {
		sub.Flags().StringVar(&file, "file", "", "the key `file` (required)")
		sub.PreRunE = func(*cobra.Command, []string) error {
			if file == "" {
				return errors.New("name the key file, such as --file keys.yaml")
			}
			return nil
		}
		cmd.AddCommand(sub)
	}
	return cmd
}

const expiresHelp = "`when` the key stops working: a time from now such as 90d or 12h, a date, or never"

func createKeyCommand(file *string) *cobra.Command {
	var pairs []string
	var expires string
	cmd := &cobra.Command{
		Use:     "create NAME --file FILE",
		Short:   "Print a new key, and add its hash to the file",
		Example: "  KEY=$(mcpgate keys create alice --file keys.yaml --attr team=support --attr level=3)",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			attributes, err := parseAttributes(pairs)
			if err != nil {
				return err
			}
			end, err := parseExpiry(expires)
			if err != nil {
				return err
			}
			return printKey(keyfile.Create(*file, args[0], attributes, end))
		},
	}
	cmd.Flags().StringArrayVar(&pairs, "attr", nil, "an attribute as `NAME=VALUE`, which rules read as actor.NAME; repeat it for each")
	cmd.Flags().StringVar(&expires, "expires", "never", expiresHelp)
	return cmd
}

func rotateKeyCommand(file *string) *cobra.Command {
	var rotation keyfile.Rotation
	var expires, overlap string
	cmd := &cobra.Command{
		Use:     "rotate NAME --file FILE",
		Short:   "Print a new key for a holder, who keeps the same attributes, limits and idempotency records",
		Example: "  KEY=$(mcpgate keys rotate alice --file keys.yaml --overlap 1d)",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var ok bool
			if rotation.Overlap, ok = parseDays(overlap); !ok {
				return errors.New("--overlap must be a length of time, such as 10m, 12h or 7d")
			}
			if cmd.Flags().Changed("expires") {
				end, err := parseExpiry(expires)
				if err != nil {
					return err
				}
				rotation.Expires = &end
			}
			return printKey(keyfile.Rotate(*file, args[0], rotation))
		},
	}
	cmd.Flags().StringVar(&overlap, "overlap", "0", "how `long` the old key still works, such as 10m or 7d")
	cmd.Flags().StringVar(&expires, "expires", "", expiresHelp+" (default: when the old key would)")
	cmd.Flags().BoolVar(&rotation.Reinstate, "reinstate", false, "let a holder who was revoked in again")
	return cmd
}

func revokeKeyCommand(file *string) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME --file FILE",
		Short: "End a holder's keys",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := keyfile.Revoke(*file, args[0]); err != nil {
				return err
			}
			fmt.Printf("Revoked %s. A gateway refuses the key once it has reloaded %s.\n", args[0], *file)
			return nil
		},
	}
}

func listKeysCommand(file *string) *cobra.Command {
	return &cobra.Command{
		Use:   "list --file FILE",
		Short: "List the holders, with their attributes",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			data, err := os.ReadFile(*file)
			if err != nil {
				return fmt.Errorf("%w: check the path", err)
			}
			entries, err := keyfile.Parse(*file, data)
			if err != nil {
				return fmt.Errorf("cannot use %s:\n%w", *file, err)
			}
			return printHolders(entries)
		},
	}
}

// printKey prints nothing but the key, so that a script can capture it.
func printKey(key string, err error) error {
	if err != nil {
		return err
	}
	if _, err := fmt.Println(key); err != nil {
		return fmt.Errorf("the key was stored but could not be printed (%w): get another with `mcpgate keys rotate`", err)
	}
	return nil
}

func printHolders(entries []keyfile.Entry) error {
	if len(entries) == 0 {
		fmt.Println("The file has no keys, so it admits nobody.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSTATUS\tCREATED\tEXPIRES\tATTRIBUTES")
	for _, e := range entries {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(e.Attributes)) {
			pairs = append(pairs, name+"="+shellescape.Quote(printable.Line(e.Attributes[name])))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", e.Name, keyStatus(e), timeOr(e.Created, "-"), timeOr(e.Expires, "never"), cmp.Or(strings.Join(pairs, " "), "-"))
	}
	return table.Flush()
}

func keyStatus(e keyfile.Entry) string {
	switch now := time.Now(); {
	case e.Revoked:
		return "revoked"
	case e.Expired(now):
		return "expired"
	case e.Previous != nil && !e.Previous.Expired(now):
		return "active, with the old key until " + timeOr(e.Previous.Expires, "")
	}
	return "active"
}

func timeOr(t time.Time, zero string) string {
	if t.IsZero() {
		return zero
	}
	return t.Format(time.RFC3339)
}

// secondPair is the mark of a=1,b=2, which would silently become one attribute.
var secondPair = regexp.MustCompile(`^[^=]*,\s*\w+=`)

func parseAttributes(pairs []string) (map[string]string, error) {
	attributes := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		name, value = strings.TrimPrefix(strings.TrimSpace(name), "actor."), strings.TrimSpace(value)
		switch _, repeated := attributes[name]; {
		case !ok || secondPair.MatchString(value) || !utf8.ValidString(value):
			return nil, fmt.Errorf("--attr %q must be one NAME=VALUE in UTF-8: repeat the flag, as in --attr team=support --attr level=3", pair)
		case repeated:
			return nil, fmt.Errorf("--attr gives %q twice, and an attribute has one value: remove one", name)
		}
		attributes[name] = value
	}
	return attributes, nil
}

// parseExpiry returns the zero time for never.
func parseExpiry(text string) (time.Time, error) {
	if strings.EqualFold(strings.TrimSpace(text), "never") {
		return time.Time{}, nil
	}
	end, ok := keyfile.ParseTime(text)
	if lifetime, relative := parseDays(text); relative {
		end, ok = time.Now().Add(lifetime).Round(time.Second), true
	}
	switch {
	case !ok:
		return end, errors.New("--expires must be a time from now such as 90d or 12h, a date such as 2030-01-31, or never")
	case time.Until(end) < time.Second/2:
		return end, fmt.Errorf("--expires %s is not in the future: give a later time, or never", text)
	}
	return end, nil
}

// parseDays is [time.ParseDuration], and also takes a number of days.
func parseDays(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, true
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}
