package npmtest

import (
	"os"
	"os/exec"
	"testing"

	"mcpgate/internal/testkit"
)

// A Project is an empty project in which the real npm installs from a [Server].
// Scripts run unconfined there, so they must be harmless.
type Project struct {
	Dir, Home string

	t   testing.TB
	npm string
	env []string
}

// NewProject skips the test if npm is not installed, except in CI.
func (s *Server) NewProject(t testing.TB) Project {
	t.Helper()
	p := Project{Dir: t.TempDir(), Home: t.TempDir(), t: t, npm: testkit.NeedProgram(t, "npm")}
	testkit.WriteFile(t, p.Dir, "package.json", `{"name":"project","version":"1.0.0"}`)
	testkit.WriteFile(t, p.Home, ".npmrc", "registry="+s.URL+"\ncafile="+s.CAFile+"\naudit=false\nfund=false\nupdate-notifier=false\nforeground-scripts=true\n")
	p.env = []string{"HOME=" + p.Home, "PATH=" + os.Getenv("PATH")}
	return p
}

// Npm runs npm in the project, and returns all that it and the scripts printed. The scripts run one at a time.
func (p Project) Npm(args ...string) (string, error) {
	cmd := exec.CommandContext(p.t.Context(), p.npm, args...)
	cmd.Dir, cmd.Env = p.Dir, p.env
	output, err := cmd.CombinedOutput()
	return string(output), err
}
