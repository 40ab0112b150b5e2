package notary

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
	"mcpgate/notary/record"
	"mcpgate/notary/scan"
)

// PrintResult writes the result of a check for a terminal.
func PrintResult(w io.Writer, r Result) {
	if !r.Checked {
		fmt.Fprintf(w, "\nNOT CHECKED (%s)\n%s\n", r.ReasonCode, r.Reason)
		return
	}
	fmt.Fprintf(w, "\n%s (%s)\n%s\n\n", strings.ToUpper(string(r.Verdict)), r.ReasonCode, r.VerdictReason)
	if r.Packages != nil {
		printSummary(w, r)
		return
	}
	printFindings(w, *r.Findings)
	if r.Cached {
		printField(w, "Cached", "yes, from an earlier check of the same bytes")
	}
	printField(w, "Signed by", r.Attestation.KeyID)
	if r.Output != "" && r.Verdict != record.Approved {
		fmt.Fprint(w, "\n", r.Output)
	}
	fmt.Fprintln(w, "\nAdd --json for the signed record.")
}

// PrintVerification writes the result of verifying a record for a terminal.
func PrintVerification(w io.Writer, v record.Verification) {
	if !v.Valid {
		fmt.Fprintln(w, "INVALID:", printable.Escape(v.Reason))
		if v.KeyID == "" {
			fmt.Fprintln(w, "Get an unchanged copy or, if another issuer signed it, give --trust their key list.")
		}
		return
	}
	if v.Mismatch() {
		fmt.Fprint(w, "MISMATCH: the artifact is not the one in the record, so what follows says nothing of it.\n\n")
	}
	fmt.Fprintf(w, "VALID: signed with the %s key %s of %s\n\n", v.KeyStatus, v.KeyID, printable.Escape(v.KeyIssuer))
	// Another issuer's facts may have other shapes, so each of these is read alone. --json shows them all.
	printField(w, "Verdict", factText(v.Facts, "verdict"))
	printField(w, "Reason", factText(v.Facts, "reasonCode"))
	printField(w, "Issued", factText(v.Facts, "issuedAt"))
	var findings record.Findings
	_ = json.Unmarshal(v.Facts, &findings)
	if findings.Packages != nil {
		fmt.Fprintln(w)
		printProject(w, findings, nil)
	} else {
		printFindings(w, findings)
	}
	if v.MatchesContentSHA256 != nil && !v.Mismatch() {
		fmt.Fprintln(w, "\nThe artifact is the one in the record.")
	}
}

func factText(facts jsontext.Value, name string) string {
	return mcpcore.SelectText(facts, []string{name})
}

// Print lists the keys for a terminal.
func (k Keys) Print(w io.Writer) error {
	ring, err := k.Read()
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "Keys in %s:\n", k.file())
	for _, key := range ring.Keys {
		line := fmt.Sprintf("  %s  %-7s  %s  %s", key.KeyID, key.Status, key.Since, key.Reason)
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
	return nil
}

func printFindings(w io.Writer, f record.Findings) {
	printField(w, "Package", f.Package)
	printField(w, "At fault", f.PackageAtFault)
	printField(w, "From", f.ArtifactRef)
	printField(w, "SHA-256", f.ContentSHA256)
	printField(w, "Install steps", f.InstallSteps...)
	if len(f.Dependencies) > 0 {
		printField(w, "Dependencies", strconv.Itoa(len(f.Dependencies)))
	}
	printField(w, "Commands", describeCommands(f.Commands)...)
	printField(w, "Hidden text", describeHiddenText(f.HiddenText)...)
	printField(w, "Sandbox", f.Sandbox)
	printField(w, "Programs", strings.Join(f.Observed.Programs, ", "))
	printField(w, "Not installed", strings.Join(f.Observed.Missing, ", "))
	printField(w, "Host names", f.Observed.DNS...)
	printField(w, "Network", f.Observed.Network...)
	printField(w, "Credentials", f.Observed.Credentials...)
	printField(w, "Start-up files", f.Observed.StartupWrites...)
	printField(w, "Other writes", f.Observed.Writes...)
	printField(w, "Secrets", describeHits(f.SecretHits)...)
	printField(w, "Dangers", describeHits(f.DangerHits)...)
}

func describeCommands(commands []record.Command) (lines []string) {
	for _, c := range commands {
		if c.SameAs != "" {
			lines = append(lines, c.Name+": another name for "+c.SameAs)
			continue
		}
		var words []string
		for _, name := range slices.Sorted(maps.Keys(c.Env)) {
			words = append(words, name+"="+c.Env[name])
		}
		lines = append(lines, strings.Join(slices.Concat(words, []string{c.Name}, c.Args), " ")+": "+describeOutcome(c))
		lines = append(lines, wrapNames(c.Tools)...)
	}
	return lines
}

func describeOutcome(c record.Command) string {
	switch c.Outcome {
	case record.MCP:
		return fmt.Sprintf("MCP server %s (protocol %s), tools: %d", strings.TrimSpace(c.Server.Name+" "+c.Server.Version), c.Server.ProtocolVersion, len(c.Tools))
	case record.Waited:
		return "waited, and did not answer as an MCP server"
	case record.Stopped:
		return "went on after its input was closed, and was stopped"
	case record.Exited:
		return fmt.Sprintf("exited with code %d", c.ExitCode)
	}
	return string(c.Outcome)
}

// wrapNames fills indented lines with the names of tools.
func wrapNames(tools []record.Tool) (lines []string) {
	const width = 80
	for _, tool := range tools {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(tool.Name) < width {
			lines[last] += ", " + tool.Name
		} else {
			lines = append(lines, "  "+tool.Name)
		}
	}
	return lines
}

func describeHiddenText(hits []record.HiddenText) (lines []string) {
	for _, hit := range hits {
		lines = append(lines, fmt.Sprintf("%s at %s of %s", hit.Rule, hit.Field, cmp.Or(hit.Tool, hit.Command)))
	}
	return lines
}

func describeHits(hits []scan.Hit) []string {
	var lines []string
	for _, hit := range hits {
		lines = append(lines, fmt.Sprintf("%s at %s:%d", hit.Rule, hit.File, hit.Line))
	}
	return lines
}

// printField prints a line for each value that is not empty, with the label on the first.
func printField(w io.Writer, label string, values ...string) {
	for _, value := range values {
		if value != "" {
			fmt.Fprintf(w, "  %-15s %s\n", label, printable.Escape(value))
			label = ""
		}
	}
}
