// Package redistest gives a test a Redis of its own.
package redistest

import (
	"net"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"mcpgate/internal/testkit"
)

// Start returns the address of an empty Redis: a real server if one is
// installed, and else the embedded one. CI must have the real one.
func Start(t testing.TB) (addr string) {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && !testkit.InCI() {
		return miniredis.RunT(t).Addr()
	}
	return StartServer(t).Addr
}

// A Server is a real redis-server, which a test can break.
type Server struct {
	Addr, Dir string

	t       testing.TB
	port    string
	args    []string
	process *testkit.Process
}

// StartServer starts a real server with the given extra arguments. Without
// one installed the test is skipped, except in CI.
func StartServer(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "--port", args)
}

// StartTLSServer is [StartServer] for a server that speaks only TLS.
func StartTLSServer(t testing.TB, certFile, keyFile string, args ...string) *Server {
	t.Helper()
	return start(t, "--tls-port", append([]string{
		"--port", "0", "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-auth-clients", "no",
	}, args...))
}

// start puts args first, where redis-server looks for a configuration file.
func start(t testing.TB, portFlag string, args []string) *Server {
	t.Helper()
	testkit.NeedProgram(t, "redis-server")
	port := FreePort(t)
	s := &Server{Addr: "127.0.0.1:" + port, Dir: t.TempDir(), t: t, port: port}
	s.args = slices.Concat(args, []string{portFlag, port, "--bind", "127.0.0.1", "--dir", s.Dir, "--save", "", "--repl-diskless-sync-delay", "0"})
	s.Restart()
	return s
}

// Restart starts a killed server again, on its port and with its files.
func (s *Server) Restart() {
	s.t.Helper()
	s.process = testkit.Launch(s.t, exec.Command("redis-server", s.args...))
	s.t.Cleanup(s.process.Kill) // A frozen server would not act on the signals that Launch sends.
	s.process.Await(s.t, "redis-server listens", func() bool { return testkit.Listening(s.Addr) })
}

// Kill ends the server with no chance to save.
func (s *Server) Kill() { s.process.Kill() }

// Freeze stops the server and leaves its connections open, until Thaw.
func (s *Server) Freeze() { s.process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.process.Signal(syscall.SIGCONT) }

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) string {
	t.Helper()
	_, port, _ := net.SplitHostPort(testkit.FreeAddress())
	return port
}
