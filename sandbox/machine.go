//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// systemPaths are the only paths outside its scratch folder that a job may read, apart from its runtimes.
var systemPaths = []string{
	"/bin", "/sbin", "/lib", "/lib64",
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share",
	"/usr/local/bin", "/usr/local/lib", "/usr/local/include",
	"/etc/ld.so.cache", "/etc/localtime", "/etc/os-release", "/etc/alpine-release", "/etc/ssl/certs",
	"/dev/zero", "/dev/random", "/dev/urandom",
	"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/uptime", "/sys/devices/system/cpu",
}

// A Machine makes sandboxes. It holds what [Probe] found out about the system.
type Machine struct {
	Kind         string // such as "landlock-abi6+seccomp"
	Node, Python string // versions, empty if absent
	PythonABI    string // such as "cp311"
	Libc         string // Python's: "musl", or such as "glibc 2.36"
	Dir          string // holds the scratch folders; the users of jobs and workers can enter it

	abi      int
	users    workerUsers
	limits   Limits
	readable []string          // with symlinks resolved
	programs map[string]string // name to path; these come first on a job's PATH
}

// Probe finds the runtimes and runs a test job in a real sandbox. Its error says why nothing can run here.
func Probe(o Options) (*Machine, error) {
	abi, err := landlockABI()
	if err != nil {
		return nil, err
	}
	abi = min(abi, cmp.Or(o.MaxLandlockABI, abi))
	m := &Machine{Kind: fmt.Sprintf("landlock-abi%d+seccomp", abi), abi: abi, programs: map[string]string{}}
	m.Dir, err = scratchParent(o.Dir, cmp.Or(o.Log, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, fmt.Errorf("prepare the folder for jobs: %w; give the runner a folder that it can write", err)
	}
	if !reachable(m.Dir) {
		return nil, fmt.Errorf("under root, jobs run as other users, who cannot enter %s; set TMPDIR to a folder that they can, such as /tmp, or run chmod o+x on it and the folders above it", m.Dir)
	}
	m.allow(systemPaths...)
	m.Node = m.addRuntime(node)
	if words := strings.SplitN(m.addRuntime(python), " ", 3); len(words) == 3 {
		m.Python, m.PythonABI, m.Libc = words[0], words[1], words[2]
	}
	m.limits = defaultLimits // tight limits are for jobs, and must not fail the probe
	if err := m.selfTest(); err != nil {
		return nil, fmt.Errorf("the sandbox failed its probe: %w; see docs/sandbox.md for what it needs", err)
	}
	m.limits = o.Limits.or(defaultLimits)
	return m, nil
}

func scratchParent(dir string, log *slog.Logger) (string, error) {
	if dir == "" {
		return realPath(os.TempDir())
	}
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return "", err
	}
	dir, err := realPath(dir)
	if err != nil || reachable(dir) {
		return dir, err
	}
	log.Info("jobs run as other users, who cannot enter the runner's folder", "folder", dir, "using", os.TempDir())
	return realPath(os.TempDir())
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// reachable reports whether a job's user can enter or run name.
func reachable(name string) bool {
	if os.Geteuid() != 0 || name == "/" {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && info.Mode()&0o001 != 0 && reachable(filepath.Dir(name))
}

// allow lets jobs read those of the paths that exist.
func (m *Machine) allow(paths ...string) {
	for _, p := range paths {
		if p, err := realPath(p); err == nil && !within(p, m.readable...) {
			m.readable = append(m.readable, p)
		}
	}
}

// selfTest checks that a program runs, that it is confined, and that its file accesses are observed.
func (m *Machine) selfTest() error {
	sb, err := m.NewSandbox(0)
	if err != nil {
		return err
	}
	defer sb.Close()
	const script = `true < ~/.netrc && ! true > ../escaped && ! kill -0 $PPID`
	results, err := sb.Run(context.Background(), []Step{{Argv: []string{"sh", "-c", script}}}, time.Time{}, nil)
	if err != nil {
		return err
	}
	r := results[0]
	if r.ExitCode != 0 || !slices.Contains(r.Observed.Credentials, "~/.netrc") || !slices.Contains(r.Observed.Writes, "./escaped") {
		return fmt.Errorf("exit code %d, output %q, observed %+v", r.ExitCode, r.Output, r.Observed)
	}
	return nil
}
