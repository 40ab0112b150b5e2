package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"mcpgate/notary/record"
)

func notaryKeysCommand() *cobra.Command {
	var (
		keys         keyFlags
		from, reason string
		asJSON, pem  bool
	)
	show := func(*cobra.Command, []string) error {
		ring, err := keys.read()
		switch {
		case err != nil:
			return err
		case asJSON:
			return printJSON(ring.Public(keys.issuer))
		case pem:
			fmt.Print(ring.Active().PEM())
			return nil
		}
		fmt.Printf("Keys in %s:\n", keys.keyFile())
		for _, key := range ring.Keys {
			fmt.Println(strings.TrimRight(fmt.Sprintf("  %s  %-7s  %s  %s", key.KeyID, key.Status, key.Since, key.Reason), " "))
		}
		return nil
	}
	change := func(do func(*record.Ring) error) error {
		if _, err := keys.read(); err != nil {
			return err
		}
		return keys.keyFile().Change(do)
	}

	create := &cobra.Command{Use: "create", Short: "Make a key file", Args: cobra.NoArgs, PostRunE: show, RunE: func(*cobra.Command, []string) (err error) {
		ring := record.NewRing()
		if from != "" {
			if ring, err = record.KeyFile(from).Read(); err != nil {
				return fmt.Errorf("%w\nCorrect --from", err)
			}
		}
		if err = keys.keyFile().Create(ring); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%w\nAdd a key to it with `mcpgate notary keys rotate`, or name a new file with --keys", err)
		}
		return err
	}}
	create.Flags().StringVar(&from, "from", "", "start with the Ed25519 private key in this PEM `file`")

	rotate := &cobra.Command{Use: "rotate", Short: "Sign with a new key; the old one still verifies", Args: cobra.NoArgs, PostRunE: show, RunE: func(*cobra.Command, []string) error {
		return change(func(ring *record.Ring) error { ring.Rotate(); return nil })
	}}

	revoke := &cobra.Command{Use: "revoke KEY_ID", Short: "Make a key's records invalid; an active key is replaced", Args: cobra.ExactArgs(1), PostRunE: show, RunE: func(_ *cobra.Command, args []string) error {
		return change(func(ring *record.Ring) error { return ring.Revoke(strings.ToLower(strings.TrimSpace(args[0])), reason) })
	}}
	revoke.Flags().StringVar(&reason, "reason", "", "why; it is published with the key")

	list := &cobra.Command{Use: "list", Short: "Show the public keys", Args: cobra.NoArgs, RunE: show}
	list.Flags().BoolVar(&asJSON, "json", false, "print the key list, for someone else's --trust")
	list.Flags().BoolVar(&pem, "pem", false, "print the active key, for openssl and cosign")
	list.MarkFlagsMutuallyExclusive("json", "pem")

	cmd := group("keys", "Create, rotate, revoke and list the signing keys", create, rotate, revoke, list)
	keys.register(cmd.PersistentFlags(), "")
	return cmd
}

func printJSON(v any) error {
	out, err := json.Marshal(v, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = fmt.Fprintf(os.Stdout, "%s\n", out)
	}
	return err
}
