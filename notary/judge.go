package notary

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/printable"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
	"mcpgate/notary/scan"
	"mcpgate/sandbox"
)

// evidence is all that is known of an artifact once it has been examined.
type evidence struct {
	code      bool   // whether it is code at all
	pkg       string // name@version, if it is a package
	ecosystem string
	plan      install.Plan
	installed []install.Pin // empty unless the plan is whole
	scan      scan.Findings
	// blocker says why the steps did not run, or did not all run.
	blocker         *judgement
	steps           []step
	commands        []*command
	tooManyCommands []string // the packages that have more than are started
}

// An origin says whose code something is. It is zero for a lone script.
type origin struct {
	pkg          string
	isDependency bool
}

// label names a step in a list.
func (o origin) label(step string) string {
	if o.isDependency {
		return o.pkg + " " + step
	}
	return step
}

// A step has run.
type step struct {
	sandbox.StepResult
	origin
	phase install.Phase
	start *start // nil unless it is a command's
}

// subject starts a sentence about the step.
func (s step) subject() string {
	subject := "The " + s.Name + " step"
	if s.phase == install.Start {
		subject = fmt.Sprintf("The command %.100q", s.Name)
	}
	if s.isDependency {
		return fmt.Sprintf("%s of %q", subject, s.pkg)
	}
	return subject
}

func (s step) networkAttempts() []string {
	return slices.Concat(s.Observed.DNS, s.Observed.Network)
}

type judgement struct {
	verdict      record.Verdict
	code, reason string
	// conclusive is false if another run could give another verdict. Only a conclusive judgement is cached.
	conclusive bool
	atFault    string // the package that caused it, if one did
}

func (j *judgement) blame(pkg string) *judgement {
	j.atFault = pkg
	return j
}

func reject(code, format string, args ...any) *judgement {
	return &judgement{verdict: record.Rejected, code: code, reason: fmt.Sprintf(format, args...), conclusive: true}
}

func needsReview(code, format string, args ...any) *judgement {
	return &judgement{verdict: record.ManualReview, code: code, reason: fmt.Sprintf(format, args...), conclusive: true}
}

func inconclusive(code, format string, args ...any) *judgement {
	return &judgement{verdict: record.ManualReview, code: code, reason: fmt.Sprintf(format, args...)}
}

// judge returns the judgement of the first rule that applies. The rules are in order
// of severity. Only the sandbox's observations can reject.
func judge(e *evidence) judgement {
	var found []*judgement
	for _, rule := range []func(*evidence) *judgement{
		stolenCredentials, eachStep(startupFiles),
		eachStep(serviceCredential), eachStep(hidesText), patterns, mismatch,
		eachStep(network), eachStep(outsideWrites), eachStep(leftoverProcesses),
		notRun, eachStep(unfinished), unsupported, unstartedCommands,
		eachStep(failed), eachStep(failedToStart), eachStep(unlistedTools), eachStep(missingPrograms),
	} {
		if j := rule(e); j != nil {
			found = append(found, j)
		}
	}
	switch {
	case len(found) > 0:
		j := *found[0]
		// A run that was cut short might have shown worse, so only a rejection is conclusive.
		cutShort := (e.blocker != nil && !e.blocker.conclusive) || eachStep(unfinished)(e) != nil || eachStep(unlistedTools)(e) != nil
		j.conclusive = j.verdict == record.Rejected || (j.conclusive && !cutShort)
		return j
	case !e.code:
		return judgement{verdict: record.Notarized, code: "not_code", reason: "These bytes are not recognizable as code, so they were hashed and scanned, and not run.", conclusive: true}
	case e.pkg != "" && len(e.scripts()) == 0:
		return judgement{verdict: record.Approved, code: "no_install_steps", reason: "Neither it nor a dependency has install steps, and nothing of concern was observed on importing it and starting any commands.", conclusive: true}
	}
	return judgement{verdict: record.Approved, code: "ran_ok", reason: "It ran, and nothing of concern was observed.", conclusive: true}
}

func eachStep(rule func(step) *judgement) func(*evidence) *judgement {
	return func(e *evidence) *judgement {
		for _, s := range e.steps {
			if j := rule(s); j != nil {
				return j.blame(s.pkg)
			}
		}
		return nil
	}
}

// codePrefix starts a reason code: load for the import, start for a command, and ran for any other step.
func codePrefix(s step) string {
	switch s.phase {
	case install.Load:
		return "load"
	case install.Start:
		return "start"
	}
	return "ran"
}

func startupFiles(s step) *judgement {
	if len(s.Observed.StartupWrites) == 0 {
		return nil
	}
	return reject(codePrefix(s)+"_wrote_startup_file", "%s wrote to a file that runs later: %s.", s.subject(), quoteSome(s.Observed.StartupWrites))
}

