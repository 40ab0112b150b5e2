package rig

import (
	"context"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"mcpgate/envoy"
	"mcpgate/internal/testkit"
)

// A Gateway is Envoy and a processor.
type Gateway struct {
	// Process is `mcpgate run` or, for a [SplitGateway], `mcpgate extproc`.
	*testkit.Process
	// URL is that of the first endpoint.
	URL      string
	OpsURL   string
	EnvoyPID int
}

// Client returns a standard client of the first endpoint.
func (g *Gateway) Client() Client { return NewClient(g.URL) }

// GatePID is the process that the gate runs in.
func (g *Gateway) GatePID() int {
	if InProcess() {
		return g.EnvoyPID
	}
	return g.PID()
}

var envoyPID = regexp.MustCompile(`"msg":"envoy started".*"pid":(\d+)`)

// Run starts `mcpgate run` on free ports with an embedded Redis. Later flags
// win, so args can override that. As for [Command], they may begin with NAME=value.
func Run(t testing.TB, args ...string) *Gateway {
	t.Helper()
	return RunUnder(t, nil, args...)
}

// RunUnder is [Run] through a wrapper that executes its arguments, such as nice.
func RunUnder(t testing.TB, wrapper []string, args ...string) *Gateway {
	t.Helper()
	variables, flags := splitVariables(args)
	defaults := []string{"run", "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0"}
	if !slices.Contains(flags, "--demo") {
		defaults = append(defaults, "--redis", "embedded")
	}
	cmd := Command(t, slices.Concat(variables, defaults, flags)...)
	if len(wrapper) > 0 {
		cmd.Path, cmd.Args = testkit.NeedProgram(t, wrapper[0]), slices.Concat(wrapper, cmd.Args)
	}
	p := start(t, cmd)
	g := &Gateway{Process: p, URL: p.Printed("MCP endpoint"), OpsURL: p.Printed("Operations")}
	testkit.Eventually(t, "Envoy's process id is logged", func() bool {
		if match := envoyPID.FindStringSubmatch(p.Log()); match != nil {
			g.EnvoyPID, _ = strconv.Atoi(match[1])
		}
		return g.EnvoyPID != 0
	})
	return g
}

// A SplitGateway is a gateway whose Envoy and processor are started separately, so a
// test can stop either one. In process it is `mcpgate run`, which keeps its URL when it is started again.
type SplitGateway struct {
	Gateway
	Envoy *envoy.Process

	extproc []string
	envoy   envoy.Command
}

// RunSplit starts `mcpgate extproc` with flags, and an Envoy configured by
// `mcpgate envoy-config`, both for the built-in endpoints on apiURL.
func RunSplit(t testing.TB, apiURL string, flags ...string) *SplitGateway {
	t.Helper()
	return runSplit(t, "--api-url="+apiURL, flags)
}

// RunSplitConfig is [RunSplit] for a config file with an endpoint at /mcp/v1.
func RunSplitConfig(t testing.TB, file string, flags ...string) *SplitGateway {
	t.Helper()
	return runSplit(t, "--config="+file, flags)
}

func runSplit(t testing.TB, endpoints string, flags []string) *SplitGateway {
	t.Helper()
	if InProcess() {
		s := &SplitGateway{extproc: append([]string{endpoints, "--listen", testkit.FreeAddress()}, flags...)}
		s.StartProcessor(t)
		return s
	}
	dir := testkit.ShortTempDir(t)
	socket := "unix:" + filepath.Join(dir, "extproc")
	s := &SplitGateway{
		extproc: append([]string{"extproc", endpoints, "--listen", socket, "--ops-listen", "127.0.0.1:0", "--redis", "embedded"}, flags...),
		envoy: envoy.Command{
			Binary:      Envoy(t),
			AdminSocket: filepath.Join(dir, "admin"),
			Log:         slog.New(slog.NewTextHandler(t.Output(), nil)),
		},
	}
	yaml, err := Command(t, "envoy-config", endpoints, "--listen", "127.0.0.1:0",
		"--processor", socket, "--admin", "unix:"+s.envoy.AdminSocket).Output()
	if err != nil {
		t.Fatal(err)
	}
	s.envoy.ConfigFile = testkit.WriteFile(t, dir, "envoy.yaml", string(yaml))
	s.StartProcessor(t)
	s.StartEnvoy(t)
	return s
}

// KillEnvoy returns once Envoy has ended. In process, so has the gate.
func (s *SplitGateway) KillEnvoy(t testing.TB) {
	t.Helper()
	if !InProcess() {
		s.Envoy.Stop()
		return
	}
	_ = syscall.Kill(s.EnvoyPID, syscall.SIGKILL) // Wait reports one that is still there
	s.Wait(t)
}

// StartEnvoy replaces an Envoy that has ended. The new one may have a new URL.
func (s *SplitGateway) StartEnvoy(t testing.TB) {
	t.Helper()
	if InProcess() {
		s.StartProcessor(t)
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	process, err := s.envoy.Start(ctx)
	if err != nil {
		t.Fatal(err)
	}
	s.Envoy = process
	t.Cleanup(s.Envoy.Stop)
	s.URL, s.EnvoyPID = "http://"+s.Envoy.Addr.String()+"/mcp/v1", s.Envoy.PID()
}

// StartProcessor replaces a processor that has ended.
func (s *SplitGateway) StartProcessor(t testing.TB) {
	t.Helper()
	if InProcess() {
		testkit.Eventually(t, "the last Envoy has let go of its port", func() bool { return !testkit.Listening(s.extproc[2]) })
		s.Gateway = *Run(t, s.extproc...)
		s.URL = "http://" + s.extproc[2] + "/mcp/v1"
		return
	}
	s.Process = Start(t, s.extproc...)
	s.OpsURL = s.Printed("Operations")
}
