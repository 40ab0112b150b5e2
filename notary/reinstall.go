package notary

import (
	"context"
	"fmt"
	"os"
	"slices"

	"mcpgate/notary/install"
	"mcpgate/notary/npm"
	"mcpgate/notary/record"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

// compilePython spares each process the compiling, since none can save its own. It never fails, and does what it can in ten seconds.
// The files' times will change when they are copied, so the bytecode must not depend on those.
const compilePython = `import compileall, os, py_compile, signal
signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
signal.alarm(10)
compileall.compile_dir(".", quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)`

// Reinstall puts into the empty folder dir what a record lists as installed, and returns its commands.
// The caller must have verified the record. Each archive must have its signed digest. Install
// scripts and builds run in the sandbox, and are judged again, since they may now do something else.
func Reinstall(ctx context.Context, cfg Config, findings record.Findings, dir string) (commands []install.Command, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	_, err = locally(ctx, cfg, func(n *Notary) (_ Result, err error) {
		n.runner = workCopier{n.runner, dir}
		commands, err = n.reinstall(ctx, findings)
		return Result{}, err
	})
	return commands, err
}

func (n *Notary) reinstall(ctx context.Context, findings record.Findings) ([]install.Command, error) {
	downloads, err := os.MkdirTemp("", "mcpgate-install-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(downloads)
	c := &check{Notary: n, progress: func(string) {}, dir: downloads}
	for _, ecosystem := range []install.Ecosystem{npm.Installer{Registry: n.registry}, n.index} {
		if ecosystem.Name() == findings.Ecosystem {
			c.ecosystem = ecosystem
		}
	}
	if c.ecosystem == nil {
		return nil, fmt.Errorf("this mcpgate cannot install from %.40q: upgrade it", findings.Ecosystem)
	}
	if c.info, err = n.runner.Info(ctx); err != nil {
		return nil, err
	}
	e := &evidence{code: true, pkg: findings.Package}
	if !c.canRun(e, c.ecosystem.Runtime()) {
		return nil, fmt.Errorf("%s Installing needs what docs/sandbox.md lists", e.blocker.reason)
	}
	plan, err := install.PlanLocked(ctx, c.ecosystem, findings.Installed, c.options())
	if err != nil {
		return nil, fmt.Errorf("%w; the registry must serve the very archives that were signed; see docs/notary/registries.md", err)
	}
	steps := slices.DeleteFunc(plan.Steps, func(s install.Step) bool { return s.Phase != install.Install })
	if c.ecosystem == c.index {
		steps = append(steps, install.Step{Step: sandbox.Step{Name: "compile", Argv: []string{"python3", "-ISc", compilePython}}})
	}
	c.run(ctx, e, plan.Inputs, steps)
	if j := judge(e); j.verdict != record.Approved {
		return nil, fmt.Errorf("its installation would not be approved here (%s). %s\nRun `mcpgate notary check` on this machine to see more", j.code, j.reason)
	}
	return plan.Commands, ctx.Err()
}

// A workCopier keeps what a job leaves in its work folder.
type workCopier struct {
	Runner
	dir string
}

func (w workCopier) Run(ctx context.Context, job runner.Job) (runner.Report, error) {
	job.CopyWorkTo = w.dir
	return w.Runner.Run(ctx, job)
}
