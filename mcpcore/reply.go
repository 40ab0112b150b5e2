package mcpcore

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Reply is a complete HTTP response.
type Reply struct {
	Status  int
	Headers Headers
	Body    []byte
}

// JSON returns a reply with a JSON body.
func JSON(status int, body []byte) Reply {
	headers := make(Headers, 0, 4) // Callers add a few more.
	headers.Add("content-type", "application/json")
	return Reply{status, headers, body}
}

// A Form is the shape in which a caller expects results and errors.
type Form int

const (
	// StandardClient is for the official SDKs and the clients built on them. On
	// most HTTP errors they crash or lose the message, so a failed tool call is
	// an HTTP 200 result with isError.
	StandardClient Form = iota
	// KenweaClient is for Kenwea's clients, which recognize a failure only as a
	// JSON-RPC error with a matching HTTP status.
	KenweaClient
	// KenweaDirect is KenweaClient for a call whose method is the tool's name.
	// Its result is the tool's value, with no MCP wrapper.
	KenweaDirect
)

// A Server is the name and version that a server reports to its clients.
type Server struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// A Replier renders the reply to one request. Its fields are filled in as
// they become known, and it can render an error at any point.
type Replier struct {
	Server    Server
	RequestID string
	Form      Form
	Version   Version
	ID        jsontext.Value
	// ToolCall is set once the request is known to call a tool.
	ToolCall bool
	// BeyondTools says that the server also has prompts and resources.
	BeyondTools bool
}

type capabilities struct {
	Tools       struct{}  `json:"tools"`
	Prompts     *struct{} `json:"prompts,omitzero"`
	Resources   *struct{} `json:"resources,omitzero"`
	Completions *struct{} `json:"completions,omitzero"`
}

func (r *Replier) capabilities() capabilities {
	if !r.BeyondTools {
		return capabilities{}
	}
	return capabilities{Prompts: &struct{}{}, Resources: &struct{}{}, Completions: &struct{}{}}
}

// Initialized renders the result of initialize.
func (r *Replier) Initialized(instructions string) Reply {
	return r.succeed(struct {
		ProtocolVersion Version      `json:"protocolVersion"`
		Capabilities    capabilities `json:"capabilities"`
		ServerInfo      Server       `json:"serverInfo"`
		Instructions    string       `json:"instructions,omitzero"`
	}{r.Version, r.capabilities(), r.Server, instructions})
}

// Discovered renders the result of server/discover. If the instructions depend on the caller, no cache may keep it.
func (r *Replier) Discovered(instructions string, forCaller bool) Reply {
	ttl, scope := 300_000, "public"
	if forCaller {
		ttl, scope = 0, "private"
	}
	object := marshal(struct {
		TTLMs             int          `json:"ttlMs"`
		CacheScope        string       `json:"cacheScope"`
		SupportedVersions []Version    `json:"supportedVersions"`
		Capabilities      capabilities `json:"capabilities"`
		Instructions      string       `json:"instructions,omitzero"`
	}{ttl, scope, Versions, r.capabilities(), instructions})
	out := r.openResult(len(object), resultComplete, Object{})
	out = append(out, object[1:]...) // openResult has written the opening brace.
	return JSON(http.StatusOK, append(out, '}'))
}

// Empty renders a legacy result that has nothing to say, such as that of ping.
func (r *Replier) Empty() Reply { return r.succeed(struct{}{}) }

func (r *Replier) succeed(result any) Reply {
	return JSON(http.StatusOK, marshal(struct {
		JSONRPC string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id"`
		Result  any            `json:"result"`
	}{"2.0", r.ID, result}))
}

// marshal keeps repeated keys and replaces invalid UTF-8, since an upstream's
// JSON may hold either. It panics only on a raw value that was never validated.
func marshal(v any) []byte {
	out, err := json.Marshal(v, Lenient...)
	if err != nil {
		panic(err)
	}
	return out
}
