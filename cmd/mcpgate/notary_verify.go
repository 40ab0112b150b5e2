package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"mcpgate/mcpcore"
	"mcpgate/notary"
	"mcpgate/notary/record"
)

type verifyFlags struct {
	keys     keyFlags
	trust    []string
	artifact string
	asJSON   bool
}

func notaryVerifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify RECORD",
		Short: "Verify a signed record, with no server",
		Long: "Verify a signed record, with no server. RECORD is a file, or - for standard input. It holds the result\n" +
			"of a check, the MCP reply around it, or just its signedAttestation.\n\n" +
			"Exit codes: 0 valid, whatever its verdict; 2 invalid, or about other bytes than --artifact; 1 any other failure.",
		Example: "  mcpgate notary verify record.json\n  mcpgate notary verify --trust their-keys.json --artifact package.tgz record.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			v, err := f.verify(args[0])
			if err != nil {
				return err
			}
			if f.asJSON {
				err = printJSON(v)
			} else {
				printVerification(v)
			}
			if err == nil && (!v.Valid || v.MatchesContentSHA256 != nil && !*v.MatchesContentSHA256) {
				return exitCode(2)
			}
			return err
		},
	}
	f.keys.register(cmd.Flags(), "")
	registerTrust(cmd.Flags(), "", &f.trust)
	cmd.Flags().StringVar(&f.artifact, "artifact", "", "`file` that the record must be about")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	return cmd
}

func (f *verifyFlags) verify(file string) (v record.Verification, _ error) {
	data, err := readInput(file)
	if err != nil {
		return v, err
	}
	saved, err := record.ParseSaved(data)
	if err != nil {
		return v, fmt.Errorf("%s: %w\nSave one with `mcpgate notary check --json`", file, err)
	}
	if f.artifact != "" {
		content, err := readInput(f.artifact)
		if err != nil {
			return v, err
		}
		sum := sha256.Sum256(content)
		saved.ContentSHA256 = hex.EncodeToString(sum[:])
	}

	var own []record.KeyList
	switch ring, err := f.keys.read(); {
	case err == nil:
		own = append(own, ring.Public(f.keys.issuer))
	case !errors.Is(err, fs.ErrNotExist) || f.keys.file != "":
		return v, err
	case len(f.trust) == 0:
		return v, fmt.Errorf("there are no keys to verify with\nGive --trust the issuer's key list, which its gateway serves at %s", notary.KeysPath)
	}
	trust, err := record.NewTrust(f.trust)
	if err != nil {
		return v, fmt.Errorf("%w\nCorrect --trust", err)
	}
	v, unread := trust.Verify(saved.Claim, own...)
	if unread != nil && v.KeyID == "" {
		return v, fmt.Errorf("%w\nCorrect --trust, or try again", unread)
	}
	return saved.Confirm(v), nil
}

func readInput(file string) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(os.Stdin)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w: check the path", err)
	}
	return data, nil
}

func printVerification(v record.Verification) {
	if !v.Valid {
		fmt.Println("INVALID:", notary.Printable(v.Reason))
		if v.KeyID == "" {
			fmt.Println("Get an unchanged copy or, if another issuer signed it, give --trust their key list.")
		}
		return
	}
	fmt.Printf("VALID: signed with the %s key %s of %s\n\n", v.KeyStatus, v.KeyID, notary.Printable(v.KeyIssuer))
	var findings record.Findings
	_ = json.Unmarshal(v.Facts, &findings) // another issuer's facts may have other shapes; --json has them all
	for _, field := range [][2]string{{"Verdict", "verdict"}, {"Reason", "reasonCode"}, {"Issued", "issuedAt"}} {
		printField(field[0], mcpcore.SelectText(v.Facts, field[1:]))
	}
	printFindings(findings)
	if matches := v.MatchesContentSHA256; matches != nil && *matches {
		fmt.Println("\nThe artifact is the one in the record.")
	} else if matches != nil {
		fmt.Println("\nMISMATCH: the artifact is not the one in the record.")
	}
}
