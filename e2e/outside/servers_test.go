//go:build outside

package outside

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/importing/gitea"
	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

const (
	everything   = "node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
	timeServer   = "../../.tools/venv-servers/bin/mcp-server-time"
	serverPython = "../../.tools/venv-servers/bin/python"
)

// A deployment is a gateway with testdata/sources.yaml, and the servers behind it.
type deployment struct {
	*rig.Gateway
	// keys are the Gitea tokens of alice and bob.
	keys map[string]string
	// remote is server-everything over HTTP, and notes is the FastMCP server.
	remote, notes *httpServer
	// direct has a connection to each MCP source that does not pass the gateway.
	direct map[string]connection
}

func deploy(t *testing.T) *deployment {
	remote := serve(t, func(port string) *exec.Cmd {
		cmd := command(t, node, "--import", "./node/loopback.ts", everything, "streamableHttp")
		cmd.Env = append(cmd.Env, "PORT="+port, "GZIP_ALLOWED_DOMAINS=none.invalid")
		return cmd
	})
	notes := serve(t, func(port string) *exec.Cmd { return command(t, serverPython, "python/notes.py", port) })
	giteaURL, keys := gitea.Start(t, "alice", "bob")

	dir := t.TempDir()
	if out, err := rig.Command(t, "import", giteaURL+"/swagger.v1.json", "--upstream", giteaURL, "--out", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	config := testkit.WriteFile(t, dir, "sources.yaml", testkit.ReadFile(t, "testdata/sources.yaml"))
	absolute := func(path string) string { return filepath.Join(testkit.Root(t), "e2e/outside", path) }
	gateway := rig.Run(t, "GITEA_URL="+giteaURL+"/api/v1", "EVERYTHING_URL="+remote.url(), "NOTES_URL="+notes.url(),
		"NODE="+absolute(node), "EVERYTHING="+absolute(everything), "TIME="+absolute(timeServer), "--config", config)
	return &deployment{Gateway: gateway, keys: keys, remote: remote, notes: notes}
}

// connectDirectly fills in d.direct, until t ends.
func (d *deployment) connectDirectly(t *testing.T) {
	// server-everything has more tools for a client with capabilities, and the gateway declares none.
	connect := func(transport mcp.Transport) connection {
		return sdkConnection(t, rig.ConnectSDKWith(t, transport, "", &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}}))
	}
	d.direct = map[string]connection{
		"remote": connect(&mcp.StreamableClientTransport{Endpoint: d.remote.url(), DisableStandaloneSSE: true}),
		"local":  connect(&mcp.CommandTransport{Command: command(t, node, everything, "stdio")}),
		"notes":  connect(rig.SDKTransport(d.notes.url(), "")),
		"time":   connect(&mcp.CommandTransport{Command: command(t, timeServer, "--local-timezone", "UTC")}),
	}
}

// An httpServer is an MCP server on loopback that can be started again at the same address.
type httpServer struct {
	*testkit.Process
	address string
	command func(port string) *exec.Cmd
}

func serve(t *testing.T, command func(port string) *exec.Cmd) *httpServer {
	s := &httpServer{address: testkit.FreeAddress(), command: command}
	s.start(t)
	return s
}

func (s *httpServer) start(t *testing.T) {
	_, port, _ := net.SplitHostPort(s.address)
	s.Process = testkit.Launch(t, s.command(port))
	s.Await(t, "the server listens", func() bool { return testkit.Listening(s.address) })
}

func (s *httpServer) url() string { return "http://" + s.address + "/mcp" }
