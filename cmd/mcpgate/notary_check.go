package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/server"
	"mcpgate/notary"
	"mcpgate/notary/record"
	"mcpgate/notary/scan"
)

func notaryCheckCommand() *cobra.Command {
	var (
		flags  signerFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "check PACKAGE|URL",
		Short: "Run an npm package or an https URL in the sandbox, and sign what it did",
		Long: "Run an npm package or an https URL in the sandbox, and sign what it did. No server is needed.\n\n" +
			"Exit codes: 0 approved or notarized, 2 manual review, 3 rejected, 4 not checked, 1 any other failure.",
		Example: "  mcpgate notary check esbuild\n  mcpgate notary check --json express@4 > record.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			result, err := checkHere(&flags, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(result)
			} else {
				printResult(result)
			}
			switch {
			case err != nil:
				return err
			case !result.Checked:
				return exitCode(4)
			case result.Verdict == record.Rejected:
				return exitCode(3)
			case result.Verdict == record.ManualReview:
				return exitCode(2)
			}
			return nil
		},
	}
	flags.register(cmd.Flags(), "")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole record, which \"mcpgate notary verify\" reads")
	return cmd
}

func checkHere(flags *signerFlags, artifact string) (notary.Result, error) {
	if strings.TrimSpace(artifact) == "" { // as when a script's variable is unset
		return notary.Result{}, errors.New("the argument is empty; give a package such as esbuild, or an https URL")
	}
	interrupted, _ := signals()
	dir, err := os.MkdirTemp("", "mcpgate-")
	if err != nil {
		return notary.Result{}, server.TempDirError(err)
	}
	defer os.RemoveAll(dir)
	child, err := startRunner(dir)
	if err != nil {
		return notary.Result{}, err
	}
	defer child.stop()
	signer, err := flags.open(child.socket, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err != nil {
		return notary.Result{}, err
	}
	signer.Lifetime = interrupted

	request := notary.Request{Package: artifact}
	if lower := strings.ToLower(strings.TrimSpace(artifact)); strings.HasPrefix(lower, "https://") || strings.HasPrefix(lower, "http://") {
		request = notary.Request{ArtifactRef: artifact}
	}
	result, err := signer.Check(interrupted, request, func(stage string) { fmt.Fprintln(os.Stderr, notary.Printable(stage)+" ...") })
	if errors.Is(err, context.Canceled) {
		err = errors.New("the check was interrupted, and nothing was signed; run it again")
	}
	return result, err
}

func printResult(r notary.Result) {
	if !r.Checked {
		fmt.Printf("\nNOT CHECKED (%s)\n%s\n", r.ReasonCode, r.Reason)
		return
	}
	fmt.Printf("\n%s (%s)\n%s\n\n", strings.ToUpper(string(r.Verdict)), r.ReasonCode, r.VerdictReason)
	printFindings(*r.Findings)
	if r.Cached {
		printField("Cached", "yes, from an earlier check of the same bytes")
	}
	printField("Signed by", r.Attestation.KeyID)
	if r.Output != "" && r.Verdict != record.Approved {
		fmt.Print("\n", r.Output)
	}
	fmt.Println("\nAdd --json for the signed record.")
}

func printFindings(f record.Findings) {
	hits := func(found []scan.Hit) (lines []string) {
		for _, hit := range found {
			lines = append(lines, fmt.Sprintf("%s at %s:%d", hit.Rule, hit.File, hit.Line))
		}
		return lines
	}
	printField("Package", f.Package)
	printField("From", f.ArtifactRef)
	printField("SHA-256", f.ContentSHA256)
	printField("Install steps", f.InstallSteps...)
	if len(f.Dependencies) > 0 {
		printField("Dependencies", fmt.Sprintf("%d, put in place and not judged", len(f.Dependencies)))
	}
	printField("Sandbox", f.Sandbox)
	printField("Programs", strings.Join(f.Observed.Programs, ", "))
	printField("Not installed", strings.Join(f.Observed.Missing, ", "))
	printField("Host names", f.Observed.DNS...)
	printField("Network", f.Observed.Network...)
	printField("Credentials", f.Observed.Credentials...)
	printField("Start-up files", f.Observed.StartupWrites...)
	printField("Other writes", f.Observed.Writes...)
	printField("Secrets", hits(f.SecretHits)...)
	printField("Dangers", hits(f.DangerHits)...)
}

// printField prints a line for each value that is not empty.
func printField(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			fmt.Printf("  %-15s %s\n", label, notary.Printable(value))
			label = ""
		}
	}
}
