package notary

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"mcpgate/internal/printable"
	"mcpgate/notary/record"
)

// printSummary writes the result of a project's check.
func printSummary(w io.Writer, r Result) {
	printProject(w, *r.Findings, r.PackageReasons)
	if r.Cached {
		printField(w, "Cached", "yes, from an earlier check of the same lock file")
	}
	printField(w, "Signed by", r.Attestation.KeyID)
	fmt.Fprintln(w, "\nAdd --json for the signed summary, with every package and the output of those that are not approved.")
}

// printProject leaves out the approved packages of which nothing ran, since there are hundreds.
func printProject(w io.Writer, f record.Findings, reasons map[string]string) {
	shown := filter(f.Packages, func(p record.Package) bool { return p.Verdict != record.Approved || p.Ran })
	if len(shown) > 0 {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "  VERDICT\tPACKAGE\tDEPENDENCY\tLINE\tREASON")
		for _, p := range shown {
			kind := "indirect"
			if p.Direct {
				kind = "direct"
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\t%d\t%s\n", printable.Line(string(p.Verdict)), printable.Line(p.Package), kind, p.Line, printable.Line(p.ReasonCode))
		}
		table.Flush()
		if hidden := len(f.Packages) - len(shown); hidden > 0 {
			fmt.Fprintf(w, "  and %d more, approved on their scans\n", hidden)
		}
		fmt.Fprintln(w)
	}
	for _, p := range shown {
		if reason := reasons[p.Package]; reason != "" {
			fmt.Fprintf(w, "  %s\n    %s\n\n", p.Package, reason)
		}
	}
	printField(w, "Lock file", f.ArtifactRef)
	printField(w, "SHA-256", f.ContentSHA256)
	printField(w, "Checked", tally(f.Packages))
	printField(w, "Omitted", strings.Join(f.Omitted, ", "))
	printField(w, "Sandbox", f.Sandbox)
}
