// Package mcptest is a small MCP server on the official SDK, for tests to put
// behind the gateway, over HTTP or as a command.
//
// Its tools:
//
//	echo    returns its arguments as text and as structuredContent; read-only
//	count   adds one to the session's counter, and returns it
//	slow    returns after {"ms": N}, or when it is cancelled; read-only
//	large   returns {"bytes": N} of text; read-only
//	fail    returns a result with isError
//	crash   exits the process, or breaks the HTTP connections
//	env     returns the process's environment, one variable to a line; read-only
//	header  returns the HTTP header {"name": NAME}; read-only
//	pid     returns the process id; read-only
package mcptest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Mode says how a server speaks.
type Mode struct {
	// Version is the only one that it speaks. If it is empty, the server speaks all
	// that it can: over HTTP with sessions, that leaves out 2026-07-28.
	Version string
	// Stateless servers give no session id, and JSON ones answer without an event stream.
	Stateless, JSON bool
}

// A Server is an MCP server with the tools above. A test may add more.
type Server struct {
	*mcp.Server
	// URL is set by [Serve].
	URL string
	// Calls counts the calls of the tools above, and Cancelled those of slow that were cancelled.
	Calls, Cancelled atomic.Int64
}

type arguments struct {
	MS, Bytes int
	Name      string
}

func newServer(life context.Context, version string, stderr io.Writer, crash func()) *Server {
	options := &mcp.ServerOptions{Instructions: "A server for tests."}
	if version != "" {
		options.SupportedProtocolVersions = []string{version}
	}
	s := &Server{Server: mcp.NewServer(&mcp.Implementation{Name: "mcptest", Version: "1"}, options)}
	add := func(name string, readOnly bool, run func(context.Context, *mcp.CallToolRequest, arguments) string) {
		tool := &mcp.Tool{
			Name: name, Description: "The " + name + " tool.", InputSchema: json.RawMessage(`{"type":"object"}`),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly},
		}
		s.AddTool(tool, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			s.Calls.Add(1)
			var a arguments
			_ = json.Unmarshal(r.Params.Arguments, &a) // echo takes anything
			result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, r, a)}}, IsError: name == "fail"}
			if name == "echo" && len(r.Params.Arguments) > 0 {
				result.StructuredContent = r.Params.Arguments
			}
			return result, nil
		})
	}

	var counters sync.Map
	add("echo", true, func(_ context.Context, r *mcp.CallToolRequest, _ arguments) string { return string(r.Params.Arguments) })
	add("count", false, func(_ context.Context, r *mcp.CallToolRequest, _ arguments) string {
		counter, _ := counters.LoadOrStore(r.Session.ID(), new(atomic.Int64))
		return strconv.FormatInt(counter.(*atomic.Int64).Add(1), 10)
	})
	add("slow", true, func(ctx context.Context, _ *mcp.CallToolRequest, a arguments) string {
		fmt.Fprintln(stderr, "mcptest: slow has started")
		select {
		case <-time.After(time.Duration(a.MS) * time.Millisecond):
		case <-life.Done():
		case <-ctx.Done():
			s.Cancelled.Add(1)
			fmt.Fprintln(stderr, "mcptest: slow was cancelled")
		}
		return "done"
	})
	add("large", true, func(_ context.Context, _ *mcp.CallToolRequest, a arguments) string {
		return strings.Repeat("x", a.Bytes)
	})
	add("fail", false, func(context.Context, *mcp.CallToolRequest, arguments) string { return "it failed" })
	add("crash", false, func(context.Context, *mcp.CallToolRequest, arguments) string { crash(); return "" })
	add("env", true, func(context.Context, *mcp.CallToolRequest, arguments) string { return strings.Join(os.Environ(), "\n") })
	add("header", true, func(_ context.Context, r *mcp.CallToolRequest, a arguments) string {
		if r.Extra == nil {
			return ""
		}
		return r.Extra.Header.Get(a.Name)
	})
	add("pid", true, func(context.Context, *mcp.CallToolRequest, arguments) string { return strconv.Itoa(os.Getpid()) })
	return s
}

// Serve serves HTTP on loopback, at any path, until the test ends. Each of wrap goes around the handler.
func Serve(t testing.TB, mode Mode, wrap ...func(http.Handler) http.Handler) *Server {
	listener := httptest.NewUnstartedServer(nil)
	s := newServer(t.Context(), mode.Version, io.Discard, listener.CloseClientConnections)
	var handler http.Handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, &mcp.StreamableHTTPOptions{
		Stateless: mode.Stateless, JSONResponse: mode.JSON, PropagateRequestCancellation: true,
	})
	for _, w := range wrap {
		handler = w(handler)
	}
	listener.Config.Handler = handler
	listener.Start()
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.URL = listener.URL + "/mcp"
	return s
}

// EndSessions forgets every session, as a restart would.
func (s *Server) EndSessions() {
	for session := range s.Sessions() {
		session.Close()
	}
}

const commandFlag = "-mcptest.serve="

// Command returns a command that serves on its standard streams. It is the test
// binary itself, which this package takes over. The version is as in [Mode].
func Command(version string) []string {
	binary, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return []string{binary, commandFlag + version}
}

func init() {
	if len(os.Args) != 2 {
		return
	}
	if version, serve := strings.CutPrefix(os.Args[1], commandFlag); serve {
		os.Stderr.WriteString("mcptest: started\n")
		_ = newServer(context.Background(), version, os.Stderr, func() { os.Exit(3) }).Run(context.Background(), &mcp.StdioTransport{}) // until the input ends
		syscall.Exit(0)                                                                                                                 // os.Exit would sleep for a second under the race detector
	}
}