func patterns(e *evidence) *judgement {
	if hits := e.scan.Secrets; len(hits) > 0 {
		return needsReview("secret_found", "It holds what looks like a secret (%s) in %.100q.", hits[0].Rule, hits[0].File).blame(e.holderOf(hits[0]))
	}
	if hits := e.scan.Dangers; len(hits) > 0 {
		return needsReview("dangerous_pattern", "It holds a dangerous pattern (%s) in %.100q.", hits[0].Rule, hits[0].File).blame(e.holderOf(hits[0]))
	}
	if e.scan.Truncated {
		return needsReview("scan_incomplete", "It holds too much that resembles a secret or a dangerous pattern for all of it to be examined.")
	}
	return nil
}

// holderOf returns the package in whose script or file a hit is.
func (e *evidence) holderOf(hit scan.Hit) string {
	for _, script := range e.scripts() {
		if e.label(script) == hit.File {
			return e.originOf(script.Package).pkg
		}
	}
	return e.pkg
}

func mismatch(e *evidence) *judgement {
	i := slices.IndexFunc(e.plan.Packages, func(p install.Package) bool { return p.ScriptsDiffer })
	if i < 0 {
		return nil
	}
	pkg := printable.Escape(e.plan.Packages[i].ID)
	return needsReview("manifest_mismatch", "What the registry says of %q, such as its install steps or dependencies, differs from the manifest in its archive.", pkg).blame(pkg)
}

func network(s step) *judgement {
	tried := s.networkAttempts()
	if len(tried) == 0 {
		return nil
	}
	return needsReview(codePrefix(s)+"_tried_network", "%s tried the network, so what it would have fetched or sent is unknown: %s.", s.subject(), quoteSome(tried))
}

func outsideWrites(s step) *judgement {
	writes := s.Observed.Writes
	if s.start != nil {
		writes = slices.DeleteFunc(slices.Clone(writes), s.start.command.ownsSettings)
	}
	if len(writes) == 0 {
		return nil
	}
	return needsReview(codePrefix(s)+"_wrote_outside", "%s tried to write outside its own folder: %s.", s.subject(), quoteSome(writes))
}

func leftoverProcesses(s step) *judgement {
	if !s.LeftBehind || s.Stopped != "" {
		return nil
	}
	// On a busy machine, this also happens to a harmless child process that is slow to exit.
	return inconclusive("left_process_behind", "%s left a process running, which was killed before it could be watched to its end.", s.subject())
}

func notRun(e *evidence) *judgement { return e.blocker }

func unfinished(s step) *judgement {
	switch {
	case s.Stopped == sandbox.StoppedTime:
		return inconclusive("step_timed_out", "%s did not end in time.", s.subject())
	case s.Stopped != "":
		return inconclusive("run_incomplete", "%s went over the limit on %s.", s.subject(), s.Stopped)
	case s.Observed.Truncated, s.start != nil && s.start.flooded():
		return inconclusive("run_incomplete", "%s did more than could be recorded.", s.subject())
	}
	return nil
}

func unsupported(e *evidence) *judgement {
	if len(e.plan.Unsupported) == 0 {
		return nil
	}
	first := e.plan.Unsupported[0]
	return needsReview("unsupported_dependency", "%q has %s, so an installer may add code that was not run here.", first.Package, first.What).
		blame(printable.Escape(first.Package))
}

func failed(s step) *judgement {
	if s.ExitCode == 0 || s.phase == install.Start {
		return nil
	}
	code := "install_step_failed"
	switch {
	case s.phase == install.Load:
		code = "load_failed"
	case s.Name == runStep:
		code = "run_failed"
	}
	return inconclusive(code, "%s failed with exit code %d, so what it would have done next is unknown.", s.subject(), s.ExitCode)
}

// powerfulPrograms use the network, change the machine or run other code. Other missing
// programs are ignored, because ordinary scripts probe for many, as sharp does for brew.
var powerfulPrograms = strings.Fields(`curl wget git ssh scp rsync ftp telnet nc ncat netcat socat dig host nslookup ping openssl
	sudo crontab systemctl bash zsh python python3 perl ruby php npm npx yarn pnpm bun deno pip pip3
	node-gyp make cmake cc c++ gcc g++ clang cargo go java`)

// missingPrograms keeps `curl ... || true` from passing on a runner that has no curl.
func missingPrograms(s step) *judgement {
	missing := slices.DeleteFunc(slices.Clone(s.Observed.Missing), func(name string) bool { return !slices.Contains(powerfulPrograms, name) })
	if len(missing) == 0 {
		return nil
	}
	return inconclusive("program_missing", "%s wanted a program that the runner lacks, so what it would have done with it is unknown: %s.", s.subject(), quoteSome(missing))
}

// quoteSome quotes and shortens the first few names, because the artifact controls them.
func quoteSome(names []string) string {
	const shown = 3
	var quoted []string
	for _, name := range names[:min(shown, len(names))] {
		quoted = append(quoted, fmt.Sprintf("%.100q", name))
	}
	if len(names) > shown {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(quoted, ", ")
}
