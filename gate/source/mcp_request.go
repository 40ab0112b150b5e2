package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/identity"
	"mcpgate/gate/relay/session"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// Request writes a checked call as a JSON-RPC request, in the server's version.
func (m *MCP) Request(call Call) (*upstream.Request, *mcpcore.Error) {
	server := m.sessions.Server(m.ownerOf(call.Caller))
	if server == nil {
		return nil, mcpcore.UpstreamUnavailable.Errorf("%s has not answered yet, so the call was not sent", m.title()).After(time.Second)
	}
	continuation, err := call.Message.Continuation()
	if err != nil {
		return nil, err
	}
	message := outgoing{id: call.RequestID, method: call.Method, params: call.Params, meta: call.Message.Meta(), continuation: continuation}
	if len(call.Tool.Approvers) > 0 { // nobody was shown it
		message.meta = nil
	}
	var arguments jsontext.Value
	if call.Method == mcpcore.MethodCallTool {
		arguments = call.Arguments.JSON()
		message.params.Add("name", mcpcore.String(call.Tool.UpstreamName))
		message.params.Add("arguments", arguments)
		message.name = call.Tool.UpstreamName
	} else {
		message.name = call.Name
	}

	request := m.newRequest(server, message, call.Caller, call.Address)
	request.Timeout = cmp.Or(call.Tool.Timeout, request.Timeout)
	request.Headers = append(request.Headers, call.Passed...)
	if server.Version.Modern() {
		for _, mirrored := range call.Tool.Mirrored {
			header := mirrored.HeaderFor(arguments)
			request.Headers.Add(header.Name, header.Value)
		}
	}
	return request, nil
}

// An outgoing message is a request to the server, before its version is known.
type outgoing struct {
	// id must be unique across callers: a stateless server may match responses to requests by it alone.
	id, method string
	params     mcpcore.Object
	// name is the tool, prompt or resource that the request is for, if any.
	name string
	// These are the client's, and are empty if the gateway itself is asking.
	meta         jsontext.Value
	continuation mcpcore.Continuation
}

func (m *MCP) newRequest(server *session.Server, message outgoing, caller *identity.Caller, address netip.Addr) *upstream.Request {
	request := m.requestFor(caller, address)
	headers := &request.Headers
	if server.Stateless { // a session adds these itself
		headers.Add("content-type", "application/json")
		headers.Add(mcpcore.HeaderVersion, string(server.Version))
		if server.Version.Modern() {
			headers.Add(mcpcore.HeaderMethod, message.method)
			if message.name != "" {
				headers.Add(mcpcore.HeaderName, mcpcore.EncodeMirror(message.name))
			}
		}
	}
	request.Cluster, request.Timeout = m.options.Cluster, m.options.Timeout
	request.Body = message.encode(server.Version, m.options.Sessions.Version)
	request.InSession, request.Session = !server.Stateless, m.ownerOf(caller)
	return request
}

// requestFor starts every request on behalf of a caller, who is nil for the gateway itself.
func (m *MCP) requestFor(caller *identity.Caller, address netip.Addr) *upstream.Request {
	request := requestFor(caller, address, m.options.Defaults, http.MethodPost, m.options.Target)
	if caller != nil && !caller.IsAnonymous() && caller.UpstreamToken == "" {
		digest := sha256.Sum256([]byte(m.options.Realm + "\n" + caller.ID))
		request.Headers.Add("x-mcpgate-caller", hex.EncodeToString(digest[:]))
	}
	return request
}

func (o outgoing) encode(version mcpcore.Version, gatewayVersion string) []byte {
	var meta mcpcore.Object
	addClientMeta(&meta, o.meta)
	if version.Modern() {
		var client mcpcore.Object
		client.Add("name", mcpcore.String("mcpgate"))
		client.Add("version", mcpcore.String(gatewayVersion))
		meta.Add(mcpcore.MetaVersion, mcpcore.String(string(version)))
		meta.Add(mcpcore.MetaCapabilities, inputCapabilities(o.continuation.Capabilities))
		meta.Add("io.modelcontextprotocol/clientInfo", client.JSON())
		o.params.Add("inputResponses", o.continuation.InputResponses)
		o.params.Add("requestState", o.continuation.RequestState)
	}
	if !meta.IsEmpty() {
		o.params.Add("_meta", meta.JSON())
	}

	var message mcpcore.Object
	message.Add("jsonrpc", mcpcore.String("2.0"))
	message.Add("id", mcpcore.String(o.id))
	message.Add("method", mcpcore.String(o.method))
	message.Add("params", o.params.JSON())
	return message.JSON()
}

// addClientMeta copies a request's _meta, but for what is addressed to the gateway
// and what asks for a stream. Case is ignored, since some servers ignore it.
func addClientMeta(meta *mcpcore.Object, from jsontext.Value) {
	for name, value := range mcpcore.Members(from) {
		lower := strings.ToLower(strings.ToUpper(string(name)))
		forGateway := strings.HasPrefix(lower, "io.modelcontextprotocol/") || strings.HasPrefix(lower, "mcpgate/") || lower == "idempotencykey"
		if !forGateway && lower != "progresstoken" {
			meta.Add(string(name), value)
		}
	}
}

// inputCapabilities keeps those of a client's capabilities that a request for
// input can use. The others, such as tasks, need methods that the gateway lacks.
func inputCapabilities(declared jsontext.Value) jsontext.Value {
	var kept mcpcore.Object
	for name, value := range mcpcore.Members(declared) {
		if name := string(name); name == "elicitation" || name == "sampling" || name == "roots" {
			kept.Add(name, value)
		}
	}
	return kept.JSON()
}
