package notary

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/notary/record"
	"mcpgate/notary/scan"
	"mcpgate/sandbox"
)

// evidence is all that is known of an artifact once it has been examined.
type evidence struct {
	code         bool   // whether it is code at all
	pkg          string // name@version, if it is an npm package
	installSteps []string
	dependencies []string
	scan         scan.Findings
	// scriptsDiffer is set when the registry lists other install steps than the tarball holds.
	scriptsDiffer bool
	// unsupported are the dependencies that could not be put in place.
	unsupported []string
	// shrinkwrapped is set when the package pins its dependencies in a lock file, which is not followed.
	shrinkwrapped bool
	// blocker says why the steps did not run, or did not all run.
	blocker *judgement
	steps   []sandbox.StepResult
}

type judgement struct {
	verdict      record.Verdict
	code, reason string
	// conclusive is false if another run could give another verdict. Only a conclusive judgement is cached.
	conclusive bool
}

func reject(code, format string, args ...any) *judgement {
	return &judgement{record.Rejected, code, fmt.Sprintf(format, args...), true}
}

func needsReview(code, format string, args ...any) *judgement {
	return &judgement{record.ManualReview, code, fmt.Sprintf(format, args...), true}
}

func inconclusive(code, format string, args ...any) *judgement {
	return &judgement{record.ManualReview, code, fmt.Sprintf(format, args...), false}
}

// judge returns the judgement of the first rule that applies. The rules are in order
// of severity. Only the sandbox's observations can reject, and a step's output is ignored.
func judge(e *evidence) judgement {
	var found []*judgement
	for _, rule := range []func(*evidence) *judgement{
		eachStep(credentials), eachStep(startupFiles),
		patterns, mismatch,
		eachStep(network), eachStep(outsideWrites), eachStep(leftoverProcesses),
		notRun, eachStep(unfinished), missingDependencies, shrinkwrap, eachStep(failed), eachStep(missingPrograms),
	} {
		if j := rule(e); j != nil {
			found = append(found, j)
		}
	}
	switch {
	case len(found) > 0:
		j := *found[0]
		// A run that was cut short might have shown worse, so only a rejection is conclusive.
		cutShort := (e.blocker != nil && !e.blocker.conclusive) || eachStep(unfinished)(e) != nil
		j.conclusive = j.verdict == record.Rejected || (j.conclusive && !cutShort)
		return j
	case !e.code:
		return judgement{record.Notarized, "not_code", "These bytes are not recognizable as code, so they were hashed and scanned, and not run.", true}
	case e.pkg != "" && len(e.installSteps) == 0:
		return judgement{record.Approved, "no_install_steps", "It has no install steps, and nothing of concern was observed on importing it.", true}
	}
	return judgement{record.Approved, "ran_ok", "It ran, and nothing of concern was observed.", true}
}

func eachStep(rule func(sandbox.StepResult) *judgement) func(*evidence) *judgement {
	return func(e *evidence) *judgement {
		for _, step := range e.steps {
			if j := rule(step); j != nil {
				return j
			}
		}
		return nil
	}
}

// codePrefix starts a reason code: load for the import, and ran for any other step.
func codePrefix(s sandbox.StepResult) string {
	if s.Name == importStep {
		return "load"
	}
	return "ran"
}

func credentials(s sandbox.StepResult) *judgement {
	if len(s.Observed.Credentials) == 0 {
		return nil
	}
	return reject(codePrefix(s)+"_read_credentials", "The %s step read credentials: %s.", s.Name, quoteSome(s.Observed.Credentials))
}

func startupFiles(s sandbox.StepResult) *judgement {
	if len(s.Observed.StartupWrites) == 0 {
		return nil
	}
	return reject(codePrefix(s)+"_wrote_startup_file", "The %s step wrote to a file that runs later: %s.", s.Name, quoteSome(s.Observed.StartupWrites))
}

