package notary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/printable"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
)

// worstFirst orders the verdicts. A package that was not checked might have been rejected.
var worstFirst = []record.Verdict{record.Rejected, record.NotChecked, record.ManualReview, record.Approved}

func bySeverity(a, b record.Verdict) int {
	return slices.Index(worstFirst, a) - slices.Index(worstFirst, b)
}

// A finding is the judgement of one package of a project, and what it rests on.
type finding struct {
	judgement
	entry    entry
	evidence *evidence
}

// summarize judges each package by its own files and steps, and the project by the worst of them.
// repeatable says that another check with the same runner should give the same result.
func (c *check) summarize(whole *evidence, entries []entry) (_ Result, repeatable bool) {
	findings := judgeEach(whole, entries)
	worst := judgement{verdict: record.Approved, code: "scan_ok", reason: "Nothing of concern was found or observed."}
	if len(whole.steps) > 0 {
		worst.code = "ran_ok"
	}
	if len(findings) > 0 && findings[0].verdict != record.Approved {
		worst = findings[0].judgement
		worst.atFault = findings[0].evidence.pkg
		if !strings.Contains(worst.reason, worst.atFault) {
			worst.reason = worst.atFault + ": " + worst.reason
		}
	}
	// What is left are the installer's own steps, and those of packages that the lock file does not list.
	listed := map[string]bool{}
	for _, f := range findings {
		listed[f.evidence.pkg] = true
	}
	rest := whole.part(func(id string) bool { return !listed[id] })
	if j := judge(rest); bySeverity(j.verdict, worst.verdict) < 0 || worst.code == j.code && whole.blocker != nil {
		worst = j
	}

	result := c.result(whole, worst)
	result.Dependencies = filter(result.Dependencies, func(id string) bool { return !listed[printable.Escape(id)] })
	result.Installed, result.SecretHits, result.DangerHits, result.Output = nil, nil, nil, ""
	result.Packages, result.PackageReasons = []record.Package{}, map[string]string{}
	repeatable = whole.blocker == nil && !slices.ContainsFunc(whole.steps, func(s step) bool { return s.Stopped != "" || s.LeftBehind || unlistedTools(s) != nil })
	for _, f := range findings {
		result.Packages = append(result.Packages, f.row())
		if f.verdict != record.Approved {
			result.PackageReasons[f.evidence.pkg] = printable.Escape(f.reason)
			result.Output += f.evidence.output()
		}
		repeatable = repeatable && f.verdict != record.NotChecked
	}
	result.Output += rest.output()
	return result, repeatable
}

// judgeEach returns the worst first. A release that the lock file has in several places is judged by the worst of them.
func judgeEach(whole *evidence, entries []entry) (findings []finding) {
	imported := map[string]bool{} // where a lock file does not say which are direct, the plan does
	for _, p := range whole.plan.Packages {
		imported[p.ID] = imported[p.ID] || p.Direct
	}
	index := map[string]int{}
	for _, entry := range entries {
		if entry.Bundled && entry.Flaw.Code == "" {
			continue
		}
		entry.Direct = entry.Direct || imported[entry.ID]
		f := judgeEntry(whole, entry)
		i, seen := index[f.evidence.pkg]
		if !seen {
			index[f.evidence.pkg], findings = len(findings), append(findings, f)
			continue
		}
		direct := entry.Direct || findings[i].entry.Direct
		if bySeverity(f.verdict, findings[i].verdict) < 0 {
			findings[i] = f
		}
		findings[i].entry.Direct = direct
	}
	slices.SortFunc(findings, func(a, b finding) int {
		return cmp.Or(bySeverity(a.verdict, b.verdict), strings.Compare(a.evidence.pkg, b.evidence.pkg))
	})
	return findings
}

func judgeEntry(whole *evidence, entry entry) finding {
	id := printable.Escape(entry.ID)
	e := whole.part(func(owner string) bool { return owner == id })
	e.pkg, e.scan = id, entry.scan
	e.scan.Secrets, e.scan.Dangers = slices.Clone(e.scan.Secrets), slices.Clone(e.scan.Dangers)
	e.scanScripts()
	if planned := len(whole.plan.Packages) > 0; planned && len(e.plan.Steps) == 0 {
		e.blocker = nil // none of its code would have run anyway
	}

	j := judge(e)
	switch {
	case j.verdict == record.Rejected:
	case entry.failure != nil:
		j = *entry.failure
		j.reason = strings.TrimSpace(j.reason + " " + entry.Flaw.Reason)
	case entry.Flaw.Code != "":
		j = *needsReview(entry.Flaw.Code, "%s", entry.Flaw.Reason)
	case j.verdict == record.Approved && len(e.steps) == 0:
		j.code = "scan_ok"
	}
	return finding{j, entry, e}
}

// part returns the evidence of the run that is about some packages, given by their printable IDs. A bundled package counts as its bundler.
func (e *evidence) part(isWanted func(id string) bool) *evidence {
	bundlers := map[string]string{}
	for _, p := range e.plan.Packages {
		if p.Bundler != "" {
			bundlers[printable.Escape(p.ID)] = p.Bundler
		}
	}
	wanted := func(id string) bool { return isWanted(printable.Escape(cmp.Or(bundlers[printable.Escape(id)], id))) }
	part := &evidence{code: true, ecosystem: e.ecosystem, blocker: e.blocker}
	part.steps = filter(e.steps, func(s step) bool { return wanted(s.pkg) })
	part.plan.Steps = filter(e.plan.Steps, func(s install.Step) bool { return wanted(s.Package) })
	part.plan.Unsupported = filter(e.plan.Unsupported, func(u install.Unsupported) bool { return wanted(u.Package) })
	part.tooManyCommands = filter(e.tooManyCommands, wanted)
	return part
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

func (f finding) row() record.Package {
	e := f.evidence
	row := record.Package{
		Package: e.pkg, Line: f.entry.Line, Direct: f.entry.Direct, ContentSHA256: f.entry.Archive.SHA256,
		Verdict: f.verdict, ReasonCode: f.code, Ran: len(e.steps) > 0, SecretHits: e.scan.Secrets, DangerHits: e.scan.Dangers,
	}
	if row.Ran {
		row.Observed = new(e.observed())
	}
	return row
}

// tally returns a sentence such as "3 packages: 1 rejected, 2 approved."
func tally(packages []record.Package) string {
	var counts []string
	for _, verdict := range worstFirst {
		if n := len(filter(packages, func(p record.Package) bool { return p.Verdict == verdict })); n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", verdict))
		}
	}
	return strings.TrimSuffix(count(len(packages), "package")+": "+strings.Join(counts, ", "), ": ") + "."
}
