package wheels

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"mcpgate/host/fault"
	"mcpgate/internal/pip"
	"mcpgate/internal/printable"
	"mcpgate/sandbox"
)

//go:embed run_pip.py
var runPip string

// A refusal is a failure of pip that the tenant's requirements caused.
type refusal string

func (r refusal) Error() string { return string(r) }

var errTooLarge = refusal(fmt.Sprintf("the packages take over %d MiB or %d files; use fewer or smaller ones", maxSetBytes>>20, maxSetFiles))

// pip runs a command of pip in the sandbox, and then gives collect the folder that it ran in.
func (c *Cache) pip(ctx context.Context, limit time.Duration, arguments, readable []string, collect func(*os.Root) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	index, err := c.index()
	if err != nil {
		return fault.BuildFailed.Errorf("the host has no usable package index; tell its operator").CausedBy(err)
	}
	mirror := newMirror(index)
	argv := []string{"python3", "-Ic", runPip}
	for _, argument := range arguments {
		argv = append(argv, sandbox.Literal(argument))
	}
	if _, err := os.Stat("/etc/debian_version"); err == nil { // pip fails if it may not read this
		readable = append(readable, "/etc/debian_version")
	}
	worker, err := c.machine.StartWorker(ctx, sandbox.WorkerSpec{
		Argv: append(argv, "--isolated", "--index-url=http://"+mirrorAddress+"/simple", "--only-binary=:all:",
			"--no-cache-dir", "--no-input", "--disable-pip-version-check", "--progress-bar=off", "--retries=1", "--timeout=60"),
		Env:      []string{"PIP_CONFIG_FILE=" + os.DevNull},
		Readable: readable,
		// The disk holds the wheels beside what they unpack to.
		Limits:       sandbox.Limits{StepTime: limit, MemoryBytes: 1 << 30, Processes: 8, DiskBytes: 2 * maxSetBytes, Files: maxSetFiles},
		Proxy:        func(conn net.Conn) { mirror.serve(ctx, conn) },
		ProxyAddress: mirrorAddress,
	})
	if err != nil {
		return err
	}
	defer worker.Close()
	defer context.AfterFunc(ctx, func() { worker.Close() })()
	output, _ := io.ReadAll(io.LimitReader(worker.Output, 1<<20)) // it only explains a failure
	_, _ = io.Copy(io.Discard, worker.Output)
	switch exit := worker.Wait(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case exit.Failure != "":
		return exit
	case exit.Stopped == sandbox.StoppedTime:
		return refusal(fmt.Sprintf("pip took over %.0f s; use fewer or smaller packages, or narrower versions", limit.Seconds()))
	case exit.Stopped == sandbox.StoppedDisk:
		return errTooLarge
	case exit.Stopped != "":
		return refusal("pip passed its limit of " + exit.Stopped + "; use fewer or smaller packages")
	case exit.Code != 0:
		return mirror.explain(string(output))
	}
	work, err := os.OpenRoot(filepath.Join(worker.Dir, "work"))
	if err != nil {
		return err
	}
	defer work.Close()
	return collect(work)
}

// explain says why pip failed, from its output and from what it was served.
func (m *mirror) explain(output string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure != nil {
		return fault.BuildFailed.Errorf("the host's package index is not answering; try again in a minute").CausedBy(m.failure)
	}
	find := func(pattern string) []string { return regexp.MustCompile(pattern).FindStringSubmatch(output) }
	refuse := func(format string, args ...any) error {
		return refusal(printable.Cut(printable.Line(fmt.Sprintf(format, args...)), 1000))
	}
	if found := find(`satisfies the requirement (([\w.-]+).*) \(from versions: (.*)\)`); found != nil {
		requirement, name, versions := found[1], found[2], strings.Split(found[3], ", ")
		switch wheels, exists := m.wheels[pip.Normalize(name)]; {
		case !exists:
			return refuse("the package index has no %s; check the package's name, which may differ from its module's", requirement)
		case wheels == 0 || found[3] == "none":
			return refuse("%s has no wheel for this host's Python and machine, and only wheels are installed; use another package", requirement)
		}
		return refuse("%s matches no wheel for this host; the latest versions that have one are %s",
			requirement, strings.Join(versions[max(0, len(versions)-5):], ", "))
	}
	if found := find(`(?s)The conflict is caused by:\n(.*?)\n\n`); found != nil {
		causes := strings.ReplaceAll(found[1], "\n", ";")
		return refuse("the requirements conflict, so loosen or remove some versions: %s", causes)
	}
	if found := find(`DO NOT MATCH THE HASHES.*\n\s*(\S+)`); found != nil {
		return refuse("the package index's file of %s is not the one that was locked, by its hash; publish again to accept it", found[1])
	}
	lines := strings.Split(strings.TrimSpace(output), "\n")
	cause := lines[len(lines)-1]
	if found := find(`(?m)^ERROR: (.*)`); found != nil && found[1] != "Exception:" {
		cause = found[1]
	}
	return refuse("pip failed: %s", cause)
}