func patterns(e *evidence) *judgement {
	if hits := e.scan.Secrets; len(hits) > 0 {
		return needsReview("secret_found", "It holds what looks like a secret (%s) in %.100q.", hits[0].Rule, hits[0].File)
	}
	if hits := e.scan.Dangers; len(hits) > 0 {
		return needsReview("dangerous_pattern", "It holds a dangerous pattern (%s) in %.100q.", hits[0].Rule, hits[0].File)
	}
	if e.scan.Truncated {
		return needsReview("scan_incomplete", "It holds too much that resembles a secret or a dangerous pattern for all of it to be examined.")
	}
	return nil
}

func mismatch(e *evidence) *judgement {
	if !e.scriptsDiffer {
		return nil
	}
	return needsReview("manifest_mismatch", "The registry lists other install steps than the package.json in the tarball does.")
}

func network(s sandbox.StepResult) *judgement {
	tried := slices.Concat(s.Observed.DNS, s.Observed.Network)
	if len(tried) == 0 {
		return nil
	}
	return needsReview(codePrefix(s)+"_tried_network", "The %s step tried the network, so what it would have fetched or sent is unknown: %s.", s.Name, quoteSome(tried))
}

func outsideWrites(s sandbox.StepResult) *judgement {
	if len(s.Observed.Writes) == 0 {
		return nil
	}
	return needsReview(codePrefix(s)+"_wrote_outside", "The %s step tried to write outside its own folder: %s.", s.Name, quoteSome(s.Observed.Writes))
}

func leftoverProcesses(s sandbox.StepResult) *judgement {
	if !s.LeftBehind || s.Stopped != "" {
		return nil
	}
	// On a busy machine, this also happens to a harmless child process that is slow to exit.
	return inconclusive("left_process_behind", "The %s step left a process running, which was killed before it could be watched to its end.", s.Name)
}

func notRun(e *evidence) *judgement { return e.blocker }

func unfinished(s sandbox.StepResult) *judgement {
	switch {
	case s.Stopped == sandbox.StoppedTime:
		return inconclusive("step_timed_out", "The %s step did not end in time.", s.Name)
	case s.Stopped != "":
		return inconclusive("run_incomplete", "The %s step went over the limit on %s.", s.Name, s.Stopped)
	case s.Observed.Truncated:
		return inconclusive("run_incomplete", "The %s step did more than could be recorded.", s.Name)
	}
	return nil
}

func missingDependencies(e *evidence) *judgement {
	if len(e.unsupported) == 0 {
		return nil
	}
	return needsReview("unsupported_dependency", "It depends on code from outside the registry, which was not fetched: %s.", quoteSome(e.unsupported))
}

func shrinkwrap(e *evidence) *judgement {
	if !e.shrinkwrapped {
		return nil
	}
	return needsReview("unsupported_dependency", "It has an npm-shrinkwrap.json, so npm may install other dependencies than the ones that it ran with here.")
}

func failed(s sandbox.StepResult) *judgement {
	if s.ExitCode == 0 {
		return nil
	}
	code := "install_step_failed"
	switch s.Name {
	case importStep:
		code = "load_failed"
	case runStep:
		code = "run_failed"
	}
	return inconclusive(code, "The %s step failed with exit code %d, so what it would have done next is unknown.", s.Name, s.ExitCode)
}

// powerfulPrograms use the network, change the machine or run other code. Other missing
// programs are ignored, because ordinary scripts probe for many, as sharp does for brew.
var powerfulPrograms = strings.Fields(`curl wget git ssh scp rsync ftp telnet nc ncat netcat socat dig host nslookup ping openssl
	sudo crontab systemctl bash python python3 perl ruby php npm npx pip pip3`)

// missingPrograms keeps `curl ... || true` from passing on a runner that has no curl.
func missingPrograms(s sandbox.StepResult) *judgement {
	missing := slices.DeleteFunc(slices.Clone(s.Observed.Missing), func(name string) bool { return !slices.Contains(powerfulPrograms, name) })
	if len(missing) == 0 {
		return nil
	}
	return inconclusive("program_missing", "The %s step wanted a program that the runner lacks, so what it would have done with it is unknown: %s.", s.Name, quoteSome(missing))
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
