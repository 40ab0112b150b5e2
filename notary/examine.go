package notary

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"time"

	"mcpgate/notary/install"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

// runStep names the step that runs a lone script.
const runStep = "run"

// reportTime is what a check keeps back from its steps, so that a run that is cut short still gets to report.
const reportTime = 5 * time.Second

// examine scans the downloaded artifact and, if it is code, runs it in the sandbox.
func (c *check) examine(ctx context.Context) (*evidence, error) {
	file, err := os.Open(c.file.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const headBytes = 16 << 10
	content := bufio.NewReaderSize(file, headBytes)
	head, _ := content.Peek(headBytes) // for a shorter file, this is all of it
	k := c.kind(head)

	c.progress("scanning it as " + k.name)
	e := &evidence{code: k != notCode}
	if k == tarball || k == distribution {
		c.examinePackage(ctx, e)
		return e, nil
	}
	if err := e.scan.File(cmp.Or(k.file, "artifact"), content); err != nil {
		return nil, err
	}
	switch {
	case k == otherCode:
		e.blocker = needsReview("unsupported_code", "It is a program, a script or an archive of a kind that the notary cannot run.")
	case k != notCode && c.canRun(e, k.program):
		c.run(ctx, e, []runner.Input{{Path: "work/" + k.file, File: c.file.Path}},
			[]install.Step{{Step: sandbox.Step{Name: runStep, Argv: []string{k.program, k.file}}}})
	}
	return e, nil
}

// canRun reports whether the runner can execute program, and records the reason in e if it cannot.
func (c *check) canRun(e *evidence, program string) bool {
	switch {
	case c.info.Unavailable != "":
		e.blocker = inconclusive("trace_unavailable", "Nothing was run, because there is no sandbox: %s.", c.info.Unavailable)
	case program == javaScript.program && c.info.Node == "", program == python.program && c.info.Python == "":
		e.blocker = inconclusive("trace_unavailable", "Nothing was run, because the runner has no %s.", program)
	}
	return e.blocker == nil
}

func (c *check) run(ctx context.Context, e *evidence, inputs []runner.Input, steps []install.Step) {
	c.progress("running it in the sandbox")
	deadline, _ := ctx.Deadline()
	steps, starts := e.withCommands(steps)
	job := runner.Job{Inputs: inputs, InputLimit: c.inputLimit, Deadline: deadline.Add(-reportTime), Dialogue: dialogue(starts)}
	for _, step := range steps {
		job.Steps = append(job.Steps, step.Step)
	}
	report, err := c.runner.Run(ctx, job)
	switch {
	case ctx.Err() != nil && err != nil:
		e.blocker = inconclusive("step_timed_out", "Its steps together did not end within %s.", checkTime)
	case err != nil:
		c.log.Warn("a run failed; see the runner's log", "error", err)
		e.blocker = inconclusive("run_incomplete", "The runner failed before it could report.")
	case report.ExtractError != "":
		e.blocker = inconclusive("extract_failed", "It could not be put in place: %.300s.", report.ExtractError)
	case len(report.Steps) != len(job.Steps):
		e.blocker = inconclusive("run_incomplete", "Only some of its steps ran.")
	}
	for i := range min(len(report.Steps), len(steps)) {
		s := step{report.Steps[i], e.originOf(steps[i].Package), steps[i].Phase, starts[i]}
		if s.start != nil {
			if s.start.isNeedless() {
				continue
			}
			s.Output = s.start.printed() + s.Output
		}
		e.steps = append(e.steps, s)
	}
}
