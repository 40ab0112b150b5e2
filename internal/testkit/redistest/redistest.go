// Package redistest gives a test a Redis of its own.
package redistest

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// patience bounds every wait. It is only ever spent on a failure.
const patience = time.Minute

func installed() bool {
	_, err := exec.LookPath("redis-server")
	return err == nil
}

// Kind says which Redis [Start] gives.
func Kind() string {
	if installed() {
		return "redis-server"
	}
	return "the embedded Redis"
}

// Start returns the address of an empty Redis: a real server if one is
// installed, and else the embedded one. CI must have the real one.
func Start(t testing.TB) (addr string) {
	t.Helper()
	if !installed() && os.Getenv("CI") == "" {
		return miniredis.RunT(t).Addr()
	}
	return StartServer(t).Addr
}

// A Server is a real redis-server, which a test can break.
type Server struct {
	Addr, Dir string

	t    testing.TB
	port string
	args []string
	cmd  *exec.Cmd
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
	if !installed() && os.Getenv("CI") == "" {
		t.Skip("this test needs a real redis-server on PATH")
	}
	port := FreePort(t)
	s := &Server{Addr: "127.0.0.1:" + port, Dir: t.TempDir(), t: t, port: port}
	s.args = slices.Concat(args, []string{portFlag, port, "--bind", "127.0.0.1", "--dir", s.Dir, "--save", "", "--repl-diskless-sync-delay", "0"})
	s.Restart()
	t.Cleanup(s.Kill)
	return s
}

// Restart starts a killed server again, on its port and with its files.
func (s *Server) Restart() {
	s.t.Helper()
	s.cmd = exec.Command("redis-server", s.args...)
	if err := s.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", s.Addr); err == nil {
			_ = conn.Close()
			return
		}
	}
	s.t.Fatalf("redis-server %v did not start", s.args)
}

// Kill ends the server with no chance to save.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// Freeze stops the server and leaves its connections open, until Thaw.
func (s *Server) Freeze() { _ = s.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { _ = s.cmd.Process.Signal(syscall.SIGCONT) }

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
