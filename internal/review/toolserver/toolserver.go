// Package toolserver serves the comparisons of package review as MCP tools on
// stdio. docs/reviewing.md is their contract.
package toolserver

import (
	"io"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/stdio"
)

// maxLineBytes is far above any tool's limit, so that a call whose arguments are
// too large gets the tool's error, which names that limit.
const maxLineBytes = 16 << 20

type server struct {
	version     string
	tools       map[string]tool
	definitions []jsontext.Value
}

// Serve responds to each request on in, in order, until in ends.
func Serve(in io.Reader, out io.Writer, version string) error {
	s := &server{version: version}
	s.tools, s.definitions = loadTools()
	writer := stdio.NewWriter(out)
	return stdio.Read(in, maxLineBytes, func(line stdio.Line) error {
		reply := s.handle(line)
		if reply.Body == nil {
			return nil
		}
		return writer.Write(reply.Body)
	})
}

// handle returns an empty reply for a notification or a response.
func (s *server) handle(line stdio.Line) mcpcore.Reply {
	replier := &mcpcore.Replier{Server: mcpcore.Server{Name: "mcpgate-review", Version: s.version}, ID: line.ID}
	if line.ID == nil {
		replier.ID = jsontext.Value("null")
	}
	if line.Err != nil {
		return replier.Fail(line.Err)
	}
	message, err := mcpcore.ParseEnvelope(line.Message)
	if err != nil {
		return replier.Fail(err)
	}
	if message.ID == nil || message.Method == "" {
		return mcpcore.Reply{}
	}
	replier.Version, err = mcpcore.NegotiateStdio(&message)
	if err != nil {
		return replier.Fail(err)
	}

	switch modern := replier.Version.Modern(); {
	case message.Method == mcpcore.MethodCallTool:
		return s.callTool(replier, message.Params)
	case message.Method == mcpcore.MethodListTools:
		return replier.List(mcpcore.ToolList, mcpcore.Page{Items: s.definitions, TTL: time.Minute})
	case message.Method == mcpcore.MethodInitialize && !modern:
		return replier.Initialized("")
	case message.Method == mcpcore.MethodPing && !modern:
		return replier.Empty()
	case message.Method == mcpcore.MethodDiscover && modern:
		return replier.Discovered("", false)
	}
	return replier.Fail(mcpcore.MethodNotFound.Errorf("%s is not a method of this server; it serves tools, which tools/list shows", mcpcore.Quote(message.Method)))
}

// callTool reads the arguments raw, so that anything wrong with them, even their
// type, is a tool error that the agent can see.
func (s *server) callTool(replier *mcpcore.Replier, params jsontext.Value) mcpcore.Reply {
	name := mcpcore.SelectText(params, []string{"name"})
	t, found := s.tools[name]
	if !found {
		return replier.Fail(mcpcore.UnknownTool.Errorf("there is no tool named %s; tools/list shows those there are", mcpcore.Quote(name)))
	}
	result, err := t.call(mcpcore.Select(params, []string{"arguments"}), s.version)
	if err != nil {
		return replier.ToolError([]byte(err.Error() + ". Correct the arguments and call again."))
	}
	return replier.Result(result)
}
