package gate

import (
	"context"
	"net/http"

	"mcpgate/mcpcore"
)

// dispatch reads the message and hands it to its method.
func (x *Exchange) dispatch(ctx context.Context, body []byte) (Verdict, *mcpcore.Error) {
	m, err := x.parse(ctx, body)
	x.replier.ID = m.ID
	if err != nil {
		return Verdict{}, err
	}
	x.replier.Version, err = mcpcore.Negotiate(&m, x.request.Headers)
	modern := x.replier.Version.Modern()
	if modern {
		x.replier.Form = mcpcore.StandardClient
	}

	tools := x.endpoint.Catalog
	direct := x.endpoint.Kenwea && !modern && tools.Lookup(m.Method) != nil
	if x.report.method = reportedMethod(&m); direct {
		x.report.method = mcpcore.MethodCallTool
	}
	x.startSpan(&m)
	if err == nil && x.endpoint.Closed {
		err = x.demandCredential()
	}

	switch {
	case err != nil:
		return Verdict{}, err
	case m.ID == nil || m.Method == "":
		return x.answer(mcpcore.Reply{Status: http.StatusAccepted})
	case m.Method == mcpcore.MethodCallTool:
		return x.toolsCall(ctx, &m)
	case m.Method == mcpcore.MethodListTools:
		return x.listTools(&m)
	case m.Method == mcpcore.MethodInitialize && !modern:
		return x.initialize()
	case m.Method == mcpcore.MethodPing && !modern:
		return x.ping()
	case m.Method == mcpcore.MethodDiscover && modern:
		return x.answer(x.replier.Discovered(x.instructions()))
	case tools.Lookup(m.Method) == nil:
		return Verdict{}, mcpcore.MethodNotFound.Errorf("%s is not a method of this server in %s; it serves tools, which tools/list shows", mcpcore.Quote(m.Method), x.replier.Version)
	case !direct:
		return Verdict{}, mcpcore.MethodNotFound.Errorf("%s is a tool, not a method; call it with tools/call", mcpcore.Quote(m.Method))
	default:
		x.replier.Form = mcpcore.KenweaDirect
		return x.callTool(ctx, tools.Lookup(m.Method), &m, m.Params)
	}
}

func (x *Exchange) toolsCall(ctx context.Context, m *mcpcore.Message) (Verdict, *mcpcore.Error) {
	name, arguments, err := m.ToolCall()
	if err != nil {
		return Verdict{}, err
	}
	tool := x.endpoint.Catalog.Lookup(name)
	if tool == nil {
		return Verdict{}, mcpcore.UnknownTool.Errorf("there is no tool named %s; tools/list shows those there are", mcpcore.Quote(name))
	}
	if x.replier.Version.Modern() {
		for _, mirrored := range tool.Mirrored {
			if err := mirrored.Check(x.request.Headers, arguments); err != nil {
				return Verdict{}, err
			}
		}
	}
	return x.callTool(ctx, tool, m, arguments)
}

func (x *Exchange) initialize() (Verdict, *mcpcore.Error) {
	caller, err := x.keyHolder()
	if err.BlamesCredential() {
		return Verdict{}, err
	}
	// A session is a convenience, so whatever stands in its way only withholds it.
	if caller != nil && x.wantsSession() && x.gate.rate.admit(x.endpoint, caller) == nil {
		x.offerSession(x.endpoint.Store.NewSession(caller.Key))
	}
	return x.answer(x.replier.Initialized(x.instructions()))
}

// ping is how a client learns whether its session still lives.
func (x *Exchange) ping() (Verdict, *mcpcore.Error) {
	if _, err := x.authenticate(); err.BlamesCredential() {
		return Verdict{}, err
	}
	return x.answer(x.replier.Pong())
}
